"""Updates with one associative operator do not order a loop, unless it reads between them."""

import numpy as np

from tests.harness import compiled, numbers

BINS = numbers(30, dtype=np.int64)


def reductions(loop):
    return [(target.name, operator) for target, operator in loop.reductions]


def total(a):
    s = np.float64(0)
    for x in a:
        s += x
    return s


def test_a_sum_is_a_reduction():
    assert reductions(compiled(total, numbers(30)).loop) == [("s", "add")]


def test_an_exact_sum_is_one_only_of_integers():
    assert not compiled(total, numbers(30), exact=True).loop.parallel
    assert compiled(lambda a: a.sum(), BINS, exact=True).loop.parallel


def test_a_running_sum_is_not():
    def running(a):
        s = np.float64(0)
        for i in range(len(a)):
            s += a[i]
            a[i] = s

    assert not compiled(running, numbers(30)).loop.parallel


def test_two_operators_are_not():
    def horner(a):
        s = np.int64(0)
        for x in a:
            s *= 3
            s += x
        return s

    assert not compiled(horner, BINS).loop.parallel


def test_subtracting_the_total_is_not():
    def alternate(a):
        s = np.int64(0)
        for x in a:
            s = x - s
        return s

    assert not compiled(alternate, BINS).loop.parallel


def test_a_histogram_is_a_reduction():
    def histogram(counts, bins, weights):
        for i in range(len(bins)):
            counts[bins[i]] += weights[i]

    code = compiled(histogram, numbers(9), BINS, numbers(30))
    assert reductions(code.loop) == [("counts", "add")]
    assert not code.loop.vector


def test_a_histogram_that_is_also_read_is_not():
    def ranks(counts, bins, out):
        for i in range(len(bins)):
            counts[bins[i]] += 1
            out[i] = counts[bins[i]]

    assert not compiled(ranks, numbers(9), BINS, numbers(30)).loop.parallel
