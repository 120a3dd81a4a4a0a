"""The additive model's definition as slow, obvious code in rational arithmetic. It shares nothing with the package."""

import math
from bisect import bisect_right
from collections import Counter
from fractions import Fraction

import numpy as np

from tests.forest.naive import float_at, place_of

KNOTS = [Fraction(2 * number - 43, 4) for number in range(44)]


def nearest_power(value):
    return 2.0 ** round(math.log2(value))


def edges_of(values, most):
    """Split at the highest bit in which the values differ, while there are too many."""
    places = [place_of(value) + 2**63 for value in values]
    if len(values) <= most or len(set(values)) == 1:
        return []
    bit = max(bit for bit in range(64) if len({place >> bit for place in places}) > 1)
    edge = float_at((max(places) >> bit << bit) - 2**63) + 0.0
    below, above = [value for value in values if value < edge], [value for value in values if value >= edge]
    return [*edges_of(below, most), edge, *edges_of(above, most)]


def common(values, least, most):
    while len(found := [value for value, count in Counter(values).items() if count >= least]) > most:
        least *= 2
    return sorted(found)


class Column:
    def __init__(self, values, is_category, bin_rows, most_shared, most_categories):
        values = [value for value in values if not math.isnan(value)]
        if is_category or not values:
            self.edges, self.bins, self.own = [], 0, common(values, 1, most_categories)
            return
        self.edges = edges_of(values, bin_rows)
        self.bins, kinds = len(self.edges) + 1, Counter(map(self.bin, set(values)))
        self.own = [value for value in common(values, 16, most_shared) if kinds[self.bin(value)] > 1]

    def bin(self, value):
        return bisect_right(self.edges, value)

    def unknown(self, value):
        if value in self.own:
            return "own", value
        return ("bin", self.bin(value)) if self.bins and not math.isnan(value) else ("blank", 0)

    def penalties(self, step, category, shared):
        """Yield (unknown, the one that it is kept near or None, the cost)."""
        for unknown in [*(("bin", at) for at in range(self.bins)), *(("own", value) for value in self.own)]:
            yield unknown, None, 0.25 / self.bins if self.bins else category
        yield ("blank", 0), None, category
        yield from ((("bin", at), ("bin", at + 1), step * (self.bins - 1)) for at in range(self.bins - 1))
        yield from ((("own", value), ("bin", self.bin(value)), shared) for value in self.own if self.bins)


def height(number):
    chance = 1 / (1 + math.exp(-KNOTS[number]))
    lowered = chance - chance * (1 - chance) * (1 - 2 * chance) / 48
    return {0: Fraction(0), 43: Fraction(1)}.get(number, Fraction(round(lowered * 2**15), 2**15))


HEIGHTS = [height(number) for number in range(44)]


def piece(score):
    """The slope and the level of the broken line there."""
    if (right := bisect_right(KNOTS, score)) in (0, 44):
        return Fraction(0), Fraction(right // 44)
    slope = 2 * (HEIGHTS[right] - HEIGHTS[right - 1])
    return slope, HEIGHTS[right] - slope * KNOTS[right]


def solved(matrix, right):
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for at, pivot in enumerate(rows):
        for row in rows:
            if row is not pivot and (factor := row[at] / pivot[at]):
                row[at:] = [mine - factor * other for mine, other in zip(row[at:], pivot[at:], strict=True)]
    return [row[-1] / row[at] for at, row in enumerate(rows)]


def optimum(penalty, rows, targets, weights, piece):
    """Newton's steps in floats find each row's piece. The last is exact, and must leave every row in its piece."""

    def step(effects, kind, solve):
        pieces = [piece(sum(effects[unknown] for unknown in row)) for row in rows]
        matrix, right = [list(map(kind, row)) for row in penalty], [kind(0)] * len(penalty)
        for row, target, weight, (slope, level) in zip(rows, targets, weights, pieces, strict=True):
            slope, pull = kind(weight * slope), kind(weight * (target - level))
            for unknown in row:
                right[unknown] += pull
                for other in row:
                    matrix[unknown][other] += slope
        return list(solve(matrix, right)), pieces

    effects, before, pieces = [0] * len(penalty), None, []
    while pieces != before:
        before, (effects, pieces) = pieces, step(effects, float, np.linalg.solve)
    effects, pieces = step(effects, Fraction, solved)
    assert pieces == [piece(sum(effects[unknown] for unknown in row)) for row in rows]
    return effects


class Additive:
    """`classes` is empty for a regression."""

    def __init__(self, X, y, weights, classes, smoothing=1.0, categorical_features=()):
        X, y, weights = zip(*(row for row in zip(X, y, weights, strict=True) if row[2]), strict=True)
        ones = classes if len(classes) > 2 else classes[-1:]
        each = 1500 / math.sqrt(max(len(ones) / 2, 1)) / len(X[0])
        wanted = max((4 if classes else 2) * math.sqrt(len(X)), 1.5 * len(X) / each)
        limits = (
            nearest_power(max(min(wanted, len(X) / 8), 4)),
            bool(classes) * int(each / 2),
            min(max(int(5 * each), 8), 1024),
        )
        self.columns = [Column(own, at in categorical_features, *limits) for at, own in enumerate(zip(*X, strict=True))]

        strengths = [smoothing * one for one in ((0.125, 2, 0.5) if classes else (1, 8, 0.5))]
        terms = [(at, *term) for at, column in enumerate(self.columns) for term in column.penalties(*strengths)]
        self.numbers = {key: 1 + number for number, key in enumerate(dict.fromkeys(term[:2] for term in terms))}
        self.penalty = penalty = np.full((len(self.numbers) + 1,) * 2, Fraction(0))
        penalty[0, 0] = Fraction(1, 64)
        for at, one, other, cost in terms:
            places = [self.numbers[at, unknown] for unknown in (one, other) if unknown]
            signs = np.array([1, -1][: len(places)], object)
            penalty[np.ix_(places, places)] += np.outer(signs, signs) * Fraction(max(round(cost * 2**14), 1), 2**14)

        self.usual = nearest_power(math.fsum(weights) / len(X))
        self.origin, self.scale, self.piece, grid = 0.0, 1.0, piece, 2**12
        outputs = [[int(label == one) for label in y] for one in ones]
        if not classes:
            self.scale = 2.0 ** (math.floor(math.log2(max(y) - min(y))) + 1)
            self.origin = round((min(y) + max(y)) / 2 / (self.scale / 4)) * self.scale / 4
            outputs = [[Fraction(round((value - self.origin) / self.scale * 2**26), 2**26) for value in y]]
            self.piece, grid = lambda _: (Fraction(1), Fraction(0)), 2**16
        rows, weights = list(map(self.unknowns, X)), list(map(self.weight, weights))
        optima = [optimum(penalty, rows, targets, weights, self.piece) for targets in outputs]
        self.effects = [[math.floor(one * grid + Fraction(1, 2)) / grid for one in effects] for effects in optima]

    def weight(self, weight):
        return Fraction(max(round(weight / self.usual * 256), 1), 256)

    def unknowns(self, values):
        return [0, *(self.numbers[at, column.unknown(values[at])] for at, column in enumerate(self.columns))]

    def scores(self, values):
        return [self.origin + self.scale * sum(own[at] for at in self.unknowns(values)) for own in self.effects]
