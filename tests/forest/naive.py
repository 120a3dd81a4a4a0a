"""The forest's definition as slow, obvious code. It shares nothing with the package."""

import hashlib
import math
import struct
from itertools import pairwise
from typing import NamedTuple

MASK = 2**64 - 1


class Row(NamedTuple):
    values: list
    target: float  # or the class's number
    weight: float


def mix(word):
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & MASK
    word = (word ^ word >> 27) * 0x94D049BB133111EB & MASK
    return word ^ word >> 31


def branch(word, number):
    return mix(word + (number + 1) * 0x9E3779B97F4A7C15 & MASK)


def id_hash(id_):
    text = id_.encode()
    state = branch(0, len(text))
    for at in range(0, len(text), 8):
        state = mix(state ^ int.from_bytes(text[at : at + 8], "little"))
    return state


def tree_key(seed, tree):
    return int.from_bytes(hashlib.sha256(f"{seed}/tree/{tree}".encode()).digest()[:8], "little")


def is_member(id_, key, share):
    return ((mix(id_hash(id_) ^ key) >> 11) + 1) / 2**53 <= share


def place_of(value):
    """A float's signed place among all floats."""
    size = struct.unpack("<q", struct.pack("<d", abs(value)))[0]
    return -size if value < 0 else size


def float_at(place):
    return math.copysign(struct.unpack("<d", struct.pack("<q", abs(place)))[0], place)


class Grid:
    def __init__(self, word, low, high):
        self.zone = None
        if word >> 20 & 3 == 0:
            self.zone = max((place_of(max(-low, high)) >> 52) - (4 << (word >> 22 & 3)), 0) << 40
        stretch, self.offset = 1 + (word & 2**20 - 1) / 2**20, ((word >> 24 & 15) + 0.5) / 16
        extent = max((self.position(high) - self.position(low)) * stretch * (16 / 15), 2**-300)
        self.factor = math.ldexp(stretch, 4 - math.frexp(extent)[1])
        self.first = math.floor(self.position(low) * self.factor + self.offset)

    def position(self, value):
        if self.zone is None:
            return value
        rank = place_of(value) >> 12
        return 0 if abs(rank) <= self.zone else rank - math.copysign(self.zone, rank)

    def cell(self, value):
        return min(math.floor(self.position(value) * self.factor + self.offset) - self.first, 15)

    def threshold(self, cell, below, above):
        """The least value in this cell or a later one, by bisection."""
        low, high = place_of(below), place_of(above)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.cell(float_at(middle)) >= cell else (middle, high)
        return float_at(high)


class Cells(NamedTuple):
    """In a threshold's place: the hash of a split on categories, and the cells that go right."""

    salt: int
    right: frozenset


def category_cell(value, salt):
    return 32 if math.isnan(value) else branch(struct.unpack("<Q", struct.pack("<d", value + 0.0))[0], salt) >> 59


def category_splits(rows, feature, salt, scales):
    """Yield (cells, whether blanks go left) for each cut of the occupied cells, in the order of their means."""
    groups = {}
    for row in rows:
        groups.setdefault(category_cell(row.values[feature], salt), []).append(row)
    present = [output for output, total in enumerate(scales.sums(rows)) if total]
    output, one_row = present[salt % len(present)], max(scales.weight([row]) for row in rows)
    prior = scales.sums(rows)[output] / scales.weight(rows) * one_row
    means = {cell: (scales.sums(own)[output] + prior) / (scales.weight(own) + one_row) for cell, own in groups.items()}
    order = sorted(sorted(groups), key=means.get)
    for cut in range(1, len(order)):
        left_is_heavier = 2 * sum(scales.weight(groups[cell]) for cell in order[:cut]) > scales.weight(rows)
        right = frozenset(order[cut:]) if left_is_heavier else frozenset(range(33)) - set(order[:cut])
        yield Cells(salt, right - {32}), 32 not in right


def candidates(rows, key):
    """Yield each feature that is not constant, in the node's shuffled order, with its hash and its grid."""
    features = list(range(len(rows[0].values)))
    for turn in range(len(features)):
        word = branch(key, 2 + turn)
        other = turn + ((word >> 32) * (len(features) - turn) >> 32)
        features[turn], features[other] = features[other], features[turn]
        values = [value for row in rows if not math.isnan(value := row.values[features[turn]])]
        if values and (len(values) < len(rows) or min(values) < max(values)):
            yield features[turn], word, Grid(word, min(values), max(values))


def splits(rows, feature, grid):
    """Yield (threshold, whether blanks go left) for each way to part the rows. None says that there is no blank."""
    values = [value for row in rows if not math.isnan(value := row.values[feature])]
    cells = sorted({grid.cell(value) for value in values})
    lines = [grid.threshold((a + 1 + b) // 2, min(values), max(values)) for a, b in pairwise(cells)]
    if len(values) == len(rows):
        yield from ((line, None) for line in lines)
    else:
        yield from ((line, False) for line in [*lines, math.inf])
        yield from ((line, True) for line in lines)


def part(rows, feature, threshold, blanks_left):
    def goes_left(row):
        if math.isnan(value := row.values[feature]):
            return blanks_left
        if isinstance(threshold, Cells):
            return category_cell(value, threshold.salt) not in threshold.right
        return value < threshold

    return [row for row in rows if goes_left(row)], [row for row in rows if not goes_left(row)]


class Scales:
    """A node's rows as whole numbers."""

    def __init__(self, rows, classes):
        self.low, self.high = min(row.target for row in rows), max(row.target for row in rows)
        self.shift, self.classes = 20 - max(math.frexp(max(row.weight for row in rows))[1], -958), classes

    def weight(self, rows):
        return sum(max(math.ceil(math.ldexp(row.weight, self.shift)), 1) for row in rows)

    def target(self, row):
        return (row.target - self.low) / (self.high - self.low) * self.weight([row]) * 64

    def sums(self, rows):
        if self.classes:
            return [self.weight([row for row in rows if row.target == label]) for label in range(self.classes)]
        return [sum(round(self.target(row)) for row in rows)]

    def squares(self, rows):
        total = 0.0
        for value in self.sums(rows):
            total += float(value) * float(value)
        return total

    def score(self, left, right):
        lefts, rights = float(self.weight(left)), float(self.weight(right))
        return (self.squares(left) * rights + self.squares(right) * lefts) / (lefts * rights)

    def leaf(self, rows):
        if self.classes:
            return [value / self.weight(rows) for value in self.sums(rows)]
        if self.low == self.high:
            return [self.low]
        rest = sum(round((self.target(row) - round(self.target(row))) * 2**26) for row in rows)
        return [self.low + (self.sums(rows)[0] + rest / 2**26) / (self.weight(rows) * 64) * (self.high - self.low)]


def grow(
    rows,
    key,
    classes,
    count,
    max_depth=math.inf,
    min_samples_split=2,
    min_samples_leaf=1,
    min_weight=0,
    categorical_features=(),
):
    """The nodes in preorder: (feature, threshold, whether blanks go left) for a split, and a list for a leaf."""
    scales, options = Scales(rows, classes), []
    if max_depth > 0 and len(rows) >= min_samples_split and scales.low < scales.high:
        for _, (feature, word, grid) in zip(range(count), candidates(rows, key), strict=False):
            if feature in categorical_features:
                options += [(feature, *split) for split in category_splits(rows, feature, word % 2**20, scales)]
            else:
                options += [(feature, *split) for split in splits(rows, feature, grid)]
    options = [split for split in options if min(map(len, part(rows, *split))) >= min_samples_leaf]
    lightest = math.ldexp(min_weight, scales.shift)
    options = [split for split in options if min(map(scales.weight, part(rows, *split))) >= lightest]
    if not options:
        return [scales.leaf(rows)]
    feature, threshold, blanks_left = max(options, key=lambda split: scales.score(*part(rows, *split)))
    sides = part(rows, feature, threshold, blanks_left)
    if blanks_left is None:
        blanks_left = scales.weight(sides[0]) > scales.weight(sides[1])
    limits = max_depth - 1, min_samples_split, min_samples_leaf, min_weight, categorical_features
    left, right = (grow(sides[side], branch(key, side), classes, count, *limits) for side in (0, 1))
    return [(feature, threshold, blanks_left), *left, *right]


def forest(records, classes, n_estimators, max_features, max_samples=0.5, random_state=0, **limits):
    """The trees of (id, `Row`) pairs. `classes` is 0 for a regression."""
    fraction, power = math.frexp(math.fsum(row.weight for _, row in records))
    total = math.ldexp(round(fraction * 32), power - 5)
    limits["min_weight"] = limits.pop("min_weight_fraction_leaf", 0) * max_samples * total
    keys = [tree_key(random_state, tree) for tree in range(n_estimators)]
    members = [[row for id_, row in records if row.weight and is_member(id_, key, max_samples)] for key in keys]
    return [
        grow(rows, key, classes, max_features, **limits) if rows else []
        for rows, key in zip(members, keys, strict=True)
    ]


def nested(nodes):
    """A tree as a leaf, or as (split, left, right), from an iterator over its nodes."""
    node = next(nodes)
    return node if isinstance(node, list) else (node, nested(nodes), nested(nodes))


def leaf_of(tree, values):
    while isinstance(tree, tuple):
        tree = tree[1] if part([Row(values, 0, 1)], *tree[0])[0] else tree[2]
    return tree


def predict(trees, values):
    leaves = [leaf_of(nested(iter(nodes)), values) for nodes in trees if nodes]
    totals = [0.0] * len(leaves[0])
    for leaf in leaves:
        totals = [total + value for total, value in zip(totals, leaf, strict=True)]
    return [total / len(leaves) for total in totals]
