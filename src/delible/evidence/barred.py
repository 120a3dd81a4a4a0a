"""The people who were erased and not readmitted, as a sorted array of pseudonyms."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from delible.evidence.key import Key


class Barred(NamedTuple):
    packed: bytes = b""  # 16 bytes each

    @classmethod
    def of(cls, pseudonyms: Iterable[str]) -> "Barred":
        return cls(bytes.fromhex("".join(sorted(set(pseudonyms)))))

    @property
    def size(self) -> int:
        return len(self.packed) // 16

    def pseudonyms(self) -> list[str]:
        return self.packed.hex(" ", 16).split()

    def among(self, ids: Sequence[str], key: Key) -> list[str]:
        return list(compress(ids, self.holds(key.pseudonyms(ids)))) if self.packed else []

    def holds(self, pseudonyms: Sequence[str]) -> np.ndarray:
        if len(pseudonyms) <= 4:  # as for one request or one prediction, where NumPy's calls would be most of the time
            return np.array([self._has(bytes.fromhex(one)) for one in pseudonyms], bool)
        names, wanted = _array(self.packed), _array(bytes.fromhex("".join(pseudonyms)))
        return names.searchsorted(wanted, "right") > names.searchsorted(wanted)

    def _has(self, name: bytes) -> bool:
        packed = self.packed
        place = bisect_left(range(0, len(packed), 16), name, key=lambda start: packed[start : start + 16])
        return packed.startswith(name, 16 * place)

    def plus(self, pseudonyms: Sequence[str]) -> "Barred":
        names, new = _array(self.packed), _array(Barred.of(compress(pseudonyms, ~self.holds(pseudonyms))).packed)
        return Barred(np.insert(names, names.searchsorted(new), new).tobytes())

    def joined(self, other: "Barred") -> "Barred":
        return self if other == self else Barred(np.union1d(_array(self.packed), _array(other.packed)).tobytes())

    def lacking_in(self, other: "Barred") -> list[str]:
        return [] if other == self else sorted({*self.pseudonyms()} - {*other.pseudonyms()})

    def minus(self, pseudonyms: Sequence[str]) -> "Barred":
        names, old = _array(self.packed), _array(Barred.of(compress(pseudonyms, self.holds(pseudonyms))).packed)
        return Barred(np.delete(names, names.searchsorted(old)).tobytes())


def _array(packed: bytes) -> np.ndarray:
    return np.frombuffer(packed, "S16")
