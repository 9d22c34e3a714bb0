"""Sorts, running sums and `nonzero` at sizes that take many lanes or several threads."""

import numpy as np
import pytest

import offloom as ol
from tests.comparison import assert_same


def sizes_for(device):
    return (0, 1, 17, {"cpu": 300_001, "opencl": 5001}.get(device, 150))


def data(dtype, shape):
    random = np.random.default_rng(1)
    if dtype.startswith("int"):
        return (random.integers(-3, 3, shape) << random.integers(0, 64, shape)).astype(dtype)
    special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1 + 2**-52, 1 - 2**-53]
    usual = random.normal(size=shape)
    return np.where(usual > 0, random.choice(special, shape), usual).astype(dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int8"])
def test_one_line(device, dtype):
    @ol.jit(device=device)
    def ordered(x):
        return np.sort(x), np.argsort(x)

    for n in sizes_for(device):
        x = data(dtype, n)
        values, order = ordered(x)
        np.testing.assert_array_equal(values, np.sort(x), strict=True)
        assert_same(order, np.argsort(x, kind="stable"))


@pytest.mark.parametrize(("shape", "axis"), [((3, 50), -1), ((40, 2), 0), ((2, 20, 3), 1)])
def test_along_an_axis(agrees, shape, axis):
    agrees(lambda x: (np.sort(x, axis), x.argsort(axis, kind="stable")), data("int32", shape))


def test_many_rows_on_threads():
    x = data("int32", (3, 100_000))
    assert_same(ol.jit(lambda x: np.sort(x))(x), np.sort(x))


def test_a_short_sort_needs_no_python(device, agrees):
    def median_filter(x):
        out = np.empty(len(x) - 4)
        for i in range(len(out)):
            out[i] = np.sort(x[i : i + 5])[2]
        return out

    x = np.random.default_rng(0).integers(0, 9, 60) / 2
    agrees(median_filter, x)
    remarks = ol.jit(median_filter).explain(x, device=device).to_dict()["remarks"]
    assert "library" not in {remark["kind"] for remark in remarks}


@pytest.mark.parametrize("dtype", ["float64", "int16"])
def test_unique(device, dtype):
    def distinct(x):
        return *np.unique(x, True, return_inverse=True, return_counts=True), np.unique(x)

    compiled = ol.jit(distinct, device=device)
    for n in sizes_for(device):
        x = data(dtype, (n, 2))
        for mine, theirs in zip(compiled(x), distinct(x), strict=True):
            np.testing.assert_array_equal(mine, theirs, strict=True)


def test_a_device_sorts_without_the_host(accelerator):
    def distinct(x):
        return np.unique(x, return_inverse=True)

    remarks = ol.jit(distinct).explain(np.zeros(99), device=accelerator).to_dict()["remarks"]
    assert {"library", "host"}.isdisjoint(remark["kind"] for remark in remarks)


def test_running_sums_and_places(device, agrees):
    def scanned(x, grid):
        return np.cumsum(x), np.nonzero(x), np.nonzero(grid)

    for n in sizes_for(device):
        agrees(scanned, data("int8", n), data("int8", (n, 3)))


def test_a_running_sum_of_positive_floats_never_falls():
    x = np.random.default_rng(0).random(10**6, np.float32) ** 40
    assert (np.diff(ol.jit(lambda x: np.cumsum(x))(x)) >= 0).all()
