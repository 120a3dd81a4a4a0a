"""What every audit of a network starts from: its data, and one request."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import nn

from delible.audit import AuditResult, References
from delible.errors import InputError
from delible.messages import counted, notify
from delible.neural.data.examples import Examples
from delible.neural.data.ids import POSITIONS, ids_of, keys_of, owners_of
from delible.neural.result import Result
from delible.neural.training.recipe import Recipe, examples_of
from delible.neural.unlearning.unlearn import split, unlearn


class Data(NamedTuple):
    """A model's training records and unseen ones, with whose each is."""

    training: Examples
    unseen: Examples
    owners: list[str]
    others: list[str]
    ids: Any  # as `unlearn` takes them

    @classmethod
    def of(cls, model: nn.Module, recipe: Recipe, dataset: Any, unseen: Any, ids: Any = None) -> "Data":
        """`ids` that name a key are looked for in the unseen records too."""
        records = [examples_of(one, recipe).fed_to(model) for one in (dataset, unseen)]
        others = owners_of(unseen, ids if isinstance(ids, str) and ids in keys_of(unseen) else None)
        data = cls(records[0], records[1], ids_of(dataset, ids), others.ids, ids)
        if unseen is dataset or (others.source != POSITIONS and data._share_records()):
            raise InputError(
                "The unseen records must have taken no part in training, but some are in the training data."
            )
        if isinstance(ids, str) and others.source != POSITIONS and (both := set(data.owners) & set(data.others)):
            notify(
                f"{counted(len(both), 'person', 'people')} of the unseen records also have records in training, so "
                "the audit cannot see what the model has learned of a person beyond their single records."
            )
        return data

    def _share_records(self) -> bool:
        """Two folders can both have a cat/1.jpg, so records with one id are compared by content."""
        places = {id_: at for at, id_ in reversed(list(enumerate(self.owners)))}
        shared = [at for at, id_ in enumerate(self.others) if id_ in places][:100]
        theirs = self.training.take([places[self.others[at]] for at in shared])
        return not set(theirs.digests()).isdisjoint(self.unseen.take(shared).digests())


class Case(ABC):
    """One request. Each model is scored once, and can then take part in any number of audits."""

    def __init__(self, recipe: Recipe, data: Data, forget: Any, erased: Any = (), seed: int = 0) -> None:
        self.recipe, self.data, self.forget, self.erased, self.seed = recipe, data, forget, erased, seed
        self._retained, self._forgotten = split(data.training, data.owners, forget, erased)

    def unlearn(self, model: nn.Module, method: str, options: Mapping[str, Any]) -> Result:
        common = {"ids": self.data.ids, "erased": self.erased, "recipe": self.recipe, "seed": self.seed}
        return unlearn(model, self.data.training.dataset, self.forget, method=method, **common, **options)

    def size_mismatch(self) -> str:
        """How the forgotten and the unseen people differ, if it is too much for the audit to clear a model."""
        return ""

    @abstractmethod
    def score(self, model: nn.Module) -> Any:
        """All that the audit needs of it."""

    @abstractmethod
    def drop(self, controls: Sequence[Any], scored: Any) -> float:
        """How much worse it does on the unseen records than the worst control, as `max_accuracy_drop` counts."""

    @abstractmethod
    def references(self, count: int, **options: Any) -> References | None: ...

    @abstractmethod
    def audit(self, models: Mapping[str, Sequence[Any]], by_person: bool = True, **options: Any) -> AuditResult:
        """`models` are scores by role, as `audit` names them."""
