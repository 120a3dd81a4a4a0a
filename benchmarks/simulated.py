"""Logits with no leak in them, or with one person's, for measuring the audit's false alarms and its power."""

import numpy as np

# name: (forgotten, unseen, records a person, whether the logits are rounded into heavy ties)
SCENARIOS = {
    "even": (300, 300, 1, False),
    "9,000 against 100": (9000, 100, 1, False),
    "100 against 9,000": (100, 9000, 1, False),
    "heavy ties": (300, 300, 1, True),
    "25 people of 20 records a side": (500, 500, 20, False),
    "people of 1 to hundreds of records on both sides": (1000, 1000, None, False),
    "10 people of 1 record against 100 of 3": (10, 300, (1, 3), False),
    "10 people of 1 record against 50 of 20": (10, 1000, (1, 20), False),
    "40 people of 20 records against 800 of 1": (800, 800, (20, 1), False),
    "1 person of 600 records against 600 of 1": (600, 600, (600, 1), False),
}


def _people(count: int, each: int | None, random: np.random.Generator) -> np.ndarray:
    """Whose each record is. Without `each`, sizes are log-normal, with a median of 5 and one in 40 above 90."""
    if each:
        return np.arange(count) // each
    return np.searchsorted(np.ceil(random.lognormal(1.5, 1.5, count)).cumsum(), np.arange(count), side="right")


def no_leak(
    seed: int, forgotten: int, unseen: int, each: int | tuple[int, int] | None = 1, tied: bool = False, classes: int = 5
) -> dict:
    """Arguments for `audit`. A person's records share how easy they are. `each` may be a pair, one for each side."""
    random, count = np.random.default_rng(seed), forgotten + unseen
    labels, sizes = random.integers(classes, size=count), each if isinstance(each, tuple) else (each, each)
    first, second = _people(forgotten, sizes[0], random), _people(unseen, sizes[1], random)
    people = np.concatenate([first, first[-1] + 1 + second])
    logits = random.normal(size=(count, classes))
    logits[np.arange(count), labels] += 2 + random.normal(size=count)[people]
    rows = {"forgotten": np.arange(forgotten), "unseen": np.arange(forgotten, count)}
    return {"candidate": (logits / 3).round() if tied else logits, "labels": labels, "groups": people, **rows}


def memorised(seed: int, forgotten: int, unseen: int, left: int = 0, each: int = 20, wrong: float = 0.2) -> dict:
    """Arguments for `audit`, from models that learn their records' labels, a share of which are wrong.

    The counts are of people. The candidate has trained on the first `left` of them.
    """
    random, count = np.random.default_rng(seed), (forgotten + unseen) * each
    rows, classes = np.arange(count), random.integers(10, size=count)
    labels = (classes + (random.random(count) < wrong) * random.integers(1, 10, count)) % 10
    usual = 2 * random.normal(size=(count, 10))
    usual[rows, classes] += 7 + 2 * random.normal(size=count) + random.normal(size=count)[rows // each]

    def trained_on(people: int) -> np.ndarray:
        logits, own = usual + random.normal(size=usual.shape), rows[: people * each]
        learnt = np.where(np.eye(10)[labels[own]], -np.inf, logits[own]).max(axis=1) + 5 + random.normal(size=len(own))
        logits[own, labels[own]] = np.maximum(logits[own, labels[own]], learnt)
        return logits

    models = {"candidate": trained_on(left), "original": trained_on(forgotten), "retrained": [trained_on(0)]}
    sets = {"forgotten": rows[: forgotten * each], "unseen": rows[forgotten * each :]}
    return models | sets | {"labels": labels, "groups": rows // each}
