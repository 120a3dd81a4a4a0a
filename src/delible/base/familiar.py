"""Standing in for scikit-learn's estimators: taking their arguments, and making plain copies in their classes."""

from collections.abc import Collection
from typing import Any

import numpy as np

from delible.errors import InputError


def require(name: str, value: Any, allowed: Collection[Any], reason: str | None = None) -> None:
    """Refuse an argument that would change scikit-learn's result, for this `reason`, or that it refuses too."""
    if not any(np.ndim(value) == 0 and value == one for one in allowed):
        choices = " or ".join(map(repr, allowed))
        raise InputError(f"{name} must be {choices}, not {value!r}." + (f" {reason}" if reason else ""))


def blank_copy(copy: Any, source: Any, classes: np.ndarray | None = None) -> Any:
    """Fit a scikit-learn estimator on zeros with the source's columns and classes, to be given the source's numbers.

    That sets whatever the installed version keeps in private.
    """
    if classes is not None and len(classes) < 2:
        raise InputError("scikit-learn's classifiers need two classes, and fewer are left.")
    targets = np.zeros(3) if classes is None else classes.repeat(3)
    return with_names(copy.fit(np.zeros((len(targets), source.n_features_in_)), targets), source)


def with_names(copy: Any, source: Any) -> Any:
    if hasattr(source, "feature_names_in_"):
        copy.feature_names_in_ = source.feature_names_in_.copy()
    return copy
