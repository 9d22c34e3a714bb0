"""Elementwise NumPy: ufuncs, broadcasting, casts and in-place operators."""

import itertools

import numpy as np
import pytest

from tests.language.samples import (
    DTYPES,
    FLOATS,
    INTEGERS,
    REAL,
    all_pairs,
    noise,
    special,
    whole,
)


def pairs(dtype):
    return all_pairs(special(dtype), special(dtype))


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_arithmetic_and_comparisons_on_special_values(agrees, dtype):
    def arithmetic(a, b):
        return (
            (a + b, a - b, a * b, a / b, a // b, a % b, np.fmod(a, b), -a, +a, abs(a), a**2),
            (a < b, a <= b, a == b, a != b, np.sign(a), np.square(a), np.isnan(a), np.isinf(a)),
            (np.logical_and(a, b), np.logical_or(a, b), np.logical_xor(a, b), np.logical_not(a)),
        )

    agrees(arithmetic, *pairs(dtype))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", *FLOATS])
def test_elementwise_extremes(agrees, dtype):
    def extremes(a, b):
        return np.maximum(a, b), np.minimum(a, b), np.fmax(a, b), np.fmin(a, b)

    # Which of two zeros NumPy picks depends on the processor.
    a, b = pairs(dtype)
    distinct = (a != 0) | (b != 0)
    agrees(extremes, a[distinct], b[distinct])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bitwise_operators_and_integer_powers(agrees, dtype):
    def bitwise(a, b):
        return a & b, a | b, a ^ b, ~a, a << b, a >> b, a << 3, 1 << b, a ** (b & 63), a // 4, a % 4

    agrees(bitwise, *pairs(dtype))


def test_arrays_of_bools_add_as_or_and_multiply_as_and(agrees):
    def logic(a, b):
        return a + b, a * b, a & b, a | b, a ^ b, ~a, a / b, a + 1, a * 0.5, a > b, 1 - a, abs(a)

    agrees(logic, *pairs("bool"))


@pytest.mark.parametrize("dtype", FLOATS)
def test_exactly_rounded_functions(agrees, dtype):
    def exact(a, b):
        return (
            (np.sqrt(a), np.floor(a), np.ceil(a), np.trunc(a), np.rint(a), np.round(a, 1)),
            (np.fabs(a), np.reciprocal(a), np.copysign(a, b), np.nextafter(a, b), a**0.5, a**-1),
            (np.isfinite(a), np.signbit(a), np.round(a), np.divmod(a, b)),
        )

    agrees(exact, *pairs(dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, "int16", "int64"])
def test_transcendental_functions(agrees, dtype):
    def unary(a):
        return (
            (np.exp(a), np.exp2(a), np.expm1(a), np.log(a), np.log2(a), np.log10(a), np.log1p(a)),
            (np.sin(a), np.cos(a), np.tan(a), np.arcsin(a), np.arccos(a), np.arctan(a)),
            (np.sinh(a), np.cosh(a), np.tanh(a), np.arcsinh(a), np.arccosh(a), np.arctanh(a)),
            (np.cbrt(a), np.sqrt(a), np.deg2rad(a), np.rad2deg(a)),
        )

    ordinary = np.linspace(-20, 20, 1001).astype(dtype)
    agrees(unary, np.concatenate([special(dtype), ordinary]), ulps=4)


@pytest.mark.usually_on("cpu", "opencl", "cuda-double")
def test_the_largest_hypotenuse_is_finite(agrees):
    def hypotenuse(a, b):
        return np.hypot(a, b)

    largest = np.finfo(float).max
    agrees(hypotenuse, np.array([0.1, -largest, largest]), np.array([largest, 1e200, largest]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_arguments(agrees, dtype):
    def binary(a, b):
        return a**b, np.arctan2(a, b), np.hypot(a, b), 2**a, a**3

    agrees.on_each(binary, [pairs(dtype), tuple(noise(2, 99, dtype=dtype))], ulps=4)


def test_operators_have_named_forms(agrees):
    def named(a, b):
        return (
            (np.add(a, b), np.subtract(a, b), np.multiply(a, b), np.divide(a, b), np.negative(a)),
            (np.floor_divide(a, b), np.mod(a, b), np.power(a, 3), np.absolute(a), np.invert(a)),
            (np.bitwise_and(a, b), np.bitwise_or(a, b), np.bitwise_xor(a, b), np.left_shift(a, 2)),
            (np.greater(a, b), np.less_equal(a, b), np.equal(a, b), np.not_equal(a, b)),
        )

    agrees.on_each(named, [pairs("int16"), (np.int16(-7), np.int16(2)), (-7, 0)])


def test_a_ufunc_on_python_numbers_gives_numpy_scalars_and_never_raises(agrees):
    def functions(x):
        return np.sqrt(x), np.log(x), np.abs(x), np.maximum(x, 2), np.divide(1, x), np.isnan(x)

    agrees.on_each(functions, [(-1,), (0,), (-1.0,), (4.0,)], ulps=4)


def test_a_function_that_numpy_computes_in_float16_is_right_or_refused(agrees):
    agrees.or_stops(lambda a: np.sqrt(a), special("uint8"))


def test_broadcasting_is_decided_by_the_shapes_of_each_call(agrees):
    def combine(a, b):
        return a * b + b

    def store(a, b):
        a[...] = b
        a += b

    extents = [0, 1, 3]
    shapes = list(itertools.product(extents, repeat=2))
    cases = [(whole(*first), whole(*second)) for first in shapes for second in shapes]
    cases += [(whole(n), whole(*shape)) for n in extents for shape in shapes]
    agrees.on_each(combine, cases, may_raise=ValueError)
    agrees.on_each(store, cases[: len(shapes) ** 2], may_raise=ValueError)


def test_new_axes_broadcast_across_ranks(agrees):
    def outer(points, weights):
        offsets = points[:, None, :] - points[np.newaxis]
        return (offsets**2).sum(-1) * weights + weights[:, None]

    agrees(outer, whole(7, 3), whole(7))


def test_assignment_drops_leading_axes_of_length_one(agrees):
    def store(a, b):
        a[:] = b

    agrees.on_each(store, [(whole(3), whole(n, 3)) for n in (1, 2)], may_raise=ValueError)


def test_where_and_clip_broadcast_and_promote(agrees):
    def select(a, b):
        return (
            (np.where(a > 0, a, b), np.where(a, a, 0), np.where(b > 0, 1, 0.5)),
            (np.where(a[0, 0] > 0, 1, 2), np.where(a != 0, 1 / a, 0.0)),
            (np.clip(a, -2, 3), a.clip(b, 5.5), np.clip(a, None, 1), np.clip(a, 3, -2)),
        )

    for first, second in [("float32", "float32"), ("int8", "float32"), ("int32", "int64")]:
        agrees(select, whole(4, 1, dtype=first), whole(5, dtype=second, low=1))


@pytest.mark.parametrize("dtype", REAL)
def test_astype_converts_between_all_dtypes(agrees, dtype):
    def convert(a):
        return (
            (a.astype(bool), a.astype(np.int8), a.astype(np.int16), a.astype("int32")),
            (a.astype(int), a.astype(np.uint8), a.astype(np.uint16), a.astype(np.uint32)),
            (a.astype(np.uint64), a.astype(np.float32), a.astype(float), a.astype(np.complex64)),
            (a.astype(a.dtype), a.astype(a.dtype, copy=False)),
        )

    # A float outside an integer's range converts differently on each processor.
    in_range = np.array([0, -0.0, -0.9, 0.1, 1.5, 2.5, 126.99])
    agrees(convert, in_range.astype(dtype) if dtype in FLOATS else special(dtype))


def in_place(case, a, b):
    if case == 0:
        a += b
    elif case == 1:
        a *= b
    elif case == 2:
        a /= b
    elif case == 3:
        a += 1
    elif case == 4:
        a *= 0.5
    elif case == 5:
        a[1:] += b[0]
    elif case == 6:
        a[0] += b[0]
    else:
        a[:] = b
    return a


@pytest.mark.parametrize(
    ("target", "operand"),
    [
        ("int8", "int64"),
        ("int64", "float32"),
        ("uint8", "int8"),
        ("int64", "uint64"),
        ("bool", "bool"),
        ("bool", "int8"),
        ("float32", "float64"),
        ("complex64", "float64"),
    ],
)
def test_an_in_place_operator_casts_within_a_kind_but_a_store_casts_freely(agrees, target, operand):
    a, b = whole(5, dtype=target, low=1), (noise(5) * 4).astype(operand)
    cases = [(case, a, b) for case in range(8)]
    agrees.on_each(in_place, cases, may_raise=TypeError, ulps=4 * (target == "complex64"))


def test_every_in_place_operator_updates_its_array(agrees):
    def update(a, b):
        a -= b
        a **= 2
        a //= 3
        a <<= 2
        a |= b
        a ^= 5
        a >>= 1
        a &= 0x3F
        a %= b

    agrees(update, *pairs("int16"))


def store(a, value):
    a[0] = value


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "uint64", "float32"])
def test_storing_a_python_number_checks_that_it_fits(agrees, dtype):
    values = [0, 127, 128, 256, -1, 2**63 - 1, 2.9, -0.9, -2.9, 300.0, 1e300, np.nan, np.inf]
    cases = [(np.zeros(1, dtype), value) for value in values]
    agrees.on_each(store, cases, may_raise=(OverflowError, ValueError))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_storing_a_wider_numpy_integer_does_what_numpy_does(agrees, dtype):
    cases = [(np.zeros(1, dtype), value) for value in np.array([5, 200, 300, -1, -200])]
    agrees.on_each(store, cases, may_raise=OverflowError)


def test_a_python_complex_is_never_stored_in_a_real_array(agrees):
    agrees.or_stops(store, np.zeros(1), 1j)


def test_out_receives_the_result_and_is_returned(agrees):
    def into(a, b, out):
        same = np.add(a, b, out=out)
        np.multiply(out[:-1], 2, out[1:])
        np.sqrt(a, out=a)
        return same

    agrees(into, noise(9), noise(1), np.zeros(9, "float32"))
    agrees(into, noise(9), noise(9), np.zeros(8, "float32"), raises=ValueError)


def test_arrays_of_different_dtypes_promote(agrees):
    def mixtures(arrays):
        b, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, c64, _ = arrays
        return (
            (b + i8, i8 * u8, i16 - u16, i32 + u32, i64 + u64, u8 - u32, i8 / i8, i64 < u64),
            (i16 * f32, i32 * f32, u8 / f32, f32 + f64, c64 + f32, c64 + f64, c64 + i32),
        )

    agrees(mixtures, tuple(whole(20, dtype=dtype, low=-99, high=99) for dtype in DTYPES))
