"""Both recommenders as slow, obvious code, over rows of (id, item, amount)."""

import math
from collections import Counter, defaultdict
from fractions import Fraction


def baskets_of(rows):
    totals = defaultdict(Counter)
    for id_, item, amount in rows:
        totals[str(id_)][str(item)] += Fraction(str(amount))
    return {id_: {item for item, total in own.items() if total > 0} for id_, own in totals.items()}


def first(scores, count):
    return sorted(scores.items(), key=lambda pair: (-pair[1], pair[0]))[:count]


class Naive:
    def __init__(self, rows):
        self.baskets = baskets_of(rows)
        self.holders = Counter(item for basket in self.baskets.values() for item in basket)

    def recommend(self, id_, count):
        own = self.baskets.get(id_, set())
        personal = {item: score for item, score in self.scores(own).items() if score > 0 and item not in own}
        shares = {item: n / len(self.baskets) - bool(personal) for item, n in self.holders.items() if item not in own}
        return first(shares | personal, count)


class Neighbours(Naive):
    def __init__(self, rows, length):
        super().__init__(rows)
        self.lists = {}
        for item in self.holders:
            both = Counter(other for basket in self.baskets.values() if item in basket for other in basket - {item})
            ranks = {other: Fraction(count**2, first_six_bits(self.holders[other])) for other, count in both.items()}
            self.lists[item] = {other: both[other] for other, _ in first(ranks, length)}

    def like(self, item):
        holders = self.holders
        return {other: math.sqrt(c * c / (holders[item] * holders[other])) for other, c in self.lists[item].items()}

    def scores(self, basket):
        scores = Counter()
        for item in sorted(basket):
            for other, cosine in self.like(item).items():
                scores[other] += cosine * (self.lists[item][other] / self.holders[item])
        return scores


def first_six_bits(number):
    bits = f"{number:b}"
    return int(bits[:6].ljust(len(bits), "0"), 2)


class Ridge(Naive):
    """`math.fsum` rounds only the exact sum, so agreeing with it shows that the model's sums lose nothing."""

    def __init__(self, rows, alpha):
        super().__init__(rows)
        self.penalty = {item: alpha + n for item, n in self.holders.items()}

    def like(self, item):
        return {other: score for other, score in self.scores({item}).items() if score > 0 and other != item}

    def times(self, vector):
        totals = [(basket, math.fsum(vector[item] for item in basket)) for basket in self.baskets.values()]
        return {
            item: math.fsum(total for basket, total in totals if item in basket) + penalty * vector[item]
            for item, penalty in self.penalty.items()
        }

    def scores(self, basket):
        if not basket:
            return {}
        items = list(self.holders)
        solution, residual = dict.fromkeys(items, 0.0), {item: float(item in basket) for item in items}
        direction = image = None
        for _ in range(8):
            descent = {item: residual[item] / (self.penalty[item] + self.holders[item]) for item in items}
            if direction:
                descent = plus(descent, -dot(descent, image) / (dot(direction, image) or 1), direction)
            direction = rounded(descent, 20)
            image = self.times(direction)
            step = dot(residual, direction) / (dot(direction, image) or 1)
            solution, residual = plus(solution, step, direction), plus(residual, -step, image)
        return {item: (item in basket) - self.penalty[item] * solution[item] for item in items}


def plus(one, factor, other):
    return {item: one[item] + factor * other[item] for item in one}


def rounded(vector, bits):
    unit = 2.0 ** (math.frexp(max(map(abs, vector.values())))[1] - bits)
    return {item: round(value / unit) * unit for item, value in vector.items()}


def dot(one, other):
    return math.fsum(rounded({item: one[item] * other[item] for item in one}, 28).values())
