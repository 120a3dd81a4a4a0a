"""What `tune` returns and `unlearn` follows: a method with its options, and the rehearsals that chose it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from delible.disk import json_bytes, output, read_json
from delible.errors import InputError
from delible.messages import listed, notify
from delible.neural.training.recipe import Recipe, describe
from delible.neural.training.resumable import PathLike

FORMAT = 1


@dataclass(frozen=True)
class UnlearningPlan:
    """A method and its options, for many requests to one model. It holds no id and no record.

    Attributes
    ----------
    method : str
        "retrain" if nothing cheaper was cleared.
    options : dict
    reason : str
        Why, in a sentence or two.
    settings : dict
        The recipe, the budget, and the size of the rehearsals.
    trials : list of dict
        Every run, in order.
    """

    method: str
    options: dict[str, Any]
    reason: str
    settings: dict[str, Any] = field(repr=False)
    trials: list[dict[str, Any]] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as strict JSON values."""
        return {"delible": "plan", "format": FORMAT, **asdict(self)}

    def _brief(self) -> dict[str, Any]:
        """Its fields without the trials."""
        return asdict(self) | {"trials": []}

    def save(self, path: PathLike) -> None:
        """Write it as JSON. `unlearn` takes the path as its `plan`."""
        with output(path) as stream:
            stream.write(json_bytes(self.to_dict()))


def planned(plan: UnlearningPlan | PathLike, recipe: Recipe | None) -> tuple[str, dict[str, Any]]:
    """The method and options of a plan, or of its file. It warns if the plan was made for another recipe."""
    if not isinstance(plan, UnlearningPlan):
        plan = read_plan(plan)
    if recipe is None:
        raise InputError("With a plan, give the recipe that it was tuned with: its batch size and loss are part of it.")
    # Functions are not compared, since their digests change with the version of Python.
    now = describe(recipe, code=False)
    then = plan.settings.get("recipe", now)
    if changed := [name for name in now | then if name != "workers" and then.get(name) != now.get(name)]:
        notify(f"The plan was tuned with another {listed(changed, quote=False)} in the recipe. Tune again.")
    return plan.method, dict(plan.options)


def read_plan(path: Any) -> UnlearningPlan:
    if not isinstance(path, str | Path):
        raise InputError(f"plan must be what `tune` returned, or the path of its file, not a {type(path).__name__}.")
    saved = read_json(Path(path), "plan", FORMAT)
    if not isinstance(saved.get("method"), str) or not all(
        isinstance(saved.get(name), Mapping) for name in ("options", "settings")
    ):
        raise InputError(f"{path} is damaged: a plan has a method, options and settings.")
    return UnlearningPlan(**{one.name: saved.get(one.name) for one in fields(UnlearningPlan)})  # type: ignore[arg-type]
