"""Reproducible arrays for tests to run on."""

import numpy as np

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
INTEGERS = SIGNED + UNSIGNED
FLOATS = ["float32", "float64"]
COMPLEX = ["complex64", "complex128"]
REAL = ["bool", *INTEGERS, *FLOATS]
DTYPES = REAL + COMPLEX

LARGE = 300_007
"""Worth several threads, and a multiple of no vector width."""


def noise(*shape, dtype="float64", seed=0):
    """Floats between 0.5 and 1.5 that use every bit, so that any change of rounding shows."""
    generator = np.random.default_rng([seed, *shape])
    values = generator.random(shape) + 0.5
    if np.dtype(dtype).kind == "c":
        values = values + 1j * (generator.random(shape) + 0.5)
    return np.asarray(values, dtype)


def whole(*shape, dtype="float64", low=-9, high=10, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    generator = np.random.default_rng([seed, *shape])
    values = generator.integers(low, high, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * generator.integers(low, high, shape)
    return np.asarray(values > 0 if np.dtype(dtype).kind == "b" else values).astype(dtype)


def special(dtype):
    """The values of a real dtype on which arithmetic most often goes wrong."""
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = {0, 1, 2, 3, 7, limits.bits - 1, limits.bits, limits.max - 1, limits.max}
        values |= {-1, -2, -7, limits.min, limits.min + 1} if limits.min else {limits.max // 2 + 1}
        return np.array(sorted(values), dtype)
    limits = np.finfo(dtype)
    values = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 7, 1e10, limits.smallest_subnormal, limits.max, np.inf]
    positive = np.array(values, dtype)
    return np.concatenate([positive, -positive, np.array([np.nan], dtype)])


def all_pairs(first, second):
    return np.repeat(first, len(second)), np.tile(second, len(first))


def read_only(array):
    array.flags.writeable = False
    return array


def layouts(rows=6, columns=5):
    """Writeable matrices of one shape, laid out in memory in every common way."""
    return [
        whole(rows, columns),
        np.asfortranarray(whole(rows, columns)),
        whole(rows + 2, columns + 3)[1:-1, 2:-1],
        whole(2 * rows, 3 * columns)[::2, ::3],
        whole(rows, columns)[::-1, ::-1],
        whole(columns + 1, rows)[:0:-1].T,
    ]
