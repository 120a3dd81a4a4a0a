"""scikit-learn's own k-means tests, from the installed package, with its `KMeans` replaced by ours."""

import argparse
import sys
from collections import Counter

import pytest
import sklearn.cluster

import delible
from benchmarks import common

SUITE = ["--pyargs", "sklearn.cluster.tests.test_k_means", "-k", "not minibatch and not plusplus"]


class Outcomes:
    """A pytest plugin that counts tests."""

    def __init__(self) -> None:
        self.passed, self.failed = 0, Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.when == "call" and report.passed
        if report.failed:
            self.failed[report.head_line.partition("[")[0]] += 1


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(common.machine("scikit-learn"))
    sklearn.cluster.KMeans, outcomes = delible.KMeans, Outcomes()
    pytest.main([*SUITE, "-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"], [outcomes])
    common.print_table("Tests that fail", ["Test", "Cases"], sorted(outcomes.failed.items()))
    targets = common.Targets()
    targets.at_least(f"tests that pass, of {outcomes.passed + outcomes.failed.total()}", outcomes.passed, 120)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
