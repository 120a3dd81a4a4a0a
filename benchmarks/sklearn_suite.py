"""scikit-learn's own tests, from the installed package, with its classes replaced by ours."""

import argparse
import functools
import importlib
import inspect
import re
import subprocess
import sys
from collections import Counter
from typing import NamedTuple

import pytest

import delible
from benchmarks import common
from benchmarks.sklearn_causes import cause_of


class Suite(NamedTuple):
    package: str
    file: str
    classes: tuple[str, ...]
    least: int  # cases that should pass
    without: str = "array_api"


SUITES = {
    "kmeans": Suite("cluster", "test_k_means", ("KMeans",), 110, "minibatch or plusplus"),
    "logistic": Suite("linear_model", "test_logistic", ("LogisticRegression",), 70),
    "ridge": Suite("linear_model", "test_ridge", ("Ridge", "RidgeClassifier"), 400),
    "forest": Suite("ensemble", "test_forest", ("RandomForestClassifier", "RandomForestRegressor"), 45),
}


class Outcomes:
    """A pytest plugin that counts the cases which name one of the classes and fit it, or fail before they can."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self.named, self.is_fitted = re.compile(rf"\b({'|'.join(classes)})\b"), False
        self.passed, self.failed = Counter(), Counter()

    def watched(self, fit):
        @functools.wraps(fit)
        def fit_and_note(*arguments, **options):
            self.is_fitted = True
            return fit(*arguments, **options)

        return fit_and_note

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        def names_one(item: pytest.Function) -> bool:
            body = inspect.getsource(item.function).partition("def ")[2]
            return bool(self.named.search(body + repr(getattr(item, "callspec", item).__dict__.get("params"))))

        items[:] = filter(names_one, items)

    def pytest_runtest_setup(self) -> None:
        self.is_fitted = False

    def pytest_runtest_makereport(self, item: pytest.Function, call: pytest.CallInfo) -> None:
        if call.when != "call" or (call.excinfo and call.excinfo.typename in ("Skipped", "XFailed")):
            return
        if call.excinfo and not item.get_closest_marker("xfail"):
            self.failed[item.originalname, cause_of(item.originalname, call.excinfo.value)] += 1
        elif self.is_fitted and not call.excinfo:
            self.passed[item.originalname] += 1


def run(name: str) -> int:
    suite = SUITES[name]
    outcomes = Outcomes(suite.classes)
    for one in suite.classes:
        ours = getattr(delible, one)
        ours.fit = outcomes.watched(ours.fit)
        setattr(importlib.import_module(f"sklearn.{suite.package}"), one, ours)
    tests = ["--pyargs", f"sklearn.{suite.package}.tests.{suite.file}", "-k", f"not ({suite.without})"]
    pytest.main([*tests, "-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"], [outcomes])

    failing, causes = {test for test, _ in outcomes.failed}, Counter()
    for (_, cause), count in outcomes.failed.items():
        causes[cause] += count
    common.print_table(
        f"{name}: tests that fail",
        ["Test", "Cause", "Cases"],
        [(*key, count) for key, count in sorted(outcomes.failed.items())],
    )
    common.print_table(f"{name}: by cause", ["Cause", "Cases"], causes.most_common())
    every = outcomes.passed.keys() | failing
    print(f"\nIn {len(every - failing)} of {len(every)} tests, every case passes.")
    targets, passed = common.Targets(), outcomes.passed.total()
    targets.at_least(f"{name}: cases that pass, of {passed + causes.total()}", passed, suite.least)
    targets.at_most(f"{name}: cases that fail for an unknown cause", causes["unknown"], 0)
    return targets.report()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, help="one alone; by default each is run in a process of its own")
    if name := parser.parse_args().suite:
        return run(name)
    print(common.machine("scikit-learn"), flush=True)
    return max(subprocess.call([sys.executable, "-m", "benchmarks.sklearn_suite", "--suite", one]) for one in SUITES)


if __name__ == "__main__":
    sys.exit(main())
