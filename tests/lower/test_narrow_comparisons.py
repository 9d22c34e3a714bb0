"""Narrow integers compare with Python's as in NumPy, also with those outside their range."""

import numpy as np
import pytest

from tests.comparison import Agreement


def compared(x, n):
    return x < n, n < x, x <= n, n <= x, x == n, x != n


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32])
def test_every_relation_holds_at_the_ends_of_the_range(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.resize(np.array([low, low + 1, 7, high - 1, high], dtype), 300)
    bounds = (-(2**40), low - 1, low, 7, high, high + 1, 2**40)
    Agreement("cpu").on_each(compared, [(x, n) for n in bounds])
