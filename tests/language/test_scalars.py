"""Scalar arithmetic, conversions, `math` and complex numbers."""

import cmath
import itertools
import math

import numpy as np
import pytest

from tests.comparison import assert_names_line
from tests.language.samples import COMPLEX, DTYPES, FLOATS, INTEGERS, noise, special, whole


@pytest.mark.parametrize("dtype", INTEGERS)
def test_operators_on_numpy_integers(agrees, dtype):
    def operators(x, y):
        return (
            (x + y, x - y, x * y, x / y, x // y, x % y, -x, +x, abs(x), x**2, x ** (y & 7)),
            (x & y, x | y, x ^ y, ~x, x << y, x >> y, x < y, x == y, not x, min(x, y)),
            (x + 1, 3 - x, x * 0.5, x // 2, x % 7, x >> 1, x + True, float(x), bool(x)),
        )

    agrees.on_each(operators, itertools.product(special(dtype), repeat=2))


@pytest.mark.parametrize("dtype", FLOATS)
def test_operators_on_numpy_floats(agrees, dtype):
    def operators(x, y):
        return x + y, x - y, x * y, x / y, -x, abs(x), x <= y, x != y, not x, x + 0.1, float(x)

    agrees.on_each(operators, itertools.product(special(dtype), repeat=2))


def test_python_bools_are_ints_and_numpy_bools_are_logical(agrees):
    def shared(x, y):
        return x + y, x * y, x & y, x | y, x ^ y, x + 1, x * 2.5, x < y, abs(x), int(x), not x

    def subtract(x, y):
        return x - y, -x

    for values in ([False, True], special("bool")):
        agrees.on_each(shared, itertools.product(values, repeat=2))
    agrees(shared, True, np.True_)
    agrees(subtract, False, True)
    agrees.or_stops(subtract, np.False_, np.True_)
    agrees(lambda x: ~x, np.True_)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_pair_of_scalar_types_promotes_as_in_numpy(agrees, dtype):
    def with_each(x, others):
        b, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, c64, c128 = others
        return (
            (x + b, x + i8, x + i16, x + i32, x + i64, x + u8, x + u16, x + u32, x + u64),
            (x + f32, x + f64, x + c64, x + c128, True + x, 1 + x, 0.1 + x, 1j + x),
        )

    others = tuple(np.dtype(other).type(100) for other in DTYPES)
    agrees(with_each, np.dtype(dtype).type(101), others)


def test_signed_and_unsigned_integers_compare_by_value(agrees):
    def compare(x, y):
        return x < y, x == y, y <= x, x - y

    for signed, unsigned in [("int64", "uint64"), ("int32", "uint32"), ("int8", "uint64")]:
        agrees.on_each(compare, itertools.product(special(signed), special(unsigned)))


def test_bitwise_operators_on_python_ints(agrees):
    def bits(x, y):
        return x & y, x | y, x ^ y, ~x, x in (1, y), x not in range(y)

    agrees.on_each(bits, itertools.product([0, 1, 6, -6, 2**62], repeat=2))


def test_scalar_constructors_wrap_numpy_integers_and_check_python_ones(agrees):
    def convert(x):
        return np.int8(x), np.uint16(x), np.float32(x), np.float64(x), np.bool_(x), complex(x)

    values = [0, 127, 128, -1, np.int64(300), np.int64(-1), 2.9, np.float32(2.9), True]
    agrees.on_each(convert, [(x,) for x in values], may_raise=OverflowError)


def test_math_constants_and_exact_functions(agrees):
    def exact(x, y):
        return (
            (math.fabs(x), math.copysign(x, y), math.nextafter(x, y), math.sqrt(abs(x))),
            (math.isnan(x), math.isinf(x), math.isfinite(x), math.degrees(x), math.radians(x)),
            (math.pi, math.e, math.tau, -math.inf, math.nan, float("inf")),
        )

    agrees.on_each(exact, itertools.product(special("float64").tolist(), repeat=2))
    agrees(exact, np.float32(0.1), 2)


def test_math_on_integers(agrees):
    def integers(m, n):
        return math.gcd(m, n), math.isqrt(abs(m)), math.floor(m), pow(m % 10, 3)

    agrees.on_each(integers, itertools.product([0, 12, -18, 2**62 - 1], repeat=2))


def evaluate(case, x):
    if case == 0:
        return math.sqrt(x)
    if case == 1:
        return math.exp(x), math.expm1(x)
    if case == 2:
        return math.log(x), math.log2(x), math.log10(x), math.log(x, 3)
    if case == 3:
        return math.log1p(x)
    if case == 4:
        return math.sin(x), math.cos(x), math.tan(x)
    if case == 5:
        return math.asin(x), math.acos(x)
    if case == 6:
        return math.sinh(x), math.cosh(x)
    if case == 7:
        return math.acosh(x)
    if case == 8:
        return math.atanh(x)
    if case == 9:
        return math.pow(x, 1.5)
    if case == 10:
        return math.pow(x, -1), math.fmod(7, x)
    if case == 11:
        return math.fmod(x, 2)
    if case == 12:
        return math.atan(x), math.tanh(x), math.asinh(x), math.erf(x), math.erfc(x)
    return math.atan2(x, -1), math.hypot(x, 3), math.cbrt(x)


def test_math_functions_raise_outside_their_domain_and_range(agrees):
    cases = itertools.product(range(14), special("float64").tolist())
    agrees.on_each(evaluate, cases, may_raise=(ValueError, OverflowError), ulps=4)


def test_a_math_error_names_its_line_even_for_a_numpy_scalar(agrees):
    error = agrees(evaluate, 0, np.float32(-1), raises=ValueError)
    assert_names_line(error, evaluate, "math.sqrt")
    error = agrees(evaluate, 1, np.float32(1000), raises=OverflowError)
    assert_names_line(error, evaluate, "math.exp")
    agrees(evaluate, 1, np.float32(100), ulps=4)


def test_the_gamma_function_has_poles(agrees):
    def gamma(x):
        return math.gamma(x), math.lgamma(x)

    cases = [(x,) for x in (0.5, 1.0, 5.0, -0.5, 0.0, -3.0, 200.0, math.inf, math.nan)]
    agrees.on_each(gamma, cases, may_raise=(ValueError, OverflowError), rtol=1e-14)


def test_a_math_error_is_raised_from_a_vector_loop(agrees):
    def logarithms(a):
        for i in range(len(a)):
            a[i] = math.log(a[i])

    a = noise(100_003)
    agrees(logarithms, a, ulps=4)
    a[70_001] = 0
    agrees(logarithms, a, raises=ValueError)


@pytest.mark.parametrize("kind", [complex, np.complex64, np.complex128])
def test_complex_scalars(agrees, kind):
    def arithmetic(z, w):
        return (
            (z + w, z - w, z * w, z / w, -z, z**2, z * 2, 1 / w, z + 0.5, abs(z)),
            (z.real, z.imag, z.conjugate(), z == w, z != 1, bool(z), complex(z.imag, z.real)),
        )

    values = [kind(z) for z in (1, 2j, 0.3 - 1.7j, -4 + 3j)]
    agrees.on_each(arithmetic, itertools.product(values, repeat=2), ulps=4)


def test_complex_division_and_magnitude_do_not_overflow_on_the_way(agrees):
    def divide(z, w):
        return z / w, abs(w)

    cases = [(1e300 + 1e300j, 2e300 + 1e300j), (1e-300j, 1e-300 + 2e-300j), (1 + 1j, 0j)]
    agrees.on_each(divide, cases, may_raise=ZeroDivisionError, ulps=4)
    agrees.on_each(divide, map(tuple, np.array(cases)), ulps=4)


def test_cmath_follows_the_sign_of_zero_across_a_branch_cut(agrees):
    def functions(z):
        return cmath.sqrt(z), cmath.exp(z), cmath.log(z), cmath.phase(z)

    agrees.on_each(functions, [(complex(-4, y),) for y in (0.0, -0.0, 1.5)], ulps=4)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_arrays(agrees, dtype):
    def functions(z, w):
        return (
            (z + w, z * w, z / w, z * 2, z.real * w, z**2, z**0.5, np.conj(z), z == w),
            (np.abs(z), np.angle(z), np.exp(z), np.log(z + 1), np.sqrt(z), np.sin(z), np.isnan(z)),
        )

    def parts(z):
        z.real[0] = 5
        z.imag[1:] *= 2
        z[2] = 1
        return z.real, np.imag(z), z.sum(), z @ z.conj(), z.real.imag

    agrees(functions, noise(50, dtype=dtype), noise(50, dtype=dtype, seed=1), ulps=4)
    agrees(parts, whole(10, dtype=dtype, low=1)[::2])


def test_the_mandelbrot_set(agrees):
    def escape_times(n):
        out = np.zeros((n, n), np.uint8)
        for i in range(n):
            for j in range(n):
                c, z = complex(3 * j / n - 2, 2 * i / n - 1), 0
                while out[i, j] < 10 and abs(z) < 2.001:
                    z = z * z + c
                    out[i, j] += 1
        return out

    agrees(escape_times, 32)
