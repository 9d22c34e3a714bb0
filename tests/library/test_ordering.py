"""Sorting, searching and counting."""

import numpy as np
import pytest

from tests.language.samples import noise, special, whole


def test_sorting_arrays(agrees):
    def ordered(a):
        medians = np.median(a), np.median(a, 0), np.median(a, (0, 1), keepdims=True)
        a[0].sort()
        a.sort(axis=0)
        return medians

    agrees.on_each(ordered, [(noise(3, 4, dtype="float32"),), (whole(4, 5, dtype="int8"),)])


def test_sorting_lists(agrees):
    def ordered(items, a):
        copies = sorted(items), sorted(items, key=abs, reverse=True), sorted(x * 2 for x in a)
        items.sort(key=lambda x: -x)
        return copies, sorted((3, 1.0, 1, True))

    lists = [[2.0, -2.0, 0.0, -0.0, 1.5], [3.0, np.nan, 1.0, 2.0], [1.0]]
    agrees.on_each(ordered, [(items, noise(4)) for items in lists])


def test_searching(agrees):
    def search(line, values):
        return (
            np.searchsorted(line, values),
            line.searchsorted(values[None], side="right"),
            np.searchsorted(line, 0.1),
        )

    values = special("float32")
    agrees.on_each(search, [(np.sort(values), values), (values[:0], values), (values[:1], values)])


def test_digitize(agrees):
    def binned(values, edges):
        return np.digitize(values, edges), np.digitize(values, edges, True), np.digitize(1, edges)

    edges = [[0, 1, 1, 2], [2, 2, 1, -7], [1, 1], [], [0, 2, 1]]
    agrees.on_each(binned, [(special("float64"), np.array(e, int)) for e in edges], ValueError)


def test_interp(agrees):
    def interpolate(x, xp, fp):
        return np.interp(x, xp, fp), np.interp(x, xp, fp, -1, 9.5), np.interp(1, xp, fp)

    x = np.concatenate([special("float64"), noise(20)])
    tables = [
        ([0, 0.7, 1, 1, 2.5], noise(5)),
        ([0, 1, 2, 7], [np.inf, np.inf, 1, np.nan]),
        ([1], [3]),
        ([], []),
        ([1, 2], [1]),
    ]
    cases = [(x, np.array(xp, float), np.array(fp, float)) for xp, fp in tables]
    agrees.on_each(interpolate, cases, ValueError)


def test_bincount(agrees):
    def count(a, weights, least):
        return np.bincount(a), np.bincount(a, weights, least), np.bincount(a > 1, minlength=least)

    a, weights = whole(30, dtype="int8", low=0), whole(30, dtype="float32")
    cases = [(a, weights, 0), (a, weights, 20), (-a, weights, 0), (a, weights[1:], 0)]
    agrees.on_each(count, [*cases, (a, weights, -1)], ValueError)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int8"])
def test_histogram(agrees, dtype):
    def count(a, bins, edges):
        weights = np.arange(len(a), dtype=np.float32)
        return (
            np.histogram(a, bins),
            np.histogram(a, bins, (-0.3, 2), weights=weights),
            np.histogram(a, edges, density=True),
            np.histogram(a, edges, weights=weights),
        )

    a, edges = (np.arange(-30, 71) / 10).astype(dtype), np.array([-1, 0.1, 2, 2, 3])
    cases = [(a, 10), (a, 23), (a[:1], 3), (a[:0], 3), (a, 0)]
    cases = [(*case, edges) for case in cases] + [(a, 1, -edges), (special(dtype), 3, edges)]
    agrees.on_each(count, cases, (ValueError, IndexError))
