"""The three k-means estimators keep the contract of every exact estimator."""

from delible import DivideKMeans, KMeans, QuantizedKMeans
from tests.contract import Contract


class TestKMeans(Contract):
    most_refits = 5

    def make(self):
        return KMeans(3)


class TestQuantizedKMeans(Contract):
    most_refits, stride = 5, 5

    def make(self):
        return QuantizedKMeans(3)


class TestDivideKMeans(Contract):
    most_refits, stride = 20, 5

    def make(self):
        return DivideKMeans(3)
