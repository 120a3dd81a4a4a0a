"""The parts of an audit that describe and do not decide."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from delible.audit.attacks import definition, logistic_accuracy
from delible.audit.findings import Findings
from delible.audit.forgetting import LEAST_MODELS, forgetting_quality
from delible.audit.inputs import Inputs, Sets
from delible.audit.signals import Signals, signals

_AT_RISK, _BINS = 20, 40


def signals_by_set(logits: np.ndarray, sets: Sets) -> dict[str, Signals]:
    return {name: signals(logits[rows].astype(np.float64), sets.labels[rows]) for name, rows in sets.named().items()}


def distributions(by_set: dict[str, Signals]) -> dict[str, Any]:
    """Of entropy and loss: each set's mean, deviation and histogram."""
    described = {}
    for signal in ("entropy", "loss"):
        values = {name: getattr(one, signal) for name, one in by_set.items()}
        low, high = min(one.min() for one in values.values()), max(one.max() for one in values.values())
        edges = np.linspace(low, max(high, low + 1e-6 * max(1, abs(low))), _BINS + 1)
        sets = {
            name: {
                "mean": float(one.mean()),
                "deviation": float(one.std()),
                "counts": np.histogram(one, edges)[0].tolist(),
            }
            for name, one in values.items()
        }
        described[signal] = {"edges": edges.tolist(), "sets": sets}
    return described


def published_attacks(by_set: dict[str, Signals], seed: int) -> dict[str, float | None]:
    forgotten, unseen, retained = by_set["forgotten"], by_set["unseen"], by_set.get("retained")
    return {
        "entropy_forgotten_vs_unseen": logistic_accuracy(forgotten.entropy, unseen.entropy, seed),
        "loss_forgotten_vs_unseen": logistic_accuracy(forgotten.loss, unseen.loss, seed),
        "entropy_retained_vs_forgotten": None
        if retained is None
        else logistic_accuracy(retained.entropy, forgotten.entropy, seed),
    }


def attacks(findings: Findings) -> dict[str, Any]:
    return {
        name: roc.figures(findings.people) | {"definition": definition(name), "roc": roc.thinned()}
        for name, roc in findings.curves("candidate").items()
    }


def at_risk(findings: Findings, labels: np.ndarray) -> list[dict[str, Any]]:
    """The forgotten records that the strongest attack scores highest, if above any unseen one.

    The margin decides among equal scores. `tied` counts the other forgotten records that are equal in both.
    """
    finding, member = findings.tests["candidate"], findings.member
    own = findings.scores["candidate"][finding.model]
    scores, margins = (finding.direction * own[name] for name in (finding.attack, "margin"))
    shares = np.searchsorted(np.sort(scores[~member]), scores[member]) / (~member).sum()
    rows, scores, margins = findings.rows[member], scores[member], margins[member]
    return [
        {
            "row": int(rows[at]),
            "label": int(labels[rows[at]]),
            "beyond_unseen": float(shares[at]),
            "tied": int(((scores == scores[at]) & (margins == margins[at])).sum()) - 1,
        }
        for at in np.lexsort((rows, -margins, -scores))[:_AT_RISK]
        if shares[at]
    ]


def people(findings: Findings, sets: Sets) -> list[dict[str, Any]]:
    """The most exposed first, and last any who could not be compared."""
    everyone, sizes = np.unique(sets.groups[sets.forgotten], return_counts=True)
    compared = np.isin(everyone, sets.groups[findings.rows])
    before, after = np.full((2, len(everyone)), np.nan)
    if standings := findings.standings:
        after[compared] = standings.after
        before[compared] = np.nan if standings.before is None else standings.before
    order = np.lexsort((-before, -after))
    columns = [sets.names[everyone[order]].astype(str), sizes[order]]
    columns += [np.where(np.isnan(one), None, one)[order] for one in (before, after)]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [{"id": id_, "rows": size, "before": was, "after": now} for id_, size, was, now in rows]


def digests(given: Inputs) -> dict[str, Any]:
    """SHA-256 of each model's array as it was given, as little-endian float64 in row order."""
    return {"of": "arrays"} | {
        role: [hashlib.sha256(np.ascontiguousarray(one, "<f8").data).hexdigest() for one in arrays]
        for role, arrays in given.as_given.items()
    }


def forgetting_score(
    candidates: Sequence[np.ndarray], retrained: Sequence[np.ndarray], sets: Sets
) -> dict[str, Any] | None:
    """It means little alone, so it comes only with that of half of the retrained models against the other half."""
    count, half = min(len(candidates), len(retrained)), len(retrained) // 2
    if min(count, half) < LEAST_MODELS:
        return None

    def score(own: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> float:
        rows = sets.forgotten
        margins = (
            [signals(one[rows].astype(np.float64), sets.labels[rows]).margin for one in side] for side in (own, others)
        )
        ours, theirs = sets.accuracies(own) or {}, sets.accuracies(others) or {}
        ratios = [ours[name] / theirs[name] for name in ("retained", "unseen") if theirs.get(name)]
        return forgetting_quality(*map(np.array, margins)) * float(np.prod(ratios))

    return {
        "score": score(candidates[:count], retrained[:count]),
        "models": count,
        "retrained_score": score(retrained[:half], retrained[half : 2 * half]),
        "retrained_models": half,
    }
