"""Ridge regression of a basket on everyone's, solved when it is asked for. It keeps nothing but who has what.

With X the holdings, n the items' holders and d = alpha + n, it takes `STEPS` steps of conjugate gradients on
(XᵀX + diag d) y = x, preconditioned by 1 / (d + n), and scores x − d·y. A direction is rounded to 20 bits below its
largest value, and the terms of a dot product to 28. So every sum is exact, in whatever order a library adds it up.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from delible.recommend.catalogue import Arrays, Catalogue, Scored

STEPS, DIRECTION_BITS, TERM_BITS = 8, 20, 28
_TOGETHER, _VALUES = 16, 2**22  # the most baskets that are solved at once, and values in an array of them


class Ridge(Catalogue):
    def fit(self, held: sparse.csr_array, threads: int, memos: Arrays | None) -> None:
        held.data = np.ones(held.nnz)
        self._held, self.holders = held, (held.T @ np.ones(held.shape[0])).astype(np.int32)

    def load(self, result: Arrays) -> None:
        shape = len(result["starts"]) - 1, len(self.holders)
        self._held = sparse.csr_array((np.ones(len(result["items"])), result["items"], result["starts"]), shape)

    def erase(self, people: np.ndarray, alive: np.ndarray) -> None:
        """Zeroing their rows is all that it takes."""

    def memos(self) -> Arrays:
        return {}

    def scores(self, baskets: Sequence[np.ndarray]) -> Iterator[Scored]:
        filled = [basket for basket in baskets if len(basket)]
        together = min(_TOGETHER, _VALUES // max(1, *self._held.shape) + 1)
        solved = (own for at in range(0, len(filled), together) for own in self._solved(filled[at : at + together]))
        for basket in baskets:
            scores = next(solved) if len(basket) else np.zeros(0)
            yield Scored(codes := (scores > 0).nonzero()[0], scores[codes])

    def _solved(self, baskets: Sequence[np.ndarray]) -> np.ndarray:
        """The scores, of shape (baskets, items)."""
        wanted = np.zeros((len(baskets), len(self.holders)))
        for row, basket in zip(wanted, baskets, strict=True):
            row[basket] = 1
        held, by_item, penalty = self._held, self._held.T, float(self.settings.alpha) + self.holders
        diagonal, solution, residual = penalty + self.holders, np.zeros_like(wanted), wanted.copy()
        direction = residual / diagonal
        for _ in range(STEPS):
            direction = _rounded(direction, DIRECTION_BITS)
            image = (by_item @ (held @ direction.T)).T + penalty * direction
            curvature = _dot(direction, image)
            curvature[curvature == 0] = 1  # it is solved, and the direction is 0
            step = _dot(residual, direction) / curvature
            solution += step * direction
            residual -= step * image
            descent = residual / diagonal
            direction = descent - _dot(descent, image) / curvature * direction
        return wanted - penalty * solution


def _rounded(rows: np.ndarray, bits: int) -> np.ndarray:
    """Each row in whole units, of which its largest magnitude has at most 2^bits."""
    unit = np.ldexp(1.0, np.frexp(abs(rows).max(axis=1, keepdims=True))[1] - bits)
    return np.rint(rows / unit) * unit


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return _rounded(one * other, TERM_BITS).sum(axis=1, keepdims=True)
