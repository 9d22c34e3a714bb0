"""Real arithmetic is bit-identical to NumPy's; reductions may be reordered but stay accurate."""

import itertools
import math

import numpy as np
import pytest

import offloom as ol
from tests.comparison import assert_same
from tests.language.samples import FLOATS, LARGE, all_pairs, noise, special, whole

each_float = pytest.mark.parametrize("dtype", FLOATS)


@each_float
def test_multiplications_and_additions_are_not_fused(agrees, dtype):
    def differences(x, y):
        out = np.empty_like(x)
        for i in range(len(x)):
            out[i] = x[i] * x[i] - y[i] * y[i]
        return out, x * x - y * y, x * y + x

    in_loop, as_expression, _ = agrees(differences, *(noise(LARGE, dtype=dtype) for _ in "xy"))
    assert not in_loop.any() and not as_expression.any()


@each_float
def test_arithmetic_is_not_rewritten_by_algebra(agrees, dtype):
    def identities(x, y):
        return (
            (x + 0.0, 0.0 - x, x * 0.0, x - x, x / x, x * 1.0, -(x - y), x + 0, x * -1),
            ((x + y) - y, (x + 1e8) - 1e8, x * 0.1 * 10, x / 3.0, x / y * y, x * y + x * 3),
            (1 / np.sqrt(x), np.sqrt(x) * np.sqrt(x), np.sqrt(x * x), x + y + 0.1 + 0.2),
            (x != x, x == x, ~(x < y), x >= y),
        )

    agrees(identities, *all_pairs(special(dtype), special(dtype)))
    agrees(identities, noise(1003, dtype=dtype), noise(1003, dtype=dtype, seed=1))


def test_loading_compiled_code_leaves_subnormal_numbers_alone(agrees):
    tiny = np.full(LARGE, 1e-310)
    assert agrees(lambda a: a / 4, tiny).view("int64").all()
    assert (tiny / 4).view("int64").all()


@each_float
def test_a_kahan_sum_is_not_a_reduction(agrees, dtype):
    def kahan(a):
        total = a[0]
        lost = a[0] - a[0]
        for i in range(1, len(a)):
            term = a[i] - lost
            grown = total + term
            lost = (grown - total) - term
            total = grown
        return total, lost

    agrees(kahan, noise(LARGE, dtype=dtype))


def test_a_sum_that_is_read_on_the_way_keeps_its_order(agrees):
    def feedback(a, limit):
        damped = 0.0
        for i in range(len(a)):
            damped += a[i] - 0.001 * damped
        capped = 0.0
        for i in range(len(a)):
            if capped < limit:
                capped += a[i]
        return damped, capped

    agrees(feedback, noise(LARGE), LARGE / 2)


def sums(a, b):
    total = a[0] - a[0]
    product = a[0] - a[0]
    for i in range(len(a)):
        total += a[i]
        product += a[i] * b[i]
    return total, product


@each_float
def test_exact_keeps_the_order_of_reductions(agrees, dtype):
    arrays = noise(LARGE, dtype=dtype), noise(LARGE, dtype=dtype, seed=1)
    agrees.with_options(exact=True)(sums, *arrays)


@each_float
def test_exact_keeps_numpys_order_of_summation(agrees, dtype):
    def totals(a):
        return a.sum(), a.mean(), np.cumsum(a)

    cases = [(noise(n, dtype=dtype),) for n in (3, 8, 100, 129, 1000, LARGE)]
    agrees.with_options(exact=True).on_each(totals, cases)


def test_exact_keeps_the_order_of_a_weighted_histogram(agrees):
    def histogram(bins, weights):
        out = np.zeros(10)
        for i in range(len(bins)):
            out[bins[i]] += weights[i]
        return out

    agrees.with_options(exact=True)(histogram, whole(LARGE, dtype="int64"), noise(LARGE))


def test_fma_changes_only_the_last_bits_and_only_where_it_is_asked_for(agrees):
    def axpy(a, x, y):
        return a * x + y

    arguments = 0.3, noise(1000), noise(1000, seed=1)
    agrees.with_options(fma=True)(axpy, *arguments, ulps=1)
    agrees(axpy, *arguments)


def test_a_reduction_gives_the_same_bits_every_time(agrees):
    arrays = noise(LARGE), noise(LARGE, seed=1)
    first = agrees(sums, *arrays, rtol=1e-12)
    for _ in range(20):
        assert_same(agrees.compiled(sums)(*arrays), first)


def assert_as_accurate(actual, by_numpy, truth):
    """Two orders of summation err independently, so NumPy's error is a scale and not a bound."""
    slack = 8 * np.finfo(by_numpy.dtype).eps * np.abs(truth).max()
    assert actual.dtype == by_numpy.dtype
    assert np.abs(actual - truth).max() <= 2 * np.abs(by_numpy - truth).max() + slack


@each_float
@pytest.mark.usually_on("cpu", "opencl")
def test_long_sums_are_as_accurate_as_numpys(agrees, dtype):
    def totals(a):
        return a.sum(), np.sum(a * a), a.mean(), a.reshape(2, -1).sum(axis=1), a[::2].sum(), a.var()

    n = 2**23
    for a in (np.full(n, 0.1, dtype), noise(n, dtype=dtype)):
        truths = totals(a.astype(np.longdouble))
        results = list(zip(agrees.compiled(totals)(a), totals(a), truths, strict=True))
        for actual, by_numpy, truth in results[:-1]:
            assert_as_accurate(actual, by_numpy, truth)
        assert results[-1][0] == pytest.approx(float(truths[-1]), rel=1e-5, abs=1e-12)


@pytest.mark.usually_on("cpu", "opencl")
def test_a_float32_sum_does_not_stall_at_two_to_the_24(agrees):
    ones = np.broadcast_to(np.float32(1), (2**30,))
    total = agrees.compiled(lambda a: a.sum())(ones)
    assert total == pytest.approx(2**30, rel=1e-6)


def test_a_sum_written_as_a_loop_is_no_worse_than_in_order(agrees):
    a = noise(LARGE, dtype="float32")
    total, _ = agrees.compiled(sums)(a, a)
    assert_as_accurate(total, sums(a, a)[0], np.float64(math.fsum(a)))


def test_the_variance_survives_a_large_mean(agrees):
    agrees(lambda a: (a.var(), a.std()), noise(LARGE) + 1e8, rtol=1e-9)


def test_sums_keep_infinities_nans_and_the_sign_of_zero(agrees):
    def totals(a):
        s = -0.0
        for i in range(len(a)):
            s += a[i]
        return s, a.sum(), np.cumsum(a)

    cases = []
    for n in (3, LARGE):
        for ends in [(-0.0, -0.0), (0.0, -0.0), (np.inf, 1), (np.inf, -np.inf), (1, np.nan)]:
            a = np.full(n, -0.0)
            a[[0, -1]] = ends
            cases.append((a,))
    agrees.on_each(totals, cases)


def test_pythons_min_and_max_keep_the_first_of_unordered_or_equal_values(agrees):
    def extremes(x, y, z):
        return min(x, y), max(x, y), min(x, y, z), max((x, y, z)), x != x, not x < y

    values = [math.nan, -0.0, 0.0, 1.0, -math.inf]
    agrees.on_each(extremes, itertools.product(values, repeat=3))
    agrees.on_each(extremes, itertools.product(np.array(values), repeat=3))


def with_nans(dtype):
    for n in (5, 67, 100_003):
        for positions in ([], [0], [n // 2], [n - 1], [1, n - 2], slice(None)):
            a = whole(n, dtype=dtype, low=1)
            a[positions] = np.nan
            yield (a,)


@each_float
def test_numpys_extremes_propagate_nan_and_find_the_first(agrees, dtype):
    def extremes(a):
        return a.max(), np.min(a), np.argmax(a), a.argmin(), np.maximum(a, 5), np.minimum(5, a)

    agrees.on_each(extremes, with_nans(dtype))


def test_extremes_written_as_loops_each_treat_nan_their_own_way(agrees):
    def extremes(a):
        kept = replaced = tested = propagated = a[0]
        for i in range(len(a)):
            kept = max(kept, a[i])
            replaced = max(a[i], replaced)
            propagated = np.minimum(propagated, a[i])
            if a[i] < tested:
                tested = a[i]
        return kept, replaced, tested, propagated

    agrees.on_each(extremes, with_nans("float64"))


def test_a_running_maximum_keeps_the_first_zero_and_the_first_or_last_position(agrees):
    def best(a):
        largest = a[0]
        for i in range(len(a)):
            largest = max(largest, a[i])
        high, first = a[0], 0
        for i in range(len(a)):
            if a[i] > high:
                high, first = a[i], i
        low, last = a[0], 0
        for i in range(len(a)):
            if a[i] <= low:
                low, last = a[i], i
        return largest, high, first, low, last

    zeros = np.zeros(LARGE)
    zeros[:3] = [-1, -1, -0.0]
    agrees.on_each(best, [(zeros,), (-zeros,), (whole(LARGE),)])


@each_float
def test_math_functions_stay_within_4_ulp_in_vector_loops(agrees, dtype):
    def functions(x):
        return np.exp(x), np.log(np.abs(x)), np.sin(x), np.cos(x), np.tanh(x), np.abs(x) ** 1.7

    x = np.concatenate([np.linspace(-750, 750, 20_001), np.geomspace(1e-30, 1e30, 20_001)])
    agrees(functions, x.astype(dtype), ulps=4)


def test_min_and_max_of_a_long_loop_keep_the_first_of_two_zeros(agrees):
    def extremes(a):
        low, high = np.inf, -np.inf
        for x in a:
            low, high = min(low, x), max(high, x)
        return low, high

    random = np.random.default_rng(0)
    cases = [
        (random.choice([0.0, -0.0, np.nan, other], length, p=[0.02, 0.02, 0.06, 0.9]),)
        for other in (1.0, -1.0)
        for length in (40, 100, 333, 5000, 90_000)
    ]
    agrees.on_each(extremes, cases)


def test_an_exact_function_stays_exact_when_another_calls_it(device):
    def total(x):
        result = 0.0
        for item in x:
            result += item * item - item
        return result

    def call(function, x):
        return function(x)

    x = np.tile([1e8, 1.3, -1e-3, 1.1], 1000)
    caller = ol.jit(device=device, fma=True)(call)
    assert caller(ol.jit(total), x) == pytest.approx(total(x))
    assert caller(ol.jit(exact=True)(total), x) == total(x)
    assert caller(ol.jit(exact=True)(total), x[::-1]) == total(x[::-1])
