"""`Generator.standard_normal`, inlined: Marsaglia and Tsang's method, with NumPy's own tables.

NumPy's C function branches on the random sign, which costs more than all the rest. This version is
used only if it is seen to give the same stream, so `sample` also runs in plain Python.
"""

import importlib
import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_TAIL = 3.6541528853610087963519472518
_INVERSE_TAIL = 0.27366123732975827203338247596
_BEGINNINGS = (
    np.array([0x000EF33D8025EF6A, 0], np.uint64),
    np.array([8.68362706080130616677e-16]),
    np.array([1.0, 9.77101701267671596263e-01]),
)
_LAYERS = 256
_TRIALS = 10_000
"""Enough to reach the tail a few times."""


def sample(
    bits: Callable[[], Any], unit: Callable[[], Any], limits: Any, widths: Any, heights: Any
) -> Any:
    """`bits` draws a uint64, and `unit` a float in [0, 1)."""
    while True:
        word = np.uint64(bits())
        layer, size = np.uint8(word), np.int64(word >> 9 & 2**52 - 1)
        x = np.float64(size) * widths[layer] * np.float64(1 - np.int64(word >> 7 & 2))
        if np.uint64(size) < limits[layer]:
            return x
        if layer == 0:
            beyond = _beyond_the_tail(unit)
            return -beyond if size >> 8 & 1 else beyond
        low = heights[layer]
        if (heights[layer - 1] - low) * unit() + low < np.exp(-0.5 * x * x):
            return x


def _beyond_the_tail(unit: Callable[[], Any]) -> Any:
    while True:
        excess = -_INVERSE_TAIL * math.log1p(-unit())
        if -2 * math.log1p(-unit()) > excess * excess:
            return np.float64(_TAIL + excess)


@cache
def tables() -> tuple[np.ndarray, ...]:
    """NumPy does not export them, so they are found by their first entries. Empty if need be."""
    code = Path(str(importlib.import_module("numpy.random._generator").__file__)).read_bytes()
    places = [code.find(first.tobytes()) for first in _BEGINNINGS]
    found = zip(_BEGINNINGS, places, strict=True)
    return (
        ()
        if -1 in places
        else tuple(np.frombuffer(code, a.dtype, _LAYERS, at).copy() for a, at in found)
    )


@cache
def matches_numpy() -> bool:
    if not tables():
        return False
    rng = np.random.default_rng(0)
    mine = [sample(rng.bit_generator.random_raw, rng.random, *tables()) for _ in range(_TRIALS)]
    return np.array_equal(mine, np.random.default_rng(0).standard_normal(_TRIALS))
