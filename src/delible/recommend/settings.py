"""All that decides a recommender besides its records."""

from dataclasses import dataclass
from typing import Any

from delible.checks import check_amount, check_count
from delible.errors import InputError

#: By method, the setting that it uses.
OPTIONS = {"neighbours": "n_neighbours", "ridge": "alpha"}
_MOST_NEIGHBOURS = 1_000


@dataclass(frozen=True)
class RecommenderSettings:
    method: str = "neighbours"
    n_neighbours: int = 25
    alpha: float = 100.0

    def __post_init__(self) -> None:
        if self.method not in list(OPTIONS):
            raise InputError(f"The method is {' or '.join(OPTIONS)}, not {self.method!r}.")
        check_count("n_neighbours", self.n_neighbours)
        check_amount("n_neighbours", self.n_neighbours, _MOST_NEIGHBOURS, zero=False)
        check_amount("alpha", self.alpha, 1e12, zero=False)

    def options(self) -> dict[str, Any]:
        """The method's own, in JSON's types."""
        name = OPTIONS[self.method]
        return {name: {"n_neighbours": int(self.n_neighbours), "alpha": float(self.alpha)}[name]}

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.method, **self.options()}
