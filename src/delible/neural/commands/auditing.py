"""The work of `delible audit` and `delible neural compare`."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from delible.audit import AuditResult
from delible.errors import InputError
from delible.neural import methods
from delible.neural.auditing import Case, compare
from delible.neural.commands.workbench import Workbench


class AuditWorkbench(Workbench):
    def audit(
        self,
        forget: list[str],
        unseen: str,
        files: dict[str, list[Path]],
        training: dict[str, Any],
        same_method: bool,
        settings: dict[str, Any],
    ) -> AuditResult:
        """`files` are the weights of the candidate, original and retrained models."""
        first, erased, record = self.load(files["candidate"][0])
        case = Case(self.recipe, self.dataset, forget, self.other_dataset(unseen), erased.among(self.ids))
        if same_method:
            if "options" not in record.get("made", {}) or not training["count"]:
                raise InputError("--same-method needs --references, and weights that `delible neural unlearn` made.")
            training = training | {name: record["made"][name] for name in ("method", "options")}
        scored = {files["candidate"][0]: case.logits(first)}
        scored |= {path: case.logits(self.load(path)[0]) for path in {*chain(*files.values())} - scored.keys()}
        logits = {name: [scored[path] for path in paths] for name, paths in files.items()}
        result = case.audit(**logits, references=case.references(**training, seed=settings["seed"]), **settings)
        inputs = {name: [path.name for path in paths] for name, paths in files.items()}
        return replace(result, settings=result.settings | self._facts | {"weights": inputs, "same_method": same_method})

    def compare(
        self,
        weights: Path,
        forget: list[str],
        unseen: str,
        names: list[str] | None,
        options: dict[str, Any],
        training: dict[str, Any],
        seed: int,
    ) -> list[dict[str, Any]]:
        chosen = methods.shared_out(names or methods.NAMES, options)
        model, erased, _ = self.load(weights)
        case = Case(self.recipe, self.dataset, forget, self.other_dataset(unseen), self._earlier(erased))
        return compare(case, model, chosen, seed, case.references(**training, seed=seed))
