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


@pytest.mark.usually_on("cpu", "opencl")
def test_unique_floats(device):
    check_unique(device, "float64")


@pytest.mark.usually_on("cpu")
def test_unique_integers(device):
    check_unique(device, "int16")


def check_unique(device, dtype):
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


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_short_lines_in_a_loop_whose_lengths_are_data(device, dtype):
    def pieces(x, starts):
        values, order, medians = np.empty_like(x), np.empty(len(x), int), np.empty(len(starts) - 1)
        for k in range(len(medians)):
            own = slice(starts[k], starts[k + 1])
            values[own], order[own] = np.sort(x[own]), np.argsort(x[own], kind="stable")
            medians[k] = np.median(x[own][-6:])
        return values, order, medians

    starts = np.cumsum([0, 1, 2, 0, 15, 16, 17, 128, 129, 3, 4, 5])
    x = data(dtype, starts[-1])
    expected = pieces(x, starts)
    for found, wanted in zip(ol.jit(pieces, device=device)(x, starts), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_medians_of_windows_and_along_axes_need_no_python(agrees, device):
    def medians(x, r):
        out = np.empty_like(x)
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                out[i, j] = np.median(x[max(i - r, 0) : i + r + 1, max(j - r, 0) : j + r + 1])
        return out, np.median(x, axis=0), np.median(x, axis=-1)

    x = np.random.default_rng(2).normal(size=(6, 19)).astype(np.float32)
    x[0, 0], x[4, 9] = np.nan, np.inf
    agrees(medians, x, 2)
    remarks = ol.jit(medians).explain(x, 2, device=device).to_dict()["remarks"]
    assert "library" not in {remark["kind"] for remark in remarks}
