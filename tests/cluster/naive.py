"""Slow, obvious twins of the algorithms, written from docs/exactness.md. They share no code with them."""

import hashlib
import math
import struct
from collections import Counter
from fractions import Fraction

import numpy as np

MASK = 2**64 - 1


def mix(word):
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & MASK
    word = (word ^ word >> 27) * 0x94D049BB133111EB & MASK
    return word ^ word >> 31


def branch(word, number):
    return mix(word + (number + 1) * 0x9E3779B97F4A7C15 & MASK)


def salt(seed, purpose):
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest()[:8], "little")


def uniform(word):
    return ((word >> 11) + 1) / 2**53


def id_hash(id_):
    text = str(id_).encode()
    state = branch(0, len(text))
    for at in range(0, len(text), 8):
        state = mix(state ^ int.from_bytes(text[at : at + 8], "little"))
    return state


def row_keys(ids, rows, weights):
    seen, keys = Counter(), []
    for id_, row, weight in zip(ids, rows, weights, strict=True):
        words = struct.unpack(f"<{len(row)}Q", struct.pack(f"<{len(row)}d", *(row + 0.0)))
        key = mix(id_hash(id_) + sum(branch(word, column) for column, word in enumerate(words)) & MASK)
        keys.append(branch(key, seen[key, weight]) if seen[key, weight] else key)
        seen[key, weight] += 1
    return keys


def distance(a, b):
    lane = [0.0] * 8
    for column, step in enumerate((a - b).tolist()):
        lane[column % 8] += step * step
    return ((lane[0] + lane[4]) + (lane[2] + lane[6])) + ((lane[1] + lane[5]) + (lane[3] + lane[7]))


def labels(rows, centres):
    return np.array([np.argmin([distance(row, centre) for centre in centres]) for row in rows], int)


def mean(rows, weights):
    total = sum(map(Fraction, weights))
    return [
        float(sum(Fraction(x) * Fraction(w) for x, w in zip(column, weights, strict=True)) / total) for column in rows.T
    ]


def means(rows, weights, centres):
    nearest, new, counts = labels(rows, centres), centres.copy(), [0] * len(centres)
    for cluster in set(nearest):
        own = [weights[row] for row in np.flatnonzero(nearest == cluster)]
        if any(own):
            new[cluster], counts[cluster] = mean(rows[nearest == cluster], own), math.fsum(own)
    return new, counts


def loss(rows, weights, centres):
    triples = zip(rows.ravel(), centres[labels(rows, centres)].ravel(), np.repeat(weights, rows.shape[1]), strict=True)
    return sum(Fraction(float(w)) * (Fraction(x) - Fraction(c)) ** 2 for x, c, w in triples)


def seeds(rows, keys, weights, k, races, root, flat=False):
    chosen, nearest = [], [math.inf] * len(rows)
    for round_ in range(k):
        candidates = []
        for race in range(races if round_ else 1):
            race_salt = branch(branch(root, round_), race)
            entries = [
                (
                    -math.log(uniform(mix(key ^ race_salt))) / (weight * (near if round_ and not flat else 1)),
                    row.tolist(),
                )
                for row, key, weight, near in zip(rows, keys, weights, nearest, strict=True)
                if near > 0 and weight
            ]
            candidates.append(np.array(min(entries)[1]) if entries else (chosen or [np.zeros(rows.shape[1])])[0])
        after = [[min(near, distance(row, c)) for row, near in zip(rows, nearest, strict=True)] for c in candidates]
        totals = [sum(Fraction(w * near) for w, near in zip(weights, one, strict=True)) for one in after]
        best = totals.index(min(totals))
        chosen.append(candidates[best])
        nearest = after[best]
    return np.array(chosen)


def lloyd(rows, keys, weights, k, name, seed, races, max_iter, tol, flat=False):
    centres = seeds(rows, keys, weights, k, 1 if flat else races, salt(seed, f"{name}/race"), flat)
    variance = np.diag(np.atleast_2d(np.cov(rows.T, aweights=weights, ddof=0))).mean() if len(rows) else 0
    for iteration in range(1, max_iter + 1):
        before, (centres, counts) = centres, means(rows, weights, centres)
        if ((centres - before) ** 2).sum() <= tol * variance:
            return centres, counts, iteration
    return centres, counts, max_iter


def races_for(k, trials):
    return trials or 2 + int(math.log(k))


def kmeans(
    ids,
    rows,
    n_clusters,
    weights=None,
    random_state=0,
    init=None,
    n_local_trials=None,
    n_init=1,
    max_iter=300,
    tol=1e-4,
):
    weights = weights or [1] * len(rows)
    keys, races = row_keys(ids, rows, weights), races_for(n_clusters, n_local_trials)
    runs = [
        lloyd(rows, keys, weights, n_clusters, f"run{run}", random_state, races, max_iter, tol, init == "random")
        for run in range(n_init)
    ]
    centres, _, n_iter = min(runs, key=lambda run: loss(rows, weights, run[0]))
    return centres, n_iter


def quantized(
    ids, rows, n_clusters, weights=None, random_state=0, n_local_trials=None, max_iter=300, epsilon=None, gamma=0.2
):
    weights = weights or [1] * len(rows)
    count, width = rows.shape
    if epsilon is None:
        paper = round(-math.log10(count / (n_clusters * width**1.5)) - 3)
        epsilon = 2.0 ** (paper + round(math.log2(np.ptp(rows, axis=0).max())))
    races, least = races_for(n_clusters, n_local_trials), gamma * sum(weights) / n_clusters
    centres = seeds(rows, row_keys(ids, rows, weights), weights, n_clusters, races, salt(random_state, "run0/race"))
    for iteration in range(1, max_iter + 1):
        new, counts = means(rows, weights, centres)
        for cluster, size in enumerate(counts):
            if size < least:
                new[cluster] = (size * new[cluster] + (least - size) * centres[cluster]) / least
        root = branch(salt(random_state, "run0/phase"), iteration)
        phase = np.array([uniform(branch(root, column)) for column in range(width)])
        new = (np.rint(new / epsilon - phase) + phase) * epsilon
        if loss(rows, weights, new) >= loss(rows, weights, centres):
            return centres, iteration
        centres = new
    return centres, max_iter


def divide(ids, rows, n_clusters, weights=None, random_state=0, n_leaves=None, height=1, weighted=True, max_iter=300):
    weights = weights or [1] * len(rows)
    leaves = n_leaves or 2 ** round(0.3 * math.log2(len(rows)))
    fan = next(fan for fan in range(1, leaves + 1) if fan**height >= leaves)

    def node(name, rows, keys, weights):
        races = races_for(n_clusters, None)
        return lloyd(rows, keys, weights, n_clusters, f"node{name}/run0", random_state, races, max_iter, 1e-4)

    keys, level = np.array(row_keys(ids, rows, weights), object), []
    for leaf in range(leaves):
        own = np.array([(id_hash(id_) >> 32) * leaves >> 32 == leaf for id_ in ids])
        level.append(node(f"0.{leaf}", rows[own], keys[own], np.array(weights)[own].tolist()))
    for depth in range(1, height + 1):
        families, level = [level[at : at + fan] for at in range(0, len(level), fan)], []
        for number, family in enumerate(families):
            counts = np.concatenate([child[1] for child in family])
            places = np.flatnonzero(counts)
            weights = counts[places].tolist() if weighted else [1] * len(places)
            centres = np.concatenate([child[0] for child in family])[places]
            level.append(node(f"{depth}.{number}", centres, places.tolist(), weights))
    return level[0][0], level[0][2]
