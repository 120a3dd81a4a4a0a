"""A language model's task: each learned token is a row to classify, and the metric is perplexity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from delible.errors import InputError
from delible.messages import counted, notify
from delible.neural.data.examples import Examples
from delible.neural.data.tokens import holds_text
from delible.neural.isolation import in_mode, seeded, unwrapped
from delible.neural.language.texts import Reading, Text, inputs_for, read, texts_of
from delible.neural.training.calling import token_logits
from delible.neural.training.evaluation import Outputs
from delible.neural.training.losses import Loss, Metric
from delible.neural.training.task import Task

_SAMPLE = 64  # records, since each has many tokens
_GREATEST = 700.0  # mean loss, so that a ruined model's perplexity is still a finite number


def task_of(model: nn.Module, records: Examples, loss: Loss | None, metric: Metric | None) -> Task:
    """With a loss and a metric of the user's, text is data like any other."""
    if (loss and metric) or not holds_text(records := records.fed_to(model)):
        return Task.of(model, records, loss, metric)
    if metric:
        raise InputError("A language model's metric is perplexity, since another would need all its logits at once.")
    texts = texts_of(records.sample(_SAMPLE), model)
    _remark_on_packing(model, texts)
    return TextTask(None, None, "text", _outputs(texts, read(model, texts)), _vocabulary(model, texts[0]))


@dataclass(frozen=True)
class TextTask(Task):
    """Its `Outputs` have each record's summed loss and number of tokens, and for a label the sum of those tokens."""

    vocabulary: int
    sign: ClassVar[int] = -1
    batch: ClassVar[int] = 4

    def sample(self, records: Examples) -> Examples:
        return records.sample(_SAMPLE)

    def run(self, model: nn.Module, records: Examples) -> Outputs:
        return _outputs(texts := texts_of(records, model), read(model, texts))

    def measure(self, found: Outputs) -> float:
        return perplexity(*found.values.sum(0).tolist())

    def limit(self, was: float, drop: float, scaled: bool = False) -> float:
        return was * (1 + drop)

    def drop(self, was: float, now: float) -> float:
        return now / was - 1

    def shift(self, before: Outputs, after: Outputs) -> float:
        """In the loss of a token."""
        return float((after.values - before.values)[:, 0].abs().sum() / before.values[:, 1].sum().clamp(min=1))

    @property
    def blind_entropy(self) -> float:
        return math.log(self.vocabulary)


def perplexity(loss: float, tokens: float) -> float:
    if not tokens:
        raise InputError("There is no token to learn in these records: every label is −100.")
    return math.exp(min(loss / tokens, _GREATEST))


def _outputs(texts: Sequence[Text], readings: Sequence[Reading]) -> Outputs:
    values = torch.tensor([(one.losses.double().sum(), len(one.losses)) for one in readings], dtype=torch.float64)
    return Outputs(values, torch.stack([one.tokens[one.learned].sum() for one in texts]), False)


def _vocabulary(model: nn.Module, text: Text) -> int:
    with seeded(0), in_mode(model, training=False), torch.no_grad():
        inputs = inputs_for(model, text.tokens[None, :1], text.blanks)
        return token_logits(model, inputs, torch.ones(1, 1, dtype=torch.bool)).shape[1]


def _remark_on_packing(model: nn.Module, texts: Sequence[Text]) -> None:
    """Packing usually drops all but one author's id, and then only the ends of the texts show it."""
    end = getattr(getattr(unwrapped(model), "config", None), "eos_token_id", None)
    if isinstance(end, int) and (count := sum(bool(((t[1:-1] == end) & (t[2:] != end)).any()) for t, *_ in texts)):
        notify(
            f"In {counted(count, 'record')} of {len(texts)}, text goes on after an end-of-text token. Each record is "
            "taken for one person's. If several people's text was packed together, an erasure will miss some of it."
        )
