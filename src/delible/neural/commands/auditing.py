"""The work of `delible audit`, `delible neural compare` and `delible neural tune`."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from torch import nn

from delible.audit import AuditResult
from delible.errors import InputError
from delible.messages import setting
from delible.neural import methods
from delible.neural.auditing.audit import Case, Data, Scored, compare
from delible.neural.commands.loading import open_dataset
from delible.neural.commands.workbench import Workbench
from delible.neural.plans import UnlearningPlan
from delible.neural.training.states import digest_of, state_of
from delible.neural.tuning.tune import tune


class AuditWorkbench(Workbench):
    def __init__(self, recipe: str, data: str, image_size: int | None, id: str | None = None) -> None:
        super().__init__(recipe, data, image_size, id)
        self._column = id

    def _unseen(self, reference: str) -> Any:
        """Unlike a holdout for accuracy, it needs its people's ids."""
        return open_dataset(reference, self._size, self.dataset, self._column)

    def _case(self, model: nn.Module, unseen: str, forget: list[str], erased: list[str], **trying: Any) -> Case:
        data = Data.of(model, self.recipe, self.dataset, self._unseen(unseen), self.id_key)
        return Case(self.recipe, data, forget, erased, **trying)

    def audit(
        self,
        forget: list[str],
        unseen: str,
        files: dict[str, list[Path]],
        training: dict[str, Any],
        same_method: bool,
        probe: bool,
        settings: dict[str, Any],
    ) -> AuditResult:
        """`files` are the weights of the candidate, original and retrained models."""
        first, erased, record = self.load(files["candidate"][0])
        case = self._case(first, unseen, forget, erased.among(self.ids), probe=probe, seed=settings["seed"])
        made = record.get("made", {})
        if same_method:
            if "options" not in made or not training["count"]:
                raise InputError(
                    f"{setting('same_method', True)} needs {setting('references')}, and weights that `delible neural "
                    "unlearn` made."
                )
            training = training | {name: made[name] for name in ("method", "options")}
        scored: dict[Path, Scored] = {}
        digests = {}
        for path in dict.fromkeys(chain(*files.values())):
            model, _, saved = self.load(path) if scored else (first, erased, record)
            scored[path], digests[path] = case.score(model), saved.get("digest") or digest_of(state_of(model))

        def by_role(values: dict[Path, Any]) -> dict[str, Any]:
            return {role: [values[path] for path in paths] for role, paths in files.items()}

        options = {name: value for name, value in settings.items() if name != "seed"}
        result = case.audit(by_role(scored), references=case.references(**training), **options)
        facts = self._facts | {"weights": by_role({path: path.name for path in scored}), "same_method": same_method}
        return replace(
            result,
            settings=result.settings | facts,
            request=result.request or made.get("request"),
            digests={"of": "weights"} | by_role(digests),
        )

    def compare(
        self,
        weights: Path,
        forget: list[str],
        unseen: str,
        names: list[str] | None,
        options: dict[str, Any],
        training: dict[str, Any],
        **trying: Any,
    ) -> list[dict[str, Any]]:
        """`trying` are `probe` and `seed`."""
        chosen = methods.shared_out(names or methods.NAMES, options)
        model, erased, _ = self.load(weights)
        case = self._case(model, unseen, forget, self._earlier(erased), **trying)
        return compare(case, model, chosen, case.references(**training))

    def tune(self, weights: Path, holdout: str, **options: Any) -> UnlearningPlan:
        model, unseen = self.load(weights)[0], self._unseen(holdout)
        return tune(model, self.dataset, recipe=self.recipe, holdout=unseen, ids=self.id_key, **options)
