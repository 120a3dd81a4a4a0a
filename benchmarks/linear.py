"""The linear models beside scikit-learn's, on one thread: quality, a fit, and 1,000 single erasures.

Categories are one-hot columns. Ridge takes raw values. Logistic regression has `scale=True`, and scikit-learn's is
given standardised columns, off the clock, without which its default solver does not converge.
"""

import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import delible
from benchmarks import labelled
from benchmarks.common import DELETIONS, Targets, figure, machine, print_table, seconds
from benchmarks.labelled import Labelled

LARGE = 10_000
# scikit-learn's Newton solver needs a Hessian of (classes × columns)², and far longer than its default past this.
NEWTON_LIMIT = 1000
HEADER = ["Set", "Score: ours; theirs", "Worst difference", "Fit, s: ours; theirs", "Erasure, ms"]
HEADER += ["Cheaper than a refit: theirs; ours"]


class Result(NamedTuple):
    name: str
    rows: int
    columns: int
    classes: int
    scores: tuple[float, float]  # ours, then scikit-learn's
    error: float | None  # the worst difference from scikit-learn's exact or converged answer
    fit: float
    their_fit: float
    erasure: float
    erasures: int

    def cells(self) -> list[str]:
        return [
            f"{self.name}, {self.rows:,} × {self.columns}",
            "{:.4f}; {:.4f}".format(*self.scores),
            "" if self.error is None else f"{self.error:.1e}",
            f"{figure(self.fit)}; {figure(self.their_fit)}",
            figure(self.erasure * 1e3) + ("" if self.erasures == DELETIONS else f" (of {self.erasures})"),
            f"{figure(self.their_fit / self.erasure)}×; {figure(self.fit / self.erasure)}×",
        ]


def fit_time(model, rows: np.ndarray, target: np.ndarray) -> float:
    """The best of up to five fits, within about three seconds."""
    times = [seconds(model.fit, rows, target)]
    while len(times) < 5 and sum(times) < 3:
        times.append(seconds(model.fit, rows, target))
    return min(times)


def erasure_time(model, rows: int, limit: float) -> tuple[float, int]:
    """The mean time of single erasures, with all that they rebuild, and how many there was time for."""
    start, done = time.perf_counter(), 0
    for victim in np.random.default_rng(0).choice(rows, DELETIONS, replace=False).tolist():
        model.forget(victim)
        done += 1
        if time.perf_counter() - start > limit:
            break
    return (time.perf_counter() - start) / done, done


def measure(ours, peers: list, train: Labelled, test: Labelled, seen, exact, limit: float) -> Result:
    """`seen` prepares rows for the peers, and `exact` is the peer to agree with, if any."""
    fit, rows, tested = fit_time(ours, train.rows, train.target), seen(train.rows), seen(test.rows)
    their_fit, peer = min(((fit_time(peer, rows, train.target), peer) for peer in peers), key=lambda pair: pair[0])
    scores, error = (ours.score(test.rows, test.target), peer.score(tested, test.target)), None
    if exact is not None:
        output = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(ours, name))
        error = abs(getattr(ours, output)(test.rows) - getattr(exact.fit(rows, train.target), output)(tested)).max()
    classes = len(getattr(ours, "classes_", ()))
    erasures = erasure_time(ours, len(rows), limit)
    if not ours.verify():
        raise AssertionError(f"{train.name}: the model is not a fresh fit")
    return Result(train.name, *rows.shape, classes, scores, error, fit, their_fit, *erasures)


def ridge(train: Labelled, test: Labelled, limit: float) -> Result:
    name = "Ridge" if train.regression else "RidgeClassifier"
    peer = getattr(linear_model, name)()
    return measure(getattr(delible, name)(n_jobs=1), [peer], train, test, np.asarray, clone(peer), limit)


def logistic(train: Labelled, test: Labelled, limit: float) -> Result:
    peers, exact = [linear_model.LogisticRegression()], None
    if train.rows.shape[1] * len(np.unique(train.target)) <= NEWTON_LIMIT:
        peers.append(linear_model.LogisticRegression(solver="newton-cholesky"))
        exact = OneVsRestClassifier(clone(peers[1]).set_params(tol=1e-10))
    seen = StandardScaler().fit(train.rows).transform
    return measure(delible.LogisticRegression(scale=True, n_jobs=1), peers, train, test, seen, exact, limit)


def growth(targets: Targets) -> None:
    frame, target = labelled.generated(1_000_000)
    rows, sizes, times = np.ascontiguousarray(frame), [10_000, 100_000, 1_000_000], []
    for size in sizes:
        model = delible.LogisticRegression(scale=True, n_jobs=1).fit(rows[:size], target[:size])
        times.append(erasure_time(model, size, np.inf)[0] * 1e3)
    print_table(
        "Logistic regression as rows grow", ["Rows", "Erasure, ms"], zip(sizes, map(figure, times), strict=True)
    )
    targets.at_most("logistic: an erasure at 100 times the rows, over its first cost", times[-1] / times[0], 3)


def small(targets: Targets) -> None:
    """Where the calls around the kernels weigh most: 13 amounts of money and 10 small codes, as in a credit table."""
    random, count = np.random.default_rng(0), 30_000
    rows = np.column_stack([random.lognormal(8, 1.5, (count, 13)).round(), random.integers(-2, 8, (count, 10))])
    risk = StandardScaler().fit_transform(rows) @ random.normal(scale=0.2, size=23) + random.logistic(size=count)
    parts = Labelled("credit", rows, (risk > 1.3) * 1, False).split(0)
    for family, run, least in (("ridge", ridge, 150), ("logistic", logistic, 250)):
        print_table(f"A small table, {family}", HEADER, [(result := run(*parts, np.inf)).cells()])
        targets.at_least(
            f"{family}: a small erasure, cheaper than their refit", result.their_fit / result.erasure, least
        )


def judge(family: str, results: list[Result], targets: Targets) -> None:
    print_table(family, HEADER, (result.cells() for result in results))
    loss = max(100 * (result.scores[1] - result.scores[0]) for result in results)
    targets.at_most(f"{family}: most points lost", loss, 0.5 if family == "logistic" else 1e-6)
    if errors := [result.error for result in results if result.error is not None]:
        targets.at_most(f"{family}: worst difference", max(errors), 0.002 if family == "logistic" else 1e-8)
    if large := [result for result in results if result.rows >= LARGE]:
        targets.at_most(f"{family}: fit, over theirs", gmean([one.fit / one.their_fit for one in large]), 2)
    if gains := [one.their_fit / one.erasure for one in large if family == "ridge" or one.classes == 2]:
        targets.at_least(
            f"{family}: erasure, cheaper than their refit", gmean(gains), 200 if family == "ridge" else 300
        )


def warm_up() -> None:
    """Load the compiled kernels, which a process does once."""
    frame, target = labelled.generated(3000)
    for model in (delible.RidgeClassifier(), delible.LogisticRegression()):
        erasure_time(model.fit(frame.to_numpy(), target), len(target), 1)


def main() -> int:
    options = labelled.parser(__doc__)
    options.add_argument("--models", nargs="+", choices=["ridge", "logistic"], default=["ridge", "logistic"])
    options.add_argument("--limit", type=float, default=30, help="the most seconds of erasures for one set")
    arguments, targets = options.parse_args(), Targets()
    print(machine("delible", "scikit-learn", "numpy", "numba"))
    warm_up()
    small(targets)
    names = labelled.available(arguments.data, arguments.sets)
    for family in arguments.models:
        run, usable = {"ridge": ridge, "logistic": logistic}[family], []
        for name in names:
            if family == "ridge" or not labelled.SETS[name][0]:
                usable.append(run(*labelled.load(arguments.data, name, one_hot=True).split(0), arguments.limit))
        if usable:
            judge(family, usable, targets)
    if "logistic" in arguments.models and "million" in names:
        growth(targets)
    return targets.report()


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        sys.exit(main())
