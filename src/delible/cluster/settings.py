"""Everything besides the records that decides a model."""

import math
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from delible.errors import InputError
from delible.exact.sums import LARGEST

# name: (type, least, greatest)
_RANGES: dict[str, tuple[type, float, float]] = {
    "n_clusters": (int, 1, 100_000),
    "seed": (int, 0, 2**64 - 1),
    "max_iter": (int, 1, 10**9),
    "n_init": (int, 1, 10_000),
    "n_local_trials": (int, 1, 1_000),
    "tol": (float, 0, LARGEST),
    "epsilon": (float, 1 / LARGEST, LARGEST),
    "gamma": (float, 0, 1),
    "n_leaves": (int, 1, 65_536),
    "height": (int, 1, 16),
}
_DERIVED = {"n_local_trials", "epsilon", "n_leaves"}


@dataclass(frozen=True)
class Settings:
    """None stands for a value that is derived. An algorithm ignores the others' settings."""

    algorithm: str = "kmeans"
    n_clusters: int = 8
    seed: int = 0
    max_iter: int = 300
    n_init: int = 1
    n_local_trials: int | None = None
    init: list[list[float]] | str | None = None  # centres, "random", or None for k-means++
    tol: float = 1e-4
    epsilon: float | None = None
    gamma: float = 0.2
    n_leaves: int | None = None
    height: int = 1
    weighted: bool = True

    @property
    def races(self) -> int:
        return 1 if self.init == "random" else self.n_local_trials or 2 + int(math.log(self.n_clusters))

    def checked(self, width: int) -> "Settings":
        """These settings in plain Python types, so that equal ones have equal fingerprints."""
        plain: dict[str, Any] = {name: _number(name, getattr(self, name)) for name in _RANGES}
        if not isinstance(self.weighted, bool | np.bool_):
            raise InputError(f"weighted must be True or False, not {self.weighted!r}.")
        return replace(self, **plain, weighted=bool(self.weighted), init=self._checked_init(width))

    def _checked_init(self, width: int) -> list[list[float]] | str | None:
        if self.init is None or (isinstance(self.init, str) and self.init == "random"):
            return self.init and "random"
        if callable(self.init):
            raise InputError("init must not be a function, since the centres that it made could not forget.")
        wanted = f"init must be 'k-means++', 'random' or finite centres of shape ({self.n_clusters}, {width})"
        try:
            centres = np.array(self.init, np.float64) + 0.0
        except (TypeError, ValueError):
            raise InputError(f"{wanted}.") from None
        if centres.ndim != 2 or not (abs(centres) <= LARGEST).all():
            raise InputError(f"{wanted}.")
        if centres.shape != (self.n_clusters, width):
            number = "clusters" if len(centres) != self.n_clusters else "features of the data"
            raise InputError(
                f"{wanted}. The shape of the initial centers {centres.shape} does not match the number of {number}."
            )
        return centres.tolist()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _number(name: str, value: Any) -> Any:
    kind, least, greatest = _RANGES[name]
    if value is None and name in _DERIVED:
        return None
    is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not is_number or not least <= kind(value) <= greatest:
        noun = "an integer" if kind is int else "a number"
        raise InputError(f"{name} must be {noun} from {least:,} to {greatest:,}, not {value!r}.")
    return kind(value) + 0
