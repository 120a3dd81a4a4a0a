"""64-byte vectors for kernels: 8 lanes of float64 or int64, or 16 of float32.

A compiler may not vectorise a floating-point sum without changing its order, and exactness needs a fixed
order, so kernels spell out their lanes. LLVM lowers these vectors to whatever the processor has, with the
same result on each. Positions are flat indices into C-contiguous arrays, and are not checked.

The functions, such as `load`, `store` and `splat`, are defined in `vectors.py`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from delible.compute.jit import names_from

LANES = 8
#: Any integer as an int64, so that a helper is compiled for one type only.
as_index: Callable[[Any], int] = np.int64  # type: ignore[assignment]

__getattr__ = names_from("delible.compute.vectors")
