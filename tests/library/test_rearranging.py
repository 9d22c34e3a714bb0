"""Grids, repetition, padding and updates at chosen places."""

import numpy as np
import pytest

import offloom as ol
from tests.language.samples import LARGE, noise, whole


def test_grids(agrees):
    def grids(x, y, n):
        return (
            np.meshgrid(x, y),
            np.meshgrid(x, y, [1, 2], indexing="ij"),
            np.meshgrid(x, y, n, sparse=True),
            np.indices((n, 2)),
            np.indices((n,), np.float32),
            np.logspace(0, 3, n, dtype=int),
        )

    agrees.on_each(grids, [(noise(n), whole(2, 2, dtype="int8"), n) for n in (4, 1, 0)])


def test_logspace(agrees):
    def spaced(n):
        return np.logspace(-1, 2, n), np.logspace(0, 5, n, False, 2, np.float32)

    agrees.on_each(spaced, [(7,), (1,), (0,), (-1,)], ValueError, ulps=4)


def test_conversions_of_indices(agrees):
    def places(a, k):
        return (
            np.argwhere(a > 0),
            np.argwhere(k),
            np.unravel_index(k, a.shape),
            np.unravel_index(np.array([[0, k]], np.int8), (2, *a.shape)),
        )

    agrees.on_each(places, [(whole(3, 4), k) for k in (0, 7, 11, 12, -1)], ValueError)


def test_tile_repeat_and_append(agrees):
    def repeated(a, n, counts):
        return (
            np.tile(a, n),
            np.tile(a, (2, 1, n)),
            np.tile(1.5, n),
            np.repeat(a, n),
            a.repeat(n, axis=0),
            np.repeat(a, counts, -1),
            np.repeat(7, np.int32(n)),
            np.append(a, n),
            np.append(a, a[:1] * 1.5, axis=0),
        )

    a = whole(2, 3, dtype="int16")
    cases = [(2, [1, 0, 3]), (0, [2]), (1, [0, 0, 0]), (-1, [1]), (1, [1, -1, 1]), (1, [1, 2])]
    agrees.on_each(repeated, [(a, n, np.array(counts)) for n, counts in cases], ValueError)


def test_take_and_rot90(agrees):
    def taken(a, places, k):
        return (
            np.take(a, places),
            a.take(places, 1),
            np.take(a, k, axis=0),
            np.take(a, k),
            np.take(a, places > 0),
            np.take(a, places * 9, mode="wrap"),
            np.take(a, places * 9, 0, mode="clip"),
            np.rot90(a),
            np.rot90(a, k, (1, 0)),
        )

    places = np.array([[0, -1], [2, 1]])
    agrees.on_each(taken, [(noise(4, 3), places, k) for k in range(-1, 5)], IndexError)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
def test_pad(agrees, mode):
    def padded(a, before, after):
        return np.pad(a, ((before, 1), (2, after)), mode), np.pad(a.ravel(), before, mode=mode)

    shapes, widths = [(3, 4), (1, 2), (0, 2)], [(0, 0), (2, 1), (11, 14), (1, 9), (-1, 0)]
    agrees.on_each(padded, [(noise(*s), *w) for s in shapes for w in widths], ValueError)


def test_pad_with_values(agrees):
    def padded(a):
        return (
            np.pad(a, 1, constant_values=2.7),
            np.pad(a, (1, 2), constant_values=(4, -1)),
            np.pad(a, [[1], [2]], constant_values=((1, 2), (3, 4))),
        )

    agrees(padded, whole(2, 3, dtype="int32"))


def test_fill_diagonal(agrees):
    def fill(a, cube, values):
        np.fill_diagonal(a, values)
        np.fill_diagonal(cube, 2.5)

    cube = whole(3, 3, 3, dtype="int32")
    cases = [(noise(5, 3), cube, noise(2)), (noise(2, 4), cube, noise(5))]
    cases += [(noise(2, 2), cube, noise(0)), (noise(2, 2), cube[:2], noise(2))]
    agrees.on_each(fill, cases, ValueError)


def test_ufunc_at(agrees):
    def update(line, table, counts, places, amounts):
        np.add.at(line, places, amounts)
        np.maximum.at(table, (places, 1), amounts)
        np.subtract.at(table, places, 0.1)
        np.negative.at(line, places)
        np.add.at(counts, counts[:3], 1.5)
        np.add.at(line, [1, 2, 3], line[:3])

    arrays = whole(5), noise(5, 2, dtype="float32"), np.array([1, 2, 1, 0])
    cases = [([0, 3, 3, -1], 4), ([1, 1], 1), ([5], 1), ([1, 2], 3)]
    cases = [(*arrays, np.array(places), whole(n)) for places, n in cases]
    agrees.on_each(update, cases, (IndexError, ValueError))


def test_many_updates_of_few_places(agrees):
    def update(totals, places, amounts):
        np.add.at(totals, places, amounts)
        return np.bincount(places, amounts), np.histogram(amounts, 7)

    agrees(update, np.zeros(10), whole(LARGE, dtype="int64", low=0), whole(LARGE))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.pad(a, 1, lambda *_: None),
        lambda a: np.cumsum(a > 1, out=a),
        lambda a: np.add.at(a, a > 0, 1),
        lambda a: np.median(a, overwrite_input=True),
        lambda a: np.array(a.flat),
    ],
)
def test_unsupported_arguments_are_refused(function):
    with pytest.raises(ol.CompileError):
        ol.jit(function)(noise(3))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: np.take(a[:, :0], [9], 0), IndexError),
        (lambda a: np.average(a[:0], 1), ZeroDivisionError),
        (lambda a: a.fill(a[0]), ValueError),
    ],
)
def test_what_numpy_rejects_raises_the_same(agrees, function, error):
    agrees(function, noise(3, 4), raises=error)


def test_counts_that_only_some_versions_of_numpy_take_are_refused():
    with pytest.raises(ol.CompileError, match="uint64"):
        ol.jit(lambda a: np.repeat(a, np.ones(3, np.uint64)))(np.ones(3))
