"""The blend's definition as slow, obvious code, over the twins of its two models."""

import hashlib
import itertools
import math

import numpy as np

from tests.additive.naive import Additive, nearest_power
from tests.forest import naive as forest


class Blend:
    """Of a few rows that all have a weight. `classes` is empty for a regression."""

    def __init__(self, X, y, weights, ids, classes, n_estimators, categorical_features, sample_rows):
        self.X, self.y, self.ids, self.classes = X, y, ids, classes
        self.additive = Additive(X, y, weights, classes, categorical_features=categorical_features)
        self.weights = [float(self.additive.weight(weight)) for weight in weights]
        records = list(zip(ids, map(forest.Row, X, y, weights), strict=True))
        own = (
            {"max_features": math.isqrt(len(X[0]))}
            if classes
            else {"max_features": int(0.7 * len(X[0])), "min_samples_split": 5}
        )
        grown = forest.forest(records, len(classes), n_estimators, categorical_features=categorical_features, **own)
        self.trees = [forest.nested(iter(nodes)) for nodes in grown]
        key = int.from_bytes(hashlib.sha256(b"0/sample").digest()[:8], "little")
        self.sample = [
            row for row, id_ in enumerate(ids) if forest.is_member(id_, key, nearest_power(sample_rows / len(X)))
        ]

    def has(self, tree, row):
        return forest.is_member(self.ids[row], forest.tree_key(0, tree), 0.5)

    def votes(self, values, trees):
        """These trees' mean leaf; and in a regression, their mean of the additive model over the leaf's rows."""
        leaves = [forest.leaf_of(self.trees[tree], values) for tree in trees]
        if self.classes:
            return np.mean(leaves, axis=0)
        means = []
        for tree, leaf in zip(trees, leaves, strict=True):
            rows = [
                row
                for row, own in enumerate(self.X)
                if self.has(tree, row) and forest.leaf_of(self.trees[tree], own) is leaf
            ]
            scores = [self.additive.scores(self.X[row])[0] for row in rows]
            means.append(np.average(scores, weights=[self.weights[row] for row in rows]))
        return np.mean(leaves), np.mean(means)

    def mixed(self, scores, votes, a, b):
        if not self.classes:
            return votes[0] + a * (scores[0] - votes[1]) + b * (votes[1] - votes[0])
        chances = 1 / (1 + np.exp(-np.array([-scores[0], scores[0]] if len(scores) == 1 else scores)))
        amounts = chances**a * (votes + 0.005) ** b
        return amounts / amounts.sum()

    def predict(self, values, a, b):
        return self.mixed(self.additive.scores(values), self.votes(values, range(len(self.trees))), a, b)

    def left_out(self, rows):
        """Each row's scores after one step on the diagonal, away from that row."""
        additive, totals = self.additive, np.zeros(len(self.additive.penalty))
        for values, weight in zip(self.X, self.weights, strict=True):
            totals[additive.unknowns(values)] += weight
        scores = (np.array([additive.scores(self.X[row]) for row in rows]) - additive.origin) / additive.scale
        for output, own in enumerate(scores.T):
            pieces = np.array([additive.piece(score) for score in own], float)
            ease = 1 / (pieces[:, 0].mean() * totals + additive.penalty.diagonal().astype(float))
            for at, row in enumerate(rows):
                label = output + (len(self.classes) == 2)
                target = self.y[row] == label if self.classes else (self.y[row] - additive.origin) / additive.scale
                error = pieces[at, 1] + pieces[at, 0] * own[at] - target
                own[at] += error * self.weights[row] * ease[additive.unknowns(self.X[row])].sum()
        return additive.origin + additive.scale * scores

    def weights_chosen(self):
        groups = [range(len(self.trees))] if self.classes else [range(first, len(self.trees), 2) for first in (0, 1)]
        unseen = {row: [[tree for tree in group if not self.has(tree, row)] for group in groups] for row in self.sample}
        rows = [row for row in self.sample if all(unseen[row])]
        cases = [
            (self.y[row], self.weights[row], scores, [self.votes(self.X[row], trees) for trees in unseen[row]])
            for row, scores in zip(rows, self.left_out(rows), strict=True)
        ]

        def loss(mix):
            total = 0
            for target, weight, scores, votes in cases:
                first, *second = (self.mixed(scores, one, *mix) for one in votes)
                total += weight * (
                    -math.log(first[target]) if self.classes else (first - target) * (second[0] - target)
                )
            return total

        return min(itertools.product(np.arange(17 if self.classes else 9) / 8, repeat=2), key=loss)
