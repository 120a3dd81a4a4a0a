"""The attacks. Each scores records, higher for a likelier member, and none is told which records are forgotten.

That is what lets a permutation test cover them all.
"""

import numpy as np

from delible.audit.inputs import References
from delible.audit.signals import Signals, rescaled, signals, spread_of
from delible.errors import InputError

_RESCALED = "The same, after the logits are brought to a standard spread."
DEFINITIONS = {
    "loss": "A threshold on cross-entropy: members have less.",
    "loss, rescaled": _RESCALED,
    "entropy": "A threshold on the prediction's entropy: members have less.",
    "entropy, rescaled": _RESCALED,
    "modified entropy": "A threshold on an entropy that also counts confident mistakes as high.",
    "modified entropy, rescaled": _RESCALED,
    "margin": "A threshold on the true class's logit less the logsumexp of the others.",
    "margin, rescaled": _RESCALED,
    "correctness": "A record is called a member if it is classified correctly.",
    "shadow": "A classifier that learned members from others on the reference models' outputs.",
    "LiRA": "The likelihood ratio of a record's margin under references with and without it, with pooled variance.",
    "RMIA": "The share of other records whose probability gained less, over references without them, than this one's.",
}
#: A probe's logits get only these. The references were not probed, and each attack costs the joint test some power.
_ON_PROBES = ("loss", "entropy", "correctness")
_RMIA_A = 0.3
_SHADOW_ROWS = 100_000
_LEAST_VARIANCE = 1e-6


class Attacker:
    """For one list of records, to which `references` are already cut."""

    def __init__(self, labels: np.ndarray, references: References | None, seed: int) -> None:
        self._labels, self._shadow, self._inside = labels, None, None
        if references is None:
            return
        self._inside = inside = references.trained_on
        if inside.all(axis=0).any():
            raise InputError("Each audited record must be left out of at least one reference model.")
        known = [signals(np.asarray(logits, np.float64), labels) for logits in references.logits]
        self._spread = float(np.mean(list(map(spread_of, references.logits))))
        self._margins = np.array([one.margin for one in known])
        outside = np.average(np.exp([-one.loss for one in known]), axis=0, weights=~inside)
        self._usual = (1 + _RMIA_A) / 2 * outside + (1 - _RMIA_A) / 2
        if inside.any():
            from sklearn.ensemble import HistGradientBoostingClassifier

            some = np.random.default_rng(seed).permutation(inside.size)[:_SHADOW_ROWS]
            self._shadow = HistGradientBoostingClassifier(
                max_iter=50, max_depth=4, early_stopping=False, random_state=seed
            )
            self._shadow.fit(np.concatenate(list(map(_features, known)))[some], inside.reshape(-1)[some])

    def scores(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        logits = logits.astype(np.float64)
        own, scores = signals(logits, self._labels), {}
        for suffix, one in (("", own), (", rescaled", signals(rescaled(logits), self._labels))):
            scores[f"loss{suffix}"], scores[f"entropy{suffix}"] = -one.loss, -one.entropy
            scores[f"modified entropy{suffix}"], scores[f"margin{suffix}"] = -one.modified_entropy, one.margin
        scores["correctness"] = own.correct.astype(np.float64)
        if self._inside is not None:
            # On another scale than the references', a model's every record would look strange, and none a member.
            scores |= self._calibrated(signals(rescaled(logits, self._spread), self._labels), self._inside)
        return {name: scores[name] for name in DEFINITIONS if name in scores}

    def _calibrated(self, own: Signals, inside: np.ndarray) -> dict[str, np.ndarray]:
        gains = -own.loss - np.log(self._usual)
        scores = {"LiRA": _lira(own.margin, self._margins, inside)}
        scores["RMIA"] = np.searchsorted(np.sort(gains), gains) / len(gains)
        return scores | ({} if self._shadow is None else {"shadow": self._shadow.decision_function(_features(own))})


def probe_scores(probe: str, logits: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    scores = Attacker(labels, None, 0).scores(logits)
    return {f"{probe}: {name}": scores[name] for name in _ON_PROBES}


def definition(attack: str) -> str:
    probe, _, name = attack.rpartition(": ")
    return f"The {name} attack, on the outputs of the probe '{probe}'." if probe else DEFINITIONS[name]


def _features(one: Signals) -> np.ndarray:
    return np.column_stack([one.margin, one.entropy, one.modified_entropy])


def _lira(margin: np.ndarray, margins: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Carlini et al. 2022. Unless every record is in some reference, only the ones without it are used."""

    def deviation_and_variance(mask: np.ndarray) -> tuple[np.ndarray, float]:
        mean = np.average(margins, axis=0, weights=mask)
        variance = (((margins - mean) * mask) ** 2).sum() / max(1, mask.sum() - len(mean))
        return margin - mean, max(variance, _LEAST_VARIANCE)

    out, out_variance = deviation_and_variance(~inside)
    if not inside.any(axis=0).all():
        return out / np.sqrt(out_variance)
    within, within_variance = deviation_and_variance(inside)
    return (out**2 / out_variance - within**2 / within_variance) / 2


def logistic_accuracy(members: np.ndarray, others: np.ndarray, seed: int) -> float | None:
    """The starter kit's attack as published: one unscaled feature, balanced sets, 10 stratified shuffle splits."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedShuffleSplit

    if (count := min(len(members), len(others))) < 10:
        return None
    random = np.random.default_rng(seed)
    feature = np.concatenate([random.choice(side, count, replace=False) for side in (members, others)])
    feature, member = feature[:, None], np.arange(2 * count) < count
    right = [
        LogisticRegression().fit(feature[train], member[train]).predict(feature[test]) == member[test]
        for train, test in StratifiedShuffleSplit(10, random_state=seed).split(feature, member)
    ]
    return float(np.mean(right))
