"""Reductions, running totals and products of matrices."""

import numpy as np
import pytest

from tests.language.samples import DTYPES, LARGE, REAL, layouts, noise, special, whole


@pytest.mark.parametrize("dtype", DTYPES)
def test_sums_and_products_have_numpys_dtypes(agrees, dtype):
    def totals(a):
        return a.sum(), np.prod(a[:4]), a.mean(), np.cumsum(a), a.any(), np.all(a), sum(a)

    agrees(totals, whole(64, dtype=dtype, low=1, high=30))


@pytest.mark.parametrize("dtype", REAL)
def test_extremes_find_the_first_of_equal_values(agrees, dtype):
    def extremes(a):
        return a.min(), np.max(a), a.argmin(), np.argmax(a), min(a), max(a)

    limits = special(dtype)
    cases = [whole(1000, dtype=dtype), np.full(3, np.nanmin(limits)), np.full(3, np.nanmax(limits))]
    agrees.on_each(extremes, [(a,) for a in cases])


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_integer_reductions_wrap_in_their_own_dtype(agrees, dtype):
    def totals(a):
        running = a[0]
        for i in range(len(a)):
            running += a[i]
        return running, a.sum(), a.sum(dtype=np.int8), (a | 1).prod(), a @ a

    agrees(totals, np.resize(special(dtype), LARGE))


def test_reductions_take_axes_and_keepdims(agrees):
    def reduce(a):
        return (
            (a.sum(0), a.sum(axis=1), np.sum(a, -1), a.sum(axis=(0, 2)), a.sum(axis=None)),
            (a.sum(keepdims=True), a.max(axis=1, keepdims=True), a.min(axis=(-1, 0)), a.sum(())),
            (a.mean(axis=0), np.mean(a, (1, 2), keepdims=True), a.prod(axis=2), a[0, 0].sum(0)),
            (a.argmax(), a.argmax(axis=1), np.argmin(a, axis=0, keepdims=True)),
            ((a > 0).any(axis=0), np.all(a, axis=-1), np.count_nonzero(a), a.cumsum(axis=1)),
        )

    a = whole(3, 4, 5)
    agrees.on_each(reduce, [(a,), (a.transpose(2, 0, 1)[::-1],), (whole(1, 1, 1),)])


def test_large_reductions_along_either_axis(agrees):
    def reduce(a):
        return a.sum(0), a.sum(1), a.max(0), a.argmin(1), a.argmax(), a - a.max(1, keepdims=True)

    shapes = [(2, LARGE), (LARGE, 2), (601, 503)]
    agrees.on_each(reduce, [(whole(*shape),) for shape in shapes] + [(whole(601, 503).T,)])


def test_an_axis_may_be_an_argument(agrees):
    def total(a, axis):
        return a.sum(axis=axis)

    agrees.on_each(total, [(whole(2, 3), axis) for axis in (0, 1, -1, None)])
    agrees.or_stops(total, whole(2, 3), 2)


def test_empty_reductions_give_their_identity_or_raise(agrees):
    def with_identity(a):
        return a.sum(), a.prod(), a.mean(), a.any(), a.all(), a.sum(0), a.mean(1), a.cumsum()

    def without(case, a):
        if case == 0:
            return a.max()
        if case == 1:
            return a.argmin()
        if case == 2:
            return a.min(axis=0)
        return a.argmax(axis=1)

    empties = [whole(0, 3), whole(3, 0), whole(0, 0)]
    agrees.on_each(with_identity, [(a,) for a in empties])
    agrees.on_each(without, [(case, a) for case in range(4) for a in empties], may_raise=ValueError)


@pytest.mark.parametrize("dtype", ["int32", "float32", "float64", "complex128"])
def test_spread_and_norm(agrees, dtype):
    def spread(a):
        return a.var(), np.std(a), a.std(axis=0), np.var(a, axis=1, ddof=1), np.linalg.norm(a)

    agrees(spread, whole(20, 30, dtype=dtype), rtol=1e-5 if dtype == "float32" else 1e-14)


def test_loops_reduce_with_any_operator_and_under_conditions(agrees):
    def reduce(a):
        product = mask = parity = negated = a[0]
        count, seen = 0, False
        for i in range(len(a)):
            product *= a[i] | 1
            mask |= a[i]
            parity ^= a[i]
            negated -= a[i]
            if a[i] > 3:
                count += 1
                seen = True
        return product, mask, parity, negated, count, seen

    agrees.on_each(reduce, [(whole(n, dtype="int64"),) for n in (1, LARGE)])


def test_updates_that_only_look_like_reductions_keep_their_order(agrees):
    def impostors(a):
        alternating = mixed = reset = a[0]
        for i in range(len(a)):
            alternating = a[i] - alternating
        for i in range(len(a)):
            mixed += a[i]
            mixed *= 3
        for i in range(len(a)):
            reset += a[i]
            if a[i] == 9:
                reset = a[i]
        return alternating, mixed, reset

    def truncating(out, a):
        for i in range(len(a)):
            out[0] += a[i]

    agrees(impostors, whole(LARGE, dtype="int64"))
    agrees(truncating, np.zeros(1, "int64"), whole(LARGE) / 2)


def products(a, b):
    return a @ b, np.dot(a, b), a.dot(b), np.matmul(a, b)


@pytest.mark.parametrize(
    ("left", "right"),
    [((4,), (4,)), ((3, 4), (4,)), ((4,), (4, 5)), ((3, 4), (4, 5))]
    + [((2, 3, 4), right) for right in [(4,), (4, 5), (2, 4, 5), (1, 4, 5)]]
    + [((4,), (2, 4, 5)), ((2, 1, 3, 4), (3, 4, 2))],
    ids=str,
)
def test_products_of_every_rank_check_their_shapes(agrees, left, right):
    agrees(products, whole(*left, low=1), whole(*right, low=1))
    agrees(products, whole(*left[:-1], 1), whole(*right), raises=ValueError)


@pytest.mark.parametrize(
    ("left", "right"),
    [("bool", "bool"), ("int8", "int8"), ("int32", "float32"), ("float32", "complex64")],
)
def test_products_promote_and_wrap(agrees, left, right):
    low = 1 if "32" in left else -9
    agrees(products, whole(5, 40, dtype=left, low=low), whole(40, 3, dtype=right, low=low))


def test_products_of_any_size_and_layout(agrees):
    def product(a, b):
        return a @ b

    sizes = [(0, 3, 2), (2, 0, 3), (1, 1, 1), (3, 3, 3), (17, 33, 9), (300, 200, 100)]
    cases = [(noise(m, k), noise(k, n)) for m, k, n in sizes]
    cases += [(a, a.T) for a in layouts()]
    agrees.on_each(product, cases, rtol=1e-14)


def test_products_mix_with_other_array_code_in_a_loop(agrees):
    def power_iteration(a, steps):
        v = np.ones(len(a))
        for _ in range(steps):
            v = a @ v
            v /= np.sqrt(v @ v)
        return v, np.outer(v, v[:2]), np.dot(2.0, v), np.trace(a)

    agrees.on_each(power_iteration, [(noise(n, n), 5) for n in (4, 400)], rtol=1e-13)
