import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from delible import LogisticRegression, Ridge, RidgeClassifier
from tests.contract import Contract


class TestRidge(Contract):
    most_refits, stride = 5, 19

    def make(self):
        return Ridge(scale=True)


class TestRidgeClassifier(Contract):
    most_refits, stride = 5, 23

    def make(self):
        return RidgeClassifier(class_weight="balanced")


class TestLogisticRegression(Contract):
    most_refits, stride = 5, 19

    def make(self):
        return LogisticRegression(class_weight="balanced", scale=True)


@parametrize_with_checks([Ridge(), RidgeClassifier(), LogisticRegression()])
@pytest.mark.filterwarnings("ignore:class_weight names")
def test_scikit_learns_checks(estimator, check):
    check(estimator)
