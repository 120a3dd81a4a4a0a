"""A forest's trees as scikit-learn's."""

import copy
from typing import Any

import numpy as np

from delible.base.records import ArrayRecords
from delible.errors import InputError
from delible.forest.grower import Grower
from delible.forest.layout import KINDS, MORE, SET_UNIT

_TRIED_ROWS, _MOST_MOVED = 5000, 0.01
_LEAF, _UNDEFINED = -1, -2  # scikit-learn's marks


def sklearn_trees(grower: Grower, records: ArrayRecords, template: Any) -> list[Any]:
    """`template` is a fitted tree with the same columns and classes."""
    slots = records.members()
    _check_float32(grower, records.values[slots[:: 1 + len(slots) // _TRIED_ROWS]])
    return [_tree(grower, tree, template) for tree in np.flatnonzero(grower.predictor().sizes).tolist()]


def _check_float32(grower: Grower, values: np.ndarray) -> None:
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    moved = (grower.predictor().predict(values) != grower.predictor().predict(rounded)).any(axis=1)
    if moved.mean() > _MOST_MOVED or np.isinf(rounded).any():
        raise InputError(
            "scikit-learn's trees round values to float32, which these columns do not survive: the copy would predict "
            'otherwise. Fit on X.astype("float32"), after taking any large offset from a column such as a timestamp.'
        )


def _tree(grower: Grower, tree: int, template: Any) -> Any:
    predictor, slots = grower.predictor(), grower.members(tree)
    ours = grower.trees.nodes[tree, : predictor.sizes[tree]]
    if ours["value"].min() < SET_UNIT:
        raise InputError(
            "scikit-learn's trees cannot split on categories. For a copy, fit with categorical_features=[], on numbers."
        )
    # A leaf of several classes is a run of nodes here, and one node there.
    outputs, kinds = np.divmod(-1 - ours["code"], KINDS)
    in_leaf = ours["code"] < 0
    is_first = np.append(True, ~(in_leaf & (kinds == MORE))[:-1])
    numbers, splits = is_first.cumsum() - 1, np.flatnonzero(~in_leaf)

    kind, arguments, state = template.tree_.__reduce__()
    nodes, values = np.zeros(is_first.sum(), state["nodes"].dtype), np.zeros((is_first.sum(), predictor.outputs))
    nodes["left_child"] = nodes["right_child"] = _LEAF
    nodes["feature"] = nodes["threshold"] = _UNDEFINED
    own = {
        "left_child": numbers[splits + 1],
        "right_child": numbers[splits + ours["skip"][splits]],
        "feature": ours["code"][splits] >> 1,
        "missing_go_to_left": ours["code"][splits] & 1,
        "threshold": _float32_below(ours["value"][splits]),
    }
    for name, column in own.items():
        nodes[name][numbers[splits]] = column
    values[numbers[in_leaf], outputs[in_leaf]] = ours["value"][in_leaf]

    leaves, (targets, weights) = numbers[predictor.leaves(tree, grower.table, slots)], grower.outcomes[slots].T
    nodes["n_node_samples"] = np.bincount(leaves, minlength=len(nodes))
    nodes["weighted_n_node_samples"] = masses = np.bincount(leaves, weights, len(nodes))
    if grower.rules.regression:
        nodes["impurity"] = np.bincount(
            leaves, weights / masses[leaves] * (targets - values[leaves, 0]) ** 2, len(nodes)
        )
    else:
        nodes["impurity"] = 1 - (values * values).sum(axis=1)
    depth = _fill_in_splits(nodes, values)

    result = copy.copy(template)
    result.tree_ = kind(*arguments)
    result.tree_.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values[:, None]})
    return result


def _float32_below(thresholds: np.ndarray) -> np.ndarray:
    """There a value goes left if it is at most the threshold, and here if it is less."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest < thresholds, nearest, np.nextafter(nearest, np.float32(-np.inf)))


def _fill_in_splits(nodes: np.ndarray, values: np.ndarray) -> int:
    """Give each split its children's rows, mean and impurity, and return the depth. Gini impurity is a variance too."""
    lefts, rights, masses, impurities = (
        nodes[name] for name in ("left_child", "right_child", "weighted_n_node_samples", "impurity")
    )
    levels, level = [], np.zeros(1, int)
    while len(level := level[lefts[level] != _LEAF]):
        levels.append(level)
        level = np.append(lefts[level], rights[level])
    for level in reversed(levels):
        left, right = lefts[level], rights[level]
        nodes["n_node_samples"][level] = nodes["n_node_samples"][left] + nodes["n_node_samples"][right]
        masses[level] = masses[left] + masses[right]
        share, steps = masses[right] / masses[level], values[right] - values[left]
        values[level] = values[left] + share[:, None] * steps
        within = (1 - share) * impurities[left] + share * impurities[right]
        impurities[level] = within + share * (1 - share) * (steps * steps).sum(axis=1)
    return len(levels)
