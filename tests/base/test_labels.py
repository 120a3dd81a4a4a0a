import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight

from delible import InputError
from delible.base.labels import Classes, checked_class_weight, warn_of_absent_classes


def counted(labels, weights=None):
    classes = Classes()
    classes.amend(np.array(labels), weights, 1)
    return classes


def test_a_class_that_goes_leaves_no_trace_of_its_name_or_weight():
    classes = counted(["b", "a very long name", "a", "b"], np.array([0.1, 1e9, 0.2, 0.3]))
    assert classes.amend(np.array(["a very long name"]), np.array([1e9]), -1)
    fresh = counted(["b", "a", "b"], np.array([0.3, 0.2, 0.1]))
    assert classes.labels.tobytes() == fresh.labels.tobytes()
    assert classes.weights("balanced").tolist() == fresh.weights("balanced").tolist()
    assert not classes.amend(np.array(["b"]), np.array([0.1]), -1)


def test_a_new_class_takes_its_place_in_order():
    classes = counted([7, 3, 7])
    assert not classes.amend(np.array([3]), None, 1)
    assert classes.amend(np.array([5, 7]), None, 1)
    assert (classes.labels.tolist(), classes.counts.tolist()) == ([3, 5, 7], [2, 1, 3])
    assert classes.codes(np.array([7, 5])).tolist() == [2, 1]


@pytest.mark.parametrize("class_weight", [None, "balanced", {np.int64(2): 3, 0: 0.5}])
def test_weights_are_scikit_learns(class_weight):
    labels = np.array([0, 1, 1, 2, 2, 2, 2])
    expected = compute_class_weight(class_weight, classes=np.arange(3), y=labels)
    assert counted(labels).weights(checked_class_weight(class_weight)).tolist() == expected.tolist()


@pytest.mark.parametrize("class_weight", ["even", [1, 2], {0: -1}, {0: np.nan}, {0: "1"}, {(0, 1): 1}])
def test_other_class_weights_are_refused(class_weight):
    with pytest.raises(InputError, match="class_weight"):
        checked_class_weight(class_weight)


def test_a_weight_for_no_class_gets_a_warning():
    with pytest.warns(UserWarning, match="names '1', which no row has"):
        warn_of_absent_classes(checked_class_weight({"1": 2, 0: 1}), np.array([0, 1]))
