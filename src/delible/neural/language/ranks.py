"""Where a model ranks a secret among its decoys, by likelihood in its place."""

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from delible.audit.text_findings import TAIL
from delible.neural.isolation import in_mode, seeded
from delible.neural.language.secrets import Options
from delible.neural.language.texts import TOKENS, Text, inputs_for
from delible.neural.training.calling import call, logits_in, token_logits

_CACHED = 16 * TOKENS  # of the text before the secret, over all the rows of one pass
_FIRST = 100
_TIE = 1e-6


def rank(model: nn.Module, text: Text, options: Options) -> tuple[float, float]:
    """From 1 for the likeliest, with ties shared; and the secret's log-likelihood.

    If the first hundred decoys show that it is at neither end, the rank is estimated from those.
    """
    with seeded(0), in_mode(model, training=False), torch.no_grad():
        place = _Place(model, torch.tensor(options.before), text.blanks)
        own, decoys = float(place.likelihoods(options.runs[:1])), options.runs[1:]
        above = place.likelier(decoys[:_FIRST], own)
        if min(above, _FIRST - above) > TAIL * (len(decoys) + 1):
            return 1 + round(above * len(decoys) / _FIRST), own
        return 1 + above + place.likelier(decoys[_FIRST:], own), own


class _Place:
    """A model that has read the tokens before a secret. One with Hugging Face's cache reads them only once."""

    def __init__(self, model: nn.Module, before: Tensor, blanks: tuple[str, ...]) -> None:
        self._model, self._before, self._blanks = model, before, blanks
        inputs = inputs_for(model, before[None], blanks)
        output = call(model, inputs | {"use_cache": True} if hasattr(model, "generate") else inputs)
        self.first = logits_in(output)[0, -1].float().log_softmax(0).cpu().double()
        parts = output.items() if isinstance(output, Mapping) else ()
        # Its name depends on the version. A learned prompt makes it longer, and is put in again at each call.
        self._cache = {
            name: one for name, one in parts if hasattr(one, "reorder_cache") and one.get_seq_length() == len(before)
        }

    def likelier(self, runs: Sequence[tuple[int, ...]], own: float) -> float:
        """A likelihood only falls with each further token, so a memorised secret beats most decoys at their first."""
        gaps = self.likelihoods([run for run in runs if self.first[run[0]] >= own - _TIE]) - own
        return int((gaps > _TIE).sum()) + int((gaps.abs() <= _TIE).sum()) / 2

    def likelihoods(self, runs: Sequence[tuple[int, ...]]) -> Tensor:
        totals = self.first[[run[0] for run in runs]]
        for length in {len(run) for run in runs} - {1}:
            alike = torch.tensor([at for at, run in enumerate(runs) if len(run) == length])
            whole = len(self._before) + length
            rows = min(TOKENS // (length - 1), _CACHED // whole) if self._cache else TOKENS // whole
            for some in alike.split(max(1, rows)):
                totals[some] += self._rest(torch.tensor([runs[at] for at in some]))
        return totals

    def _rest(self, runs: Tensor) -> Tensor:
        """Each row's log-likelihood, after its first token."""
        tokens = torch.cat([self._before.expand(len(runs), -1), runs[:, :-1]], 1)
        inputs, wanted = inputs_for(self._model, tokens, self._blanks), torch.ones_like(runs[:, 1:], dtype=torch.bool)
        for name, cache in copy.deepcopy(self._cache).items():
            cache.reorder_cache(torch.zeros(len(runs), dtype=torch.long))
            new = {key: one[:, len(self._before) :] for key, one in inputs.items() if key != "attention_mask"}
            inputs |= new | {name: cache, "use_cache": True}
        logits = token_logits(self._model, inputs, wanted)
        own = logits.gather(1, runs[:, 1:].reshape(-1, 1).to(logits.device))[:, 0] - logits.logsumexp(1)
        return own.view(len(runs), -1).double().sum(1).cpu()
