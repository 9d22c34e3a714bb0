"""Loops that apply small operators to many blocks."""

import numpy as np
import pytest

import offloom as ol
from tests.comparison import Agreement


def apply(d, u, order, out):
    n = len(d)
    for e in range(len(u)):
        turned, once = np.empty((n, n), u.dtype), np.zeros((n, n), u.dtype)
        for j, i in np.ndindex(n, n):
            turned[j, i] = u[e, j, order[i]]
        for j, m in np.ndindex(n, n):
            once[j] += d[j, m] * turned[m]
        for j, i in np.ndindex(n, n):
            total = out[e, j, i]
            for m in range(n):
                total -= d[i, m] * once[j, m]
            out[e, j, i] = total


def arguments(n, dtype, count=40):
    rng = np.random.default_rng(n)
    d, u = (rng.integers(-9, 9, shape).astype(dtype) for shape in ((n, n), (count, n, n)))
    return d, u, rng.permutation(n) - n // 2, u + 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_rows_of_any_length_run_in_lanes(dtype):
    agrees = Agreement("cpu")
    for n in (5, 8, 19):
        assert "lanes at a time" in str(ol.jit(apply).explain(*arguments(n, dtype)))
        agrees(apply, *arguments(n, dtype))


def test_errors_and_overlaps_are_as_undecorated():
    agrees, (d, u, order, out) = Agreement("cpu"), arguments(5, np.int64)
    agrees(apply, d, u, order + 3, out, raises=IndexError)
    agrees(apply, d, u, order, u)
    agrees(apply, out[7], u, order, out)


def test_the_number_of_blocks_is_not_fixed(monkeypatch):
    compiled = ol.jit(apply)
    compiled(*arguments(6, np.int16))
    monkeypatch.setattr("offloom.driver.compiler.compile_function", None)
    compiled(*arguments(6, np.int16, count=300))
