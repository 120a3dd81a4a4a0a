"""SISA (Bourtoule et al. 2021): an ensemble in which each person's records reach one model, from one slice on.

It is exact because a keyed hash of the id picks the shard and slice, records are ordered by keyed hash, and every
generator is reseeded from (seed, shard, slice, epoch). So a shard's state after a slice is a function of the records
in that slice and the earlier ones, and training on from the state before a changed slice gives a fresh fit's bits.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from delible.checks import check_count
from delible.compute.executors import Threads, executor_for
from delible.errors import InputError, UnknownIdError
from delible.evidence.outputs import has_log
from delible.exact.fingerprint import canonical_json
from delible.messages import counted, listed, notify
from delible.neural.data.ids import as_ids, ids_of
from delible.neural.data.samples import are_indices
from delible.neural.data.tokens import holds_text
from delible.neural.isolation import derive_seed, deterministic
from delible.neural.sisa import files
from delible.neural.sisa.shards import RecordKey, ShardTraining, gathered, sharing, train_shard
from delible.neural.training.calling import anchor_of, class_logits, gives_probabilities, output_of, placed
from delible.neural.training.evaluation import BATCH, outputs
from delible.neural.training.recipe import Recipe, describe, examples_of, new_model
from delible.neural.training.resumable import PathLike
from delible.neural.training.states import State, digest_of, frozen_names, restore
from delible.neural.weights import adapters

_SCHEME = 1  # of the fingerprint
Places = dict[RecordKey, Any]  # each record's dataset and position, or None after a load without the record


class Retraining(NamedTuple):
    """What `SISA.forget` did: the people and records removed, and the slices trained again."""

    erased: int
    rows_removed: int
    slices_retrained: int


class SISA:
    """An ensemble of networks that forgets and adds records by retraining only part of one.

    **Exact**: after any `forget` and `add` it is, bit for bit, a fresh fit on the remaining (id, record) pairs,
    on the same device, torch version and number of threads. It refers to the datasets that it is given, and
    neither copies nor saves them.

    Parameters
    ----------
    recipe : Recipe
        Without `train=`.
    shards : int, default=None
        Models: by default 8, or 1 for a language model. More make an erasure cheaper and each model weaker.
    slices : int, default=None
        Stages of each model's training: by default 4, or 8 for a language model. Each one's state stays in memory.
    seed : int, default=0
    scheduler : a Dask `Client`, a scheduler's address or "local", default=None
        Where the shards train. None is one after another, here.
    """

    def __init__(
        self,
        recipe: Recipe,
        shards: int | None = None,
        slices: int | None = None,
        seed: int = 0,
        *,
        scheduler: Any = None,
    ) -> None:
        if not isinstance(recipe, Recipe) or recipe.train:
            raise InputError("SISA needs a Recipe without train=, since it must order the batches and seed each slice.")
        for name, value in (("shards", shards), ("slices", slices)):
            check_count(name, 1 if value is None else value)
        check_count("seed", seed, 0)
        self._recipe, self._scheduler = recipe, scheduler
        self._settings: dict[str, Any] = {
            "shards": shards and int(shards),
            "slices": slices and int(slices),
            "seed": int(seed),
            "recipe": {name: one for name, one in describe(recipe, code=False).items() if name != "metric"},
        }
        self._places: Places = {}
        self._states: list[list[State]] = []  # by shard and slice
        self._machine: dict[str, Any] = {}
        self._classifies = True
        self._models: dict[int, nn.Module] = {}
        self._folder: Path | None = None

    def fit(self, dataset: Any, *, ids: Any = None) -> Self:
        """Train every shard. `ids` say whose each record is: as for `unlearn`."""
        places = self._keyed(dataset, ids)
        if not self._states:
            self._settle(dataset)
        classifies = not self._is_text and (not (places and self._recipe.loss) or self._has_classes(dataset))
        self._retrain(places, dict.fromkeys(range(self._settings["shards"]), 0), self._here())
        self._classifies = classifies
        return self

    def _settle(self, dataset: Any) -> None:
        """The settings that depend on the kind of model.

        A language model is trained for few epochs, and going over the earlier slices again would multiply those. So
        each of its slices trains alone. With a loss of the user's, it is trained as any other model.
        """
        records = examples_of(dataset, self._recipe).fed_to(self._blank)
        is_text = holds_text(records) if len(records) else getattr(self._blank, "can_generate", bool)()
        if is_text and not self._recipe.loss:
            self._settings["alone"] = True
        for name, usual, for_text in (("shards", 8, 1), ("slices", 4, 8)):
            self._settings[name] = self._settings[name] or (for_text if self._is_text else usual)

    @property
    def _is_text(self) -> bool:
        return "alone" in self._settings

    def forget(self, ids: Any) -> Retraining:
        """Erase every record of these ids, in place and all or nothing."""
        self._check_fitted()
        people = set(as_ids(ids))
        if not people:
            raise InputError("There is nothing to forget: the list of ids is empty.")
        if unknown := sorted(people - {key.id for key in self._places}):
            raise UnknownIdError(f"Found {counted(len(unknown), 'unknown id')}: {listed(unknown)}. Nothing was erased.")
        before, places = len(self._places), {key: place for key, place in self._places.items() if key.id not in people}
        stages = self._change(places, people)
        if self._folder:
            notify(f"{self._folder} has not forgotten yet. Call save to replace it.")
        return Retraining(len(people), before - len(places), stages)

    def add(self, dataset: Any, *, ids: Any) -> Self:
        """Add records, in place and all or nothing."""
        self._check_fitted()
        if ids is None:
            raise InputError("Give the new records' ids.")
        new = self._keyed(dataset, ids, self._places)
        self._change(self._places | new, {key.id for key in new})
        return self

    @property
    def ids_(self) -> list[str]:
        """The id of each kept record, sorted."""
        return sorted(key.id for key in self._places)

    def predict_logits(self, inputs: Any) -> np.ndarray:
        """The logarithm of the models' mean probabilities, for a dataset, or a batch as a tensor, tuple or dict.

        For a language model, or a loss of your own whose labels are not class indices, it is the mean of their outputs.
        """
        self._check_fitted()
        filled = sorted({self._home(id_)[0] for id_ in {key.id for key in self._places}})
        with deterministic(self._machine["threads"]):
            found = [_outputs(self._model(shard), inputs, self._recipe) for shard in filled or [0]]
        if not self._classifies:
            mean = torch.stack([values for values, _ in found]).mean(0)
            return (mean if filled else torch.zeros_like(mean)).numpy()
        logs = torch.stack([class_logits(*one).log_softmax(1) for one in found])
        # With no records left there is nothing to go by.
        return (logs.logsumexp(0) - math.log(len(logs)) if filled else torch.zeros_like(logs[0]).log_softmax(1)).numpy()

    def model(self) -> nn.Module:
        """With one shard, a new copy of its model, in evaluation mode. No later erasure reaches that copy."""
        self._check_fitted()
        if self._settings["shards"] > 1:
            raise InputError(f"This ensemble has {self._settings['shards']} models. For a single one, give shards=1.")
        return self._restored(0)

    def fingerprint(self) -> str:
        """A hex digest of the settings, the records in any order, and every kept state."""
        self._check_fitted()
        states = [[digest_of(state) for state in shard] for shard in self._states]
        return hashlib.sha256(canonical_json([_SCHEME, self._settings, sorted(self._places), states])).hexdigest()

    def save(self, path: PathLike) -> None:
        """Write a new folder, or replace an earlier save and delete its stale states.

        The folder of a language model with LoRA and one shard is also an adapter, for `PeftModel.from_pretrained`.
        """
        self._check_fitted()
        if has_log(Path(path)):
            raise InputError(
                f"{path} has a log, which would not show this change. Use `delible neural sisa`, or another folder."
            )
        self._write(Path(path))
        self._folder = Path(path)

    def _write(self, folder: Path) -> None:
        facts: dict[str, Any] = {"settings": self._settings, "machine": self._machine, "records": sorted(self._places)}
        facts |= {} if self._classifies else {"classifies": False}
        files.write(folder, facts, self._states, frozen_names(self._blank), self._adapter())

    def _adapter(self) -> dict[str, bytes]:
        return adapters.as_files(self._model(0)) if self._is_text and self._settings["shards"] == 1 else {}

    @classmethod
    def load(
        cls, path: PathLike, recipe: Recipe, dataset: Any = None, *, ids: Any = None, scheduler: Any = None
    ) -> Self:
        """Read a saved ensemble. To `forget` or `add`, give a dataset with its kept records, in any order.

        Examples of it that the ensemble does not hold, such as erased ones, are ignored.
        """
        files.check_is_ensemble(Path(path))
        with files.locked(Path(path)):
            ensemble = cls._read(Path(path), recipe, scheduler)
            files.keep_adapter(Path(path), ensemble._adapter())
        given = {} if dataset is None else ensemble._keyed(dataset, ids)
        ensemble._places = {key: given.get(key) for key in ensemble._places}
        return ensemble

    @classmethod
    def _read(cls, path: Path, recipe: Recipe, scheduler: Any) -> Self:
        facts, states = files.read(path)
        settings = facts["settings"]
        ensemble = cls(recipe, settings["shards"], settings["slices"], settings["seed"], scheduler=scheduler)
        then, now = settings["recipe"], ensemble._settings["recipe"]
        if differ := [name for name in then | now if then.get(name) != now.get(name)]:
            raise InputError(f"{path} was trained by a recipe with another {listed(differ)}.")
        ensemble._settings |= {"alone": True} if "alone" in settings else {}
        ensemble._places = dict.fromkeys(RecordKey(*key) for key in facts["records"])
        ensemble._states, ensemble._machine, ensemble._folder = states, facts["machine"], path
        ensemble._classifies = facts.get("classifies", True)
        ensemble._model(0)  # so that another architecture is refused now
        return ensemble

    def _check_fitted(self) -> None:
        if not self._states:
            raise InputError("This SISA is not fitted yet. Call fit first.")

    @cached_property
    def _blank(self) -> nn.Module:
        """A model to look at, which is never trained."""
        return new_model(self._recipe, 0)

    def _keyed(self, dataset: Any, ids: Any, existing: Iterable[RecordKey] = ()) -> Places:
        seen, places = Counter(key[:2] for key in existing), {}
        digests = examples_of(dataset, self._recipe).fed_to(self._blank).digests()
        for position, pair in enumerate(zip(ids_of(dataset, ids), digests, strict=True)):
            places[RecordKey(*pair, seen[pair])] = dataset, position
            seen[pair] += 1
        return places

    def _has_classes(self, dataset: Any) -> bool:
        """By one record's types and shapes, so that it depends on no record's values."""
        found = outputs(new_model(self._recipe, 0), examples_of(dataset, self._recipe).take([0]))
        return not found.labels.is_floating_point() and are_indices(found.labels) and found.values.numel() > 1

    def _here(self) -> dict[str, Any]:
        device = anchor_of(self._blank).device.type
        return {"device": device, "torch": str(torch.__version__), "threads": torch.get_num_threads()}

    def _has_moved(self) -> bool:
        return any(self._here()[name] != self._machine[name] for name in ("device", "torch"))

    def _lacking(self) -> list[str]:
        """The ids of the kept records that the dataset given to `load` did not have."""
        return sorted({key.id for key, place in self._places.items() if place is None})

    def _unused(self, count: int) -> list[int]:
        """The positions in that dataset, of this length, whose records the ensemble does not hold."""
        return sorted(set(range(count)) - {place[1] for place in self._places.values() if place})

    def _refitted(self) -> Self:
        """A fresh fit on the kept records, with the threads of the first."""
        twin = type(self)(self._recipe, *(self._settings[name] for name in ("shards", "slices", "seed")))
        twin._settings, twin._scheduler = self._settings, self._scheduler
        twin._retrain(self._places, dict.fromkeys(range(self._settings["shards"]), 0), self._machine)
        return twin

    def _home(self, id_: str) -> tuple[int, int]:
        """A person's shard and slice."""
        rest, shard = divmod(derive_seed(self._settings["seed"], "home", id_), self._settings["shards"])
        return shard, rest % self._settings["slices"]

    def _model(self, shard: int) -> nn.Module:
        if shard not in self._models:
            self._models[shard] = self._restored(shard)
        return self._models[shard]

    def _restored(self, shard: int) -> nn.Module:
        restore(model := new_model(self._recipe, 0).eval(), None, self._states[shard][-1])
        return model

    def _change(self, places: Places, people: Iterable[str]) -> int:
        firsts: dict[int, int] = {}
        for shard, slice_ in map(self._home, people):
            firsts[shard] = min(slice_, firsts.get(shard, slice_))
        if self._has_moved():
            notify(
                f"This ensemble was trained on {self._machine['device']} with torch {self._machine['torch']}. Erased "
                "records will still have no part in it, but a fresh fit here would not give the same bits."
            )
        self._retrain(places, firsts, self._machine)
        return sum(self._settings["slices"] - first for first in firsts.values())

    def _retrain(self, places: Places, firsts: dict[int, int], machine: dict[str, Any]) -> None:
        """Train some shards on from their first changed slices. Nothing changes unless all succeed."""
        members, tasks = defaultdict(list), []
        for key in places:
            shard, slice_ = self._home(key.id)
            members[shard].append((key, slice_))
        for shard, first in firsts.items():
            keys, slices = [key for key, _ in members[shard]], [slice_ for _, slice_ in members[shard]]
            if lacking := sorted({key.id for key in keys if places[key] is None}):
                raise InputError(
                    f"Retraining needs the kept records, but those of {listed(lacking)} were missing or had changed "
                    "when the ensemble was loaded. Give the dataset and the ids that it was trained on."
                )
            seed, stages = derive_seed(self._settings["seed"], "shard", shard), range(first, self._settings["slices"])
            dataset = gathered([places[key] for key in keys], self._recipe)
            start = self._states[shard][first - 1] if first else None
            how = stages, start, self._is_text
            tasks.append(ShardTraining(self._recipe, seed, machine["threads"], dataset, keys, slices, *how))
        frozen, known = frozen_names(self._blank), dict(self._states[0][0] if self._states else {})
        with executor_for(self._scheduler, Threads(1)) as executor:
            shards = executor.map(train_shard, tasks, "Training shards")
            trained = [[sharing(state, frozen, known) for state in shard] for shard in shards]
        states = list(self._states) or [[] for _ in range(self._settings["shards"])]
        for (shard, first), later in zip(firsts.items(), trained, strict=True):
            states[shard] = states[shard][:first] + later
        self._places, self._states, self._machine, self._models = places, states, machine, {}


def _outputs(model: nn.Module, inputs: Any, recipe: Recipe) -> tuple[Tensor, bool]:
    """The model's own outputs, and whether they are probabilities."""
    if not isinstance(inputs, Tensor | np.ndarray | Mapping | tuple):
        found = outputs(model, examples_of(inputs, recipe))
        return found.values, found.probabilities
    inputs = torch.tensor(inputs) if isinstance(inputs, np.ndarray) else inputs
    parts = (
        inputs.split(BATCH) if isinstance(inputs, Tensor) else [dict(inputs) if isinstance(inputs, Mapping) else inputs]
    )
    with torch.no_grad():
        values = torch.cat([output_of(model, placed(part, anchor_of(model))).float().cpu() for part in parts])
    return values, gives_probabilities(model, placed(parts[0], anchor_of(model)), values)
