"""Vectors of four float64 lanes, and other instructions for the forest. A lane holds one candidate feature.

Most forests have only a few candidates, so the eight lanes of `compute.simd` would be half idle. Its arithmetic,
`if_less` and `differ` serve these vectors too.
"""

from delible.compute.jit import names_from

LANES = 4
#: A value's rank leaves out this many low bits, so that it is a whole number that a float64 holds.
RANK_SHIFT = 12

__getattr__ = names_from("delible.forest.instructions")
