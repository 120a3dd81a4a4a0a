"""`neural.audit`: the audit of a network, from the models themselves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from delible.audit import AuditResult
from delible.errors import InputError
from delible.messages import setting
from delible.neural.auditing.cases import Case, Data
from delible.neural.auditing.classes import ClassCase
from delible.neural.data.ids import as_ids, owners_of
from delible.neural.data.tokens import holds_text
from delible.neural.language.case import TextCase
from delible.neural.training.calling import check_model
from delible.neural.training.recipe import Recipe
from delible.neural.training.states import digest_of
from delible.neural.weights.erased import Erased


def case_for(
    recipe: Recipe, data: Data, forget: Any, erased: Any = (), probe: bool = False, seed: int = 0, quote: bool = False
) -> Case:
    """A language model is always probed."""
    if holds_text(data.training):
        return TextCase(recipe, data, forget, erased, seed, quote)
    if quote:
        raise InputError(f"{setting('quote', True)} is for language models. A classifier's audit has no text to quote.")
    return ClassCase(recipe, data, forget, erased, probe, seed)


def audit(
    model: nn.Module,
    dataset: Any,
    forget: Any,
    *,
    recipe: Recipe,
    unseen: Any,
    ids: Any = None,
    original: nn.Module | None = None,
    retrained: Sequence[nn.Module] = (),
    false_alarm_rate: float = 0.05,
    max_accuracy_drop: float = 0.05,
    quote: bool = False,
    seed: int = 0,
) -> AuditResult:
    """Does a classifier or a language model still show the forgotten records? No model is changed.

    Parameters
    ----------
    model : torch.nn.Module
        The one that should have forgotten.
    dataset, forget, recipe, ids
        As for `unlearn`.
    unseen : Dataset
        Records of other people, who took no part in training or tuning, with the same key for their ids.
    original : torch.nn.Module, default=None
        From before the unlearning. Unless the audit flags it, the verdict is never "no_leak_found".
    retrained : list of torch.nn.Module
        Models that were trained without these people.
    false_alarm_rate : float, default=0.05
        The chance of "leak_found" for a model with no leak.
    max_accuracy_drop : float, default=0.05
        On unseen records, before the model counts as damaged. For perplexity it is the share by which that may rise.
    quote : bool, default=False
        Put a language model's secrets, and what it writes out, into the result. They are the person's own text.
    """
    if not isinstance(recipe, Recipe):
        raise InputError("To audit a network, give the Recipe that it was trained by.")
    others = [retrained] if isinstance(retrained, nn.Module) else list(retrained)
    models = {"candidate": [model], "original": [] if original is None else [original], "retrained": others}
    for one in (one for some in models.values() for one in some):
        check_model(one)
    erased = Erased.of(model).people(dataset, owners_of(dataset, ids), quietly=True)
    case = case_for(recipe, Data.of(model, recipe, dataset, unseen, ids), as_ids(forget), erased, False, seed, quote)
    scores = {role: [case.score(one) for one in some] for role, some in models.items()}
    result = case.audit(scores, false_alarm_rate=false_alarm_rate, max_accuracy_drop=max_accuracy_drop)
    digests = {role: [digest_of(one.state_dict()) for one in some] for role, some in models.items()}
    return replace(result, digests={"of": "weights"} | digests)
