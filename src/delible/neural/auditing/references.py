"""Reference models for the audit, cached by all that decides them, so that a run resumes and a repeat is free."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Subset

from delible.audit.inputs import References
from delible.checks import check_count
from delible.compute.executors import Threads, executor_for
from delible.disk import make_private_folder, replacing
from delible.errors import InputError
from delible.exact.fingerprint import canonical_json
from delible.messages import log
from delible.neural import methods
from delible.neural.auditing.class_scores import class_scores
from delible.neural.data.ids import ids_of
from delible.neural.isolation import derive_seed
from delible.neural.training.recipe import Recipe, describe, examples_of, new_model
from delible.neural.training.resumable import PathLike
from delible.neural.training.states import digest_of, read_state, state_bytes
from delible.neural.unlearning.unlearn import unlearn

FORMAT = 1


class _Task(NamedTuple):
    recipe: Recipe
    dataset: Any
    retained: np.ndarray
    inside: np.ndarray  # the audited records that it trains on
    seed: int
    method: tuple[str, dict[str, Any]] | None
    file: Path | None


def _train(task: _Task) -> np.ndarray:
    """Its logits on the whole dataset."""
    if task.file and task.file.exists():
        return read_state(task.file)[0]["logits"].numpy()
    members = np.concatenate([task.inside, task.retained]).tolist()
    subset, checkpoint = Subset(task.dataset, members), task.file and task.file.with_suffix(".checkpoint")
    model = task.recipe.fit(subset, task.seed, checkpoint=checkpoint)
    if task.method and len(task.inside):
        name, options = task.method
        model = unlearn(
            model, subset, task.inside, ids=members, method=name, recipe=task.recipe, seed=task.seed, **options
        ).model
    scored = class_scores(model, task.recipe, examples_of(task.dataset, task.recipe)).logits
    if task.file:
        with replacing(task.file) as stream:
            stream.write(state_bytes({"logits": torch.from_numpy(scored)}, {"delible": "reference", "format": FORMAT}))
    return scored


def train_references(
    recipe: Recipe,
    dataset: Any,
    *,
    retained: Any,
    audited: Any,
    count: int = 8,
    groups: Any = None,
    method: str | None = None,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    cache: PathLike | None = None,
    scheduler: Any = None,
) -> References:
    """Models for `delible.audit.audit`. Each trains on the retained records and a random half of the audited ones.

    Parameters
    ----------
    dataset : Dataset
        All the records that the audit's logits are of, in that order.
    retained, audited : positions
        `audited` are the forgotten and the unseen records together.
    count : int, default=8
        Even: the models come in pairs that split the audited records between them.
    groups : ids, or the name of a key or column, default=None
        Whose each record is. A person's records stay together.
    method, options
        Each model then unlearns its half by this method, as the candidate did.
    cache : folder, default=None
        Keeps each model's logits. They depend on the forgotten records, so delete it after the audit.
    scheduler
        As for `SISA`. Its workers must see `cache`.
    """
    check_count("count", count, 2)
    if count % 2:
        raise InputError(f"Reference models come in pairs, so their number must be even, not {count}.")
    records = examples_of(dataset, recipe)
    retained, audited = np.sort(np.asarray(retained, np.intp)), np.sort(np.asarray(audited, np.intp))
    both = np.concatenate([retained, audited])
    if not len(audited) or len(np.unique(both)) < len(both) or both.min() < 0 or both.max() >= len(records):
        raise InputError("retained and audited must be distinct positions in the dataset, and audited not empty.")
    owners = audited if groups is None else np.array(ids_of(dataset, groups))[audited]
    people = np.unique(owners, return_inverse=True)[1]
    unlearning = None if method is None else (method, methods.all_options(methods.find(method), options or {}))
    folder = None if cache is None else Path(cache).absolute()
    common = folder and [
        FORMAT,
        describe(recipe),
        digest_of((start := new_model(recipe, 0)).state_dict()),
        records.fed_to(start).digest(),
        unlearning,
    ]
    trained_on, tasks = np.zeros((count, len(records)), bool), []
    for number in range(count):
        halves = np.random.default_rng(derive_seed(seed, "halves", number // 2)).permutation(people.max() + 1) % 2
        inside, own_seed = audited[halves[people] == number % 2], derive_seed(seed, "reference", number)
        trained_on[number, inside] = trained_on[number, retained] = True
        name = hashlib.sha256(canonical_json([common, own_seed, retained.tolist(), inside.tolist()])).hexdigest()[:32]
        file = folder and folder / f"{name}.safetensors"
        tasks.append(_Task(recipe, dataset, retained, inside, own_seed, unlearning, file))
    with executor_for(scheduler, Threads(1)) as executor:
        if folder:
            folder.parent.mkdir(parents=True, exist_ok=True)
            make_private_folder(folder)
            executor.require_shared(folder)
            cached = sum(bool(task.file and task.file.exists()) for task in tasks)
            log.info(f"{cached} of {count} references are cached.")
        return References(np.array(list(executor.map(_train, tasks, "Training references"))), trained_on)
