"""Records as plain runs of tokens, and what a model makes of each token. Only a few records' logits exist at once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from delible.errors import InputError
from delible.messages import listed
from delible.neural.data.examples import Batch, Examples
from delible.neural.data.tokens import attended, is_text, learned, tokens_in
from delible.neural.isolation import in_mode, seeded
from delible.neural.training.calling import anchor_of, token_logits
from delible.progress import track

TOKENS = 512  # in one pass, unless a single record has more
_READ = 64  # records at a time
_REMADE = ("input_ids", "attention_mask", "position_ids")


class Text(NamedTuple):
    """One record, without padding."""

    tokens: Tensor
    learned: Tensor  # whether each is
    blanks: tuple[str, ...] = ()  # further inputs that are all zeros, such as token_type_ids


class Reading(NamedTuple):
    """What a model makes of each learned token of one record."""

    losses: Tensor
    greedy: Tensor  # whether it is the likeliest there
    scaled: Tensor  # its log-probability, in deviations from the mean of the model's own choices there


def texts_of(records: Examples, model: nn.Module) -> list[Text]:
    records = records.fed_to(model)
    with seeded(0):
        texts = [text for batch in records.in_order(_READ) for text in _texts(batch, records)]
    if not texts:
        raise InputError("The dataset is empty.")
    return texts


def _texts(batch: Batch, records: Examples) -> Iterator[Text]:
    if not is_text(batch) or (tokens := tokens_in(batch.inputs)) is None:
        raise InputError(
            f"The labels at position {listed(batch.positions)} are not all their records' own tokens, or −100."
        )
    named = batch.inputs if isinstance(batch.inputs, Mapping) else {}
    more = tuple(name for name in named if name not in _REMADE and records.takes and name in records.takes.names)
    if used := [name for name in more if named[name].shape != tokens.shape or named[name].any()]:
        raise InputError(f"A language model is scored on its tokens alone, but these records also have {listed(used)}.")
    for row, wanted, real in zip(tokens.cpu(), learned(batch).cpu(), attended(batch).cpu(), strict=True):
        yield Text(row[real].long(), wanted[real], more)


def inputs_for(model: nn.Module, tokens: Tensor, blanks: tuple[str, ...]) -> Any:
    """Rows are padded at their ends, where a causal model needs no mask."""
    tokens = tokens.to(anchor_of(model).device)
    if not hasattr(model, "get_output_embeddings") and not blanks:
        return tokens
    zeros = dict.fromkeys(blanks, torch.zeros_like(tokens))
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)} | zeros


def read(model: nn.Module, texts: Sequence[Text], scaled: bool = False) -> list[Reading]:
    """In the texts' order. `scaled` is empty unless it is asked for."""
    nothing = Reading(torch.empty(0), torch.empty(0, dtype=torch.bool), torch.empty(0))
    readings = [nothing] * len(texts)
    with seeded(0), in_mode(model, training=False), torch.no_grad():
        groups = _groups(texts)
        for group in track(groups, "Scoring", len(groups)):
            some = [texts[at] for at in group]
            tokens, wanted = (pad_sequence([one[part] for one in some], batch_first=True) for part in (0, 1))  # type: ignore[misc]
            inputs = inputs_for(model, tokens[:, :-1], some[0].blanks)
            figures = _figures(token_logits(model, inputs, wanted[:, 1:]), tokens[wanted], scaled)
            sizes = wanted.sum(1).tolist()
            parts = (one.cpu().split(sizes) if len(one) else [one.cpu()] * len(some) for one in figures)
            for at, *own in zip(group, *parts, strict=True):
                readings[at] = Reading(*own)
    return readings


def _groups(texts: Sequence[Text]) -> list[list[int]]:
    """Of like lengths, so that little is padding."""
    groups: list[list[int]] = []
    for at in sorted((at for at, one in enumerate(texts) if one.learned.any()), key=lambda at: len(texts[at].tokens)):
        if not groups or (len(groups[-1]) + 1) * len(texts[at].tokens) > TOKENS:
            groups.append([])
        groups[-1].append(at)
    return groups


def _figures(logits: Tensor, tokens: Tensor, scaled: bool) -> Reading:
    if (tokens := tokens.to(logits.device)).max() >= logits.shape[1]:
        raise InputError(f"The model has {logits.shape[1]:,} tokens, and the dataset has others. Check the tokenizer.")
    logs = logits.log_softmax(1).clamp_(min=-1e4)
    own = logs.gather(1, tokens[:, None])[:, 0]
    if own.isnan().any():
        raise InputError("The model's logits are NaN or infinite. Its weights may be.")
    reading = Reading(-own, own >= logs.amax(1), own[:0])
    if not scaled:
        return reading
    weighted = logs.exp().mul_(logs)
    mean = weighted.sum(1)
    variance = weighted.mul_(logs).sum(1) - mean.square()
    return reading._replace(scaled=(own - mean) / variance.clamp(min=1e-6).sqrt())
