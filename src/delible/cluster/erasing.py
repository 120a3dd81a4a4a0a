"""The commonest change, one person's erasure from one run, in one kernel: calling several costs more than the work."""

import numpy as np

from delible.base.directory import Directory, find_slots, zero_ids
from delible.cluster.points import Points, zero_rows
from delible.cluster.seeding import Seeding, amend_seeding
from delible.cluster.trace import Trace, amend_trace
from delible.compute.jit import pinned
from delible.compute.simd import as_index

_FEW_ROWS = 32


@pinned
def erase_person(
    directory: Directory, used: int, text: bytes, found: np.ndarray, points: Points, seeding: Seeding, trace: Trace
) -> tuple[int, bool]:
    """Take a person's rows out of a run, and wipe them. Returns their number, and whether the seeding holds.

    Nothing is done, and the number is 0, if there are none or so many that a fresh fit may be quicker.
    """
    count = find_slots(directory, used, text, found, as_index(0))
    if not 0 < count <= _FEW_ROWS:
        return 0, True
    slots, sign = found[:count], as_index(-1)  # not a literal, for which numba would compile the helpers again
    amend_trace(points, slots, sign, trace)
    holds = amend_seeding(points, slots, sign, seeding)
    zero_ids(directory, slots)
    zero_rows(points, slots)
    return count, holds
