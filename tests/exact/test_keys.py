import math

import numpy as np

from delible.compute.jit import kernel
from delible.exact.keys import exponential


@kernel
def minus_log(value):
    return exponential(value)


def test_the_fixed_order_logarithm_is_accurate_and_pinned():
    for value in [2.0**-53, 0.5, 2**-0.5, 1 - 2.0**-53, *np.random.default_rng(0).random(500)]:
        assert abs(minus_log(value) + math.log(value)) <= 4 * math.ulp(math.log(value))
    assert minus_log(1.0) == 0
    assert minus_log(0.3).hex() == "0x1.34378fcbda720p+0"
