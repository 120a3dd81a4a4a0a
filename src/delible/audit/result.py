"""What an audit returns."""

import copy
from dataclasses import dataclass, field, fields
from typing import Any, Literal

FORMAT = 1
Verdict = Literal["leak_found", "model_damaged", "inconclusive", "no_leak_found"]


@dataclass(frozen=True)
class AuditResult:
    """The verdict of an audit, and the figures behind it. The manual's page on the audit describes each part.

    Attributes
    ----------
    verdict : "leak_found", "model_damaged", "inconclusive" or "no_leak_found"
        The first that applies.
    reason : str
        The verdict in a sentence or two.
    candidate : dict
        Its test: `p_value`, `flagged`, the strongest `attack`, and that attack's `auc`.
    largest_missed_leak : float or None
        With "no_leak_found": how far from a true retrain's any attack's AUC could still be.
    people : list of dict
        Each forgotten person, the most exposed first: `id`, `rows`, and their standing `before` and `after`.
    """

    verdict: Verdict
    reason: str
    comparison: Literal["records", "models"] | None
    candidate: dict[str, Any]
    largest_missed_leak: float | None
    controls: dict[str, Any] = field(repr=False)
    accuracy: dict[str, Any] = field(repr=False)
    attacks: dict[str, Any] = field(repr=False)
    published_attacks: dict[str, float | None] = field(repr=False)
    forgetting_score: dict[str, Any] | None = field(repr=False)
    at_risk: list[dict[str, Any]] = field(repr=False)
    signals: dict[str, Any] = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    people: list[dict[str, Any]] = field(default_factory=list, repr=False)
    standing_limit: float | None = field(default=None, repr=False)
    request: str | None = field(default=None, repr=False)
    digests: dict[str, Any] = field(default_factory=dict, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as strict JSON values."""
        values = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "people"}
        people = [dict(one) for one in self.people]  # there can be a million, and a deep copy is slow
        return {"delible": "audit", "format": FORMAT, **copy.deepcopy(values), "people": people}
