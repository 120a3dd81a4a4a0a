"""A run of training as numbered steps, each with its own seed, so that it can resume after a kill with the same result.

To resume, the same code runs again from its start. The steps that the checkpoint holds return their recorded
figures without running, and the last of them puts back the weights and the optimiser.
"""

import hashlib
import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from delible.disk import output
from delible.errors import InputError, TrainingError
from delible.exact.fingerprint import canonical_json
from delible.messages import log, notify
from delible.neural.data.examples import Examples
from delible.neural.isolation import derive_seed, reseed
from delible.neural.training.loop import Plan, run_epoch, trainable
from delible.neural.training.states import (
    State,
    frozen_names,
    prefixed,
    read_state,
    restore,
    state_bytes,
    training_state,
    under,
)

FORMAT = 2
_QUIET = 5  # seconds between lines of progress
Row = dict[str, Any]
PathLike = str | os.PathLike[str]


class ResumableRun:
    """Use it within `seeded`. For a checkpoint, `identify` gives all that decides the run, as JSON."""

    def __init__(
        self, model: nn.Module, seed: int, checkpoint: PathLike | None = None, identify: Callable[[], Any] = dict
    ) -> None:
        self.model, self.seed = model, seed
        self.history: list[Row] = []
        self.observe: Callable[[], Row] = dict  # further figures, after each change
        self.kept: State = {}  # weights that the observer has set aside
        self._path = None if checkpoint is None else Path(checkpoint)
        self._said = 0.0
        self._untouched: set[str] | None = None  # weights that no step can have changed, so no checkpoint holds them
        self._saved: tuple[State, list[Row]] = {}, []
        if self._path:
            self._identity = hashlib.sha256(canonical_json([seed, identify()])).hexdigest()
            self._take_up(self._path)
        self._start = time.perf_counter() - (self._saved[1][-1]["seconds"] if self._saved[1] else 0)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    def _take_up(self, path: Path) -> None:
        if not path.exists():
            return
        state, record = read_state(path)
        if record.get("delible") != "checkpoint":
            raise InputError(f"{path} exists and is not a checkpoint. Choose another name.")
        if (record["format"], record["identity"]) == (FORMAT, self._identity):
            self._saved = state, record["history"]
            notify(f"Resuming from {path}, after step {len(record['history'])}.")
        else:
            notify(f"Starting afresh: {path} was for other data or settings.")
            path.unlink()

    def step(
        self, action: Callable[[], Row], optimizer: torch.optim.Optimizer | None = None, changes: bool = True
    ) -> Row:
        """Whatever changes the model, or only measures it for a decision, must be the action of a step."""
        number, (state, recorded) = len(self.history), self._saved
        frozen = frozen_names(self.model) if self._path and (optimizer or not changes) else set()
        frozen = self._untouched = frozen if self._untouched is None else frozen & self._untouched
        if number < len(recorded):
            if number == len(recorded) - 1:
                own = prefixed("model", self.model.state_dict())
                restore(self.model, optimizer, {name: own[name] for name in frozen & own.keys()} | state)
                self.kept = under("kept", state)
            self.history.append(recorded[number])
            return recorded[number]
        reseed(derive_seed(self.seed, "step", number))
        try:
            row = action()
        except TrainingError as error:
            error.history = self.history
            raise
        self.history.append(row := row | (self.observe() if changes else {}) | {"seconds": self.seconds})
        if row["seconds"] - self._said >= _QUIET:
            self._said = row["seconds"]
            log.info(
                ", ".join(f"{key} {one:.4g}" if type(one) is float else f"{key} {one}" for key, one in row.items())
            )
        if self._path:
            record = {"delible": "checkpoint", "format": FORMAT, "identity": self._identity, "history": self.history}
            state = training_state(self.model, optimizer, frozen) | prefixed("kept", self.kept)
            with output(self._path) as stream:
                stream.write(state_bytes(state, record))
        return row

    def epochs(self, plan: Plan, records: Examples, batch_size: int) -> Iterator[int]:
        """Each epoch's number, from 0, just before it runs."""
        optimizer, records = plan.new_optimizer(trainable(self.model)), records.fed_to(self.model)

        def run() -> Row:
            batches, steps = records.shuffled(batch_size), records.steps(batch_size)
            return {"epoch": epoch + 1, "loss": run_epoch(self.model, optimizer, plan, batches, epoch, steps)}

        for epoch in range(math.ceil(plan.epochs)):
            yield epoch
            self.step(run, optimizer)

    def train(self, plan: Plan, records: Examples, batch_size: int) -> None:
        for _ in self.epochs(plan, records, batch_size):
            pass

    def finish(self) -> None:
        """A checkpoint holds weights from part of the way, which may not have forgotten yet."""
        if self._path:
            self._path.unlink(missing_ok=True)
