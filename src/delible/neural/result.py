"""What `unlearn` and `obfuscate` return."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from torch import nn


@dataclass(frozen=True)
class Result:
    """A changed copy of a model, and how it came about.

    Attributes
    ----------
    model : torch.nn.Module
        In the mode of the one that was given.
    method : str
    guarantee : "exact" or "approximate"
        An approximate method promises nothing by itself. Audit its result.
    options : dict
        All of the method's, the defaults included.
    seconds : float
        The method's time, with its checks on the holdout.
    before, after : dict
        The metric on each set that there is: "retained" (a sample of at most 5,000), "forgotten" and "holdout"; for
        `obfuscate`, on "dataset". "forgotten" is None if your own metric has no value on those few records.
    history : list of dict
        The figures of each epoch or other step.
    metric : str
        "accuracy", from 0 to 1; "F1" for several labels; "R²" for a regression; or the name of your own.
    notices : list of str
        What `unlearn` also gave to the logger, such as why a repair gave way to a retrain.
    """

    model: nn.Module = field(repr=False)
    method: str
    guarantee: Literal["exact", "approximate"]
    options: dict[str, Any]
    seconds: float
    before: dict[str, Any]
    after: dict[str, Any]
    history: list[dict[str, Any]] = field(repr=False)
    metric: str = "accuracy"
    notices: list[str] = field(default_factory=list, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """All but the model and the notices, as JSON values."""
        return {one.name: getattr(self, one.name) for one in fields(self)[1:-1]}
