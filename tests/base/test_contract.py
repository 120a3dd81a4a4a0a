"""The base is enough for a family: the smallest classifier and regressor on it keep the whole contract."""

from dataclasses import asdict, dataclass
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin

from delible import InputError
from delible.base.estimator import SupervisedEstimator
from delible.base.model import Model
from delible.base.records import ArrayRecords
from tests.contract import Contract


@dataclass
class NoSettings:
    to_dict = asdict


class Totals:
    """The exact total weight of each target."""

    totals = None

    def amend(self, records, slots, sign):
        for slot in slots:
            target = records.targets[slot].item()
            if target == "refused":
                raise ValueError("This class is refused.")
            weight = 1 if records.weights is None else Fraction(records.weights[slot])
            self.totals[target] = self.totals.get(target, 0) + sign * weight

    def settle(self, records):
        if fresh := self.totals is None:
            self.totals = {}
            self.amend(records, records.members(), 1)
        return fresh

    def memos(self):
        targets = sorted(target for target, total in self.totals.items() if total)
        return {"targets": np.array(targets), "totals": np.array([str(self.totals[target]) for target in targets])}

    def restore(self, memos):
        self.totals = dict(zip(memos["targets"].tolist(), map(Fraction, memos["totals"]), strict=True))

    result = memos


class Counting(Model):
    settings_type, memo_version = NoSettings, 1

    def new_records(self, batch):
        return ArrayRecords(batch, self.threads)

    def new_state(self):
        return Totals()


class Mode(SupervisedEstimator):
    def _new_model(self, batch):
        return Counting(NoSettings(), batch)

    def predict(self, X):
        return self._apply(X, lambda X, state: np.full(len(X), max(sorted(state.totals), key=state.totals.get)))


class Classifier(ClassifierMixin, Mode):
    pass


class Regressor(RegressorMixin, Mode):
    pass


class TestClassifier(Contract):
    make, most_refits = Classifier, 0


class TestRegressor(Contract):
    make, most_refits, stride = Regressor, 0, 10


X = np.arange(8.0).reshape(4, 2)


def test_records_that_the_algorithm_refuses_are_taken_back():
    model = Classifier().fit(X, ["a", "b", "b", "something"])
    before = model.fingerprint()
    with pytest.raises(ValueError, match="refused"):
        model.add(X[:1] + 0.5, ["refused"], ids=["secret"])
    assert model.fingerprint() == before
    assert b"secret" not in model._model.records.directory.text.tobytes()
    assert not model._model.records.values[4].any()


def test_an_erasure_zeroes_the_id_row_target_and_weight():
    model = Classifier().fit(X + 1, list("abcd"), [2, 3, 4, 5], ids=["ann", "bob", "cy", "di"])
    model.forget("bob")
    records = model._model.records
    assert (records.values[1].tolist(), records.targets[1], records.weights[1]) == ([0, 0], "", 0)
    assert records.directory.text.tobytes().startswith(b"ann\0\0\0cydi")


def test_the_fingerprint_covers_targets_and_weights_and_ignores_their_types():
    def fingerprint(y, weights=None, X=X):
        return Classifier().fit(X, y, weights).fingerprint()

    plain = fingerprint([0, 1, 0, 1])
    assert plain == fingerprint(np.uint8([0, 1, 0, 1]), [1, 1, 1, 1], sparse.csr_array(X.astype(np.float32)))
    assert plain == fingerprint(pd.Series([0, 1, 0, 1], dtype="category"), 1, np.where(X == 0, -0.0, X))
    others = fingerprint([1, 0, 0, 1]), fingerprint([0, 1, 0, 1], [0.5, 1, 1.5, 1]), fingerprint(list("0101"))
    assert len({plain, *others}) == 4


def test_added_classes_are_of_the_kind_that_is_kept():
    model = Classifier().fit(X[:2], [0, 1]).add(X[2:], [1.0, 2.0], ids=[2, 3])
    assert model.fingerprint() == Classifier().fit(X, [0, 1, 1, 2]).fingerprint()
    with pytest.raises(InputError, match="are integers, but these are text"):
        model.add(X[:1], ["1"], ids=[4])


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Classifier, (X, [0.5, 1, 2, 3]), "Unknown label type"),
        (Classifier, (X, ["a", None, "b", "c"]), "no blanks"),
        (Classifier, (X, [0, 1, np.nan, 1]), "NaN"),
        (Regressor, (X, [0, 1, np.inf, 1]), "infinity"),
        (Regressor, (X, [0, 1, 2]), "4 rows, 3 targets"),
        (Regressor, (X, None), "requires y"),
        (Regressor, (X, X[:, 0], [1, 1, -1, 1]), "none negative"),
        (Regressor, (X, X[:, 0], [1, 1, np.nan, 1]), "NaN"),
        (Regressor, (X, X[:, 0], [1, 1]), "one weight for each row"),
        (Regressor, (X, X[:, 0], 0), "is zero"),
        (Regressor, (sparse.coo_array((10**6, 10**6)), None), "limit of 100,000,000"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model().fit(*arguments)
