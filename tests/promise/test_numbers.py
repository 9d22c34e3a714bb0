"""Python's numbers follow Python's rules, and NumPy's follow NumPy's."""

import itertools
import math

import numpy as np
import pytest

from tests.comparison import assert_names_line
from tests.language.samples import FLOATS, INTEGERS, LARGE, all_pairs, noise, special, whole

LARGEST, SMALLEST = 2**63 - 1, -(2**63)
INTS = [0, 1, -1, 2, -2, 7, -7, 2**31, 2**53 + 1, -(2**53) - 1, 3**39, LARGEST, SMALLEST + 1]
REALS = special("float64").tolist()


def divide(x, y):
    return x // y, x % y, x / y, divmod(x, y)


@pytest.mark.parametrize(
    ("xs", "ys"),
    [(INTS, INTS), (REALS, REALS), (INTS, REALS), (REALS, INTS)],
    ids=["ints", "floats", "int by float", "float by int"],
)
def test_python_division_floors_rounds_correctly_and_refuses_zero(agrees, xs, ys):
    agrees.on_each(divide, itertools.product(xs, ys), may_raise=ZeroDivisionError)


def test_division_by_constants_floors(agrees):
    def by_constants(x):
        return x // 2, x % 2, x // -4, x % -4, x // 3, x % 3, x / 2, x / 3, -7 // 2, -7 % 2, 7 / 2

    agrees.on_each(by_constants, [(x,) for x in INTS + REALS])


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint32", *FLOATS])
def test_numpy_scalars_divide_by_zero_without_raising(agrees, dtype):
    agrees.on_each(divide, itertools.product(special(dtype), repeat=2))


def test_one_numpy_operand_is_enough_to_divide_by_zero(agrees):
    def mixed(a, zero):
        return a[0] / zero, 1.0 / a[1], a[0] // zero, 5 % a[1], a / zero, a // zero, a % 0

    agrees(mixed, np.array([3.0, 0.0]), 0.0)
    agrees(mixed, np.array([3, 0]), 0)


def test_the_mean_of_no_python_floats_raises(agrees):
    def mean(a):
        total = 0.0
        for x in a:
            total += float(x)
        return total / len(a)

    assert_names_line(agrees(mean, whole(0), raises=ZeroDivisionError), mean, "total / len")


def test_division_by_a_loop_index_of_zero_raises_in_a_large_loop(agrees):
    def reciprocals(out, pole):
        for i in range(len(out)):
            out[i] = 1.0 / (i - pole)

    agrees(reciprocals, np.zeros(LARGE), -1)
    error = agrees(reciprocals, np.zeros(LARGE), LARGE - 2, raises=ZeroDivisionError)
    assert_names_line(error, reciprocals, "out[i]")


def test_rounding_goes_to_even_and_int_truncates(agrees):
    def to_integers(x):
        return round(x), int(x), math.floor(x), math.ceil(x), math.trunc(float(x))

    values = [0.5, 1.5, 2.5, -0.5, -2.5, -2.7, 0.49999999999999994, 2.0**52 + 1, -(2.0**63)]
    values += [math.nan, math.inf, -math.inf]
    for kind in (float, np.float64, np.float32):
        cases = [(kind(x),) for x in values]
        agrees.on_each(to_integers, cases, may_raise=(ValueError, OverflowError))
    # As a float, the largest int rounds up to 2**63, which is an OverflowError by the promise.
    agrees.on_each(to_integers, [(x,) for x in INTS if float(x) < 2**63])


def test_rounding_to_digits_differs_between_python_and_numpy(agrees):
    def to_cents(x):
        return round(x, 2), round(x, 0), round(x, -1)

    values = [2.675, 0.125, 0.285, 1.005, -0.001, 25.0, 35.0, 1e300, math.inf, math.nan]
    agrees.on_each(to_cents, [(kind(x),) for kind in (float, np.float64) for x in values])
    agrees.on_each(to_cents, [(x,) for x in (15, 25, -25, 26)])


def test_python_shifts_are_arithmetic_and_refuse_negative_counts(agrees):
    def right(x, n):
        return x >> n

    def left(x, n):
        return x << n

    agrees.on_each(right, itertools.product(INTS, [-1, 0, 1, 63, 64, 200]), may_raise=ValueError)
    cases = [(1, 62), (-1, 63), (0, 200), (-3, 5), (5, 0), (1, -1), (0, -1)]
    agrees.on_each(left, cases, may_raise=ValueError)


def power(x, y):
    return x**y


def test_integer_powers_are_exact(agrees):
    cases = [(0, 0), (3, 39), (-2, 63), (-3, 3), (2, 62), (1, 10**12), (-1, 10**12 + 1)]
    agrees.on_each(power, cases)


def test_a_negative_integer_power_is_a_float_in_python_and_an_error_in_numpy(agrees):
    def constant_exponents(x):
        return x**-1, x**-2, 2**-3

    agrees.on_each(constant_exponents, [(2,), (-4,), (0,)], may_raise=ZeroDivisionError, ulps=4)
    agrees.or_stops(power, 2, -1)
    agrees(power, np.int64(2), np.int64(-1), raises=ValueError)
    agrees(power, np.array([2, 3]), -1, raises=ValueError)


def test_float_powers_raise_in_python_and_not_in_numpy(agrees):
    cases = [(2.0, 0.5), (-2.0, 3.0), (0.0, 0.0), (0.0, -1.0), (10.0, 400.0), (10.0, -400.0)]
    cases += [(math.inf, 2.0), (math.nan, 0.0), (1.0, math.nan), (-0.0, 3.0)]
    agrees.on_each(power, cases, may_raise=(ZeroDivisionError, OverflowError), ulps=4)
    agrees.on_each(power, map(tuple, np.array([*cases, (-8.0, 0.5)])), ulps=4)


def test_the_root_of_a_negative_python_float_is_never_nan(agrees):
    agrees.or_stops(power, -8.0, 0.5, ulps=4)


def test_python_compares_ints_with_floats_exactly(agrees):
    def compare(n, x):
        return n == x, n != x, n < x, n <= x, x < n, x <= n

    floats = [2.0**53, 2.0**63, -(2.0**63), 0.5, -0.0, 7.0, math.nan, math.inf]
    agrees.on_each(compare, itertools.product(INTS, floats))


def test_python_scalars_are_weak_and_numpy_scalars_are_not(agrees):
    def scale(a, factor):
        return a * 0.1, a[0] * 0.1, a * factor, a[0] + factor, a + 1, a * 1j, a[0] == 0.1, a > 0.1

    a = np.array([0.1, 0.7, 3.3], "float32")
    factors = [0.1, np.float64(0.1), np.array(0.1), 3, np.int64(3), np.int8(3), True]
    agrees.on_each(scale, [(a, factor) for factor in factors])


def test_loop_indices_lengths_and_results_of_math_are_weak(agrees):
    def weights(a):
        out = np.zeros(len(a))
        for i in range(len(a)):
            out[i] = a[i] * i / len(a) + a[i] * math.sqrt(2.0) + a[i] * a.shape[0]
        return out, a * math.pi, a * np.pi, a * np.sqrt(2.0)

    agrees(weights, noise(100, dtype="float32"))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint64"])
def test_a_python_int_must_fit_the_numpy_operand_except_in_comparisons(agrees, dtype):
    def add(a, n):
        return a + n, a[0] * n

    def compare(a, n):
        return a < n, a == n, a[-1] >= n, a / n

    cases = [(special(dtype), n) for n in (-129, -128, -1, 1, 127, 128, 255, 256, LARGEST)]
    agrees.on_each(add, cases, may_raise=OverflowError)
    agrees.on_each(compare, cases)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_numpy_integers_wrap_at_every_step(agrees, dtype):
    def wrap(a, b):
        halves = np.zeros_like(a)
        grows = np.zeros(len(a), np.bool_)
        for i in range(len(a)):
            halves[i] = (a[i] + b[i]) // 2 + a[i] * b[i] // 3 - abs(-a[i])
            grows[i] = a[i] + 1 > a[i]
        return halves, grows

    agrees(wrap, *all_pairs(special(dtype), special(dtype)))


def test_a_hash_in_uint64_takes_constants_beyond_int64(agrees):
    def fnv(data):
        state = np.uint64(0xCBF29CE484222325)
        for byte in data:
            state = (state ^ byte) * 0x9E3779B97F4A7C15
            state ^= state >> 31
        return state

    agrees(fnv, whole(100, dtype="uint8"))


def operate(case, x, y):
    if case == "add":
        return x + y
    if case == "subtract":
        return x - y
    if case == "multiply":
        return x * y
    if case == "power":
        return x**y
    if case == "shift":
        return x << y
    if case == "floor":
        return x // y
    if case == "negate":
        return -x
    return abs(x)


@pytest.mark.parametrize(
    ("case", "fits", "overflows", "text"),
    [
        ("add", (LARGEST - 1, 1), (LARGEST, 1), "x + y"),
        ("subtract", (-1, LARGEST), (-2, LARGEST), "x - y"),
        ("multiply", (-(2**32), 2**31), (2**32, 2**32), "x * y"),
        ("power", (3, 39), (3, 41), "x**y"),
        ("shift", (1, 62), (1, 64), "x << y"),
        ("floor", (SMALLEST, 1), (SMALLEST, -1), "x // y"),
        ("negate", (LARGEST, 0), (SMALLEST, 0), "return -x"),
        ("abs", (-LARGEST, 0), (SMALLEST, 0), "abs(x)"),
    ],
)
def test_a_python_int_that_outgrows_64_bits_raises(agrees, case, fits, overflows, text):
    agrees(operate, case, *fits)
    with pytest.raises(OverflowError) as caught:
        agrees.compiled(operate)(case, *overflows)
    assert_names_line(caught.value, operate, text)


def test_the_remainder_of_the_smallest_int_by_minus_one_is_zero(agrees):
    agrees(lambda x, y: x % y, SMALLEST, -1)


def test_overflow_is_noticed_in_loops_and_reductions(agrees):
    def factorial(n):
        product = 1
        for k in range(2, n + 1):
            product *= k
        return product

    def cubes(n):
        total = 0
        for k in range(n):
            total += k * k * k
        return total

    for function, fits, overflows in [(factorial, 20, 21), (cubes, 70_000, LARGE)]:
        agrees(function, fits)
        with pytest.raises(OverflowError):
            agrees.compiled(function)(overflows)


def test_a_sum_that_fits_at_every_step_in_order_does_not_overflow(agrees):
    def alternate(a):
        total = 0
        for i in range(len(a)):
            total += int(a[i])
        return total

    agrees(alternate, np.resize([2**62, -(2**62)], LARGE))


@pytest.mark.parametrize("value", [2**64, -(2**63) - 1, 1e30, np.uint64(2**64 - 1)])
def test_a_huge_int_is_right_or_raises_and_is_never_wrapped(agrees, value):
    try:
        result = agrees.compiled(lambda x: int(x))(value)
    except OverflowError:
        return
    assert result == int(value)


def test_a_product_that_overflows_before_its_remainder_is_right_or_raises(agrees):
    def multiply_modulo(x, y, modulus):
        return x * y % modulus

    agrees.or_stops(multiply_modulo, 2**60 + 3, 2**59 + 7, 2**61 - 1)
