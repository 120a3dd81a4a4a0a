"""The three k-means estimators keep the contract of every exact estimator."""

from delible import DivideKMeans, KMeans, QuantizedKMeans
from tests.contract import Contract


class TestKMeans(Contract):
    takes_weights, most_refits = False, 5

    def make(self):
        return KMeans(3)


class TestQuantizedKMeans(Contract):
    takes_weights, most_refits, stride = False, 5, 5

    def make(self):
        return QuantizedKMeans(3)


class TestDivideKMeans(Contract):
    takes_weights, most_refits, stride = False, 20, 5

    def make(self):
        return DivideKMeans(3)
