"""Statistics, calculus, transforms and functions of single numbers."""

import math

import numpy as np
import pytest

from tests.language.samples import all_pairs, noise, special, whole


def test_accumulate(agrees):
    def running(a):
        return (
            np.add.accumulate(a),
            np.maximum.accumulate(a, axis=1),
            np.multiply.accumulate(a[0], dtype=np.float64),
            np.logical_or.accumulate(a > 3, -1),
            np.add.reduce(a, 1, keepdims=True, initial=2),
        )

    agrees.on_each(running, [(whole(3, 4, dtype=dtype),) for dtype in ("int8", "float32")])


def test_bits_of_integers(agrees):
    def bits(n):
        return n.bit_length(), n.bit_count(), np.int64(n).bit_count(), (n > 0).bit_length()

    agrees.on_each(bits, [(int(n),) for n in special("int64")])


@pytest.mark.parametrize("dtype", ["float32", "complex128", "bool"])
def test_convolution(agrees, dtype):
    def slide(a, v):
        modes = "full", "same", "valid"
        return [(np.convolve(a, v, mode), np.correlate(a, v, mode)) for mode in modes]

    lengths = [(9, 3), (9, 4), (4, 9), (3, 8), (4, 4), (1, 1), (0, 2)]
    cases = [(whole(n, dtype=dtype, low=1), whole(m, dtype=dtype, seed=1)) for n, m in lengths]
    agrees.on_each(slide, cases, ValueError)


def test_exact_convolution(agrees):
    def slide(a, v):
        return np.convolve(a, v, "same"), np.correlate(a, v)

    agrees.with_options(exact=True)(slide, noise(90), noise(40))


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_gradient(agrees, dtype):
    def slopes(a, x):
        return (
            np.gradient(a),
            np.gradient(a, 0.3, axis=-1, edge_order=2),
            np.gradient(a[0], x[1]),
            np.gradient(a, 2, x),
        )

    cases = [((noise(n, 5) * 99).astype(dtype), noise(5).cumsum()) for n in (4, 2, 1)]
    agrees.on_each(slopes, cases, ValueError)


def test_trapezoid_and_polyval(agrees):
    def evaluate(a, x):
        areas = np.trapezoid(a), np.trapezoid(a, x), np.trapezoid(a, dx=0.5, axis=0)
        return areas, np.trapezoid(a, a, axis=0), np.polyval(x, a / 7), np.polyval([1, 2], 3)

    agrees.on_each(evaluate, [(whole(3, n, low=1), np.arange(n) ** 2) for n in (4, 1)])


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_skipping_nan(agrees, dtype):
    def skip(a):
        return [
            (f(a), f(a, 0), f(a, axis=1, keepdims=True))
            for f in (np.nansum, np.nanmean, np.nanmin, np.nanmax)
        ]

    a = whole(3, 4, dtype=dtype, low=1)
    if dtype == "float32":
        a[0], a[1, 1], a[2, 2] = np.nan, np.nan, np.inf
    agrees.on_each(skip, [(a,), (a[:0],)], ValueError)


def complex_specials():
    real, imaginary = all_pairs(special("float64"), special("float64"))
    return np.stack([real, imaginary], 1).view(complex)[:, 0]


def test_nan_to_num(agrees):
    def replace(a):
        copies = np.nan_to_num(a), np.nan_to_num(a, nan=np.inf, posinf=0.1), np.nan_to_num(a[-1])
        return copies, np.nan_to_num(a, False, neginf=-1)

    agrees.on_each(replace, [(special("float32"),), (special("int8"),), (complex_specials(),)])


def test_average(agrees):
    def averages(a, w):
        return (
            np.average(a),
            np.average(a, 1, w),
            np.average(a, weights=a * a),
            np.average(a, 0, a * a, keepdims=True),
            np.average(a[0], 0, w),
        )

    a = whole(3, 4, dtype="int8", low=1)
    cases = [(a, np.array(w, np.float32)) for w in ([1, 2, 3, 5], [1, -1, 0, 0], [1, 2])]
    agrees.on_each(averages, cases, (ZeroDivisionError, ValueError))


def test_cov(agrees):
    def covariances(a):
        return np.cov(a), np.cov(a[0]), np.cov(a[0], a[-1], ddof=0), np.cov(a, a, False, True)

    cases = [(noise(3, 6, dtype="float32"),), (noise(1, 6, dtype="float32"),)]
    agrees.on_each(covariances, cases, ValueError, rtol=1e-13)


def test_select_and_isscalar(agrees):
    def choose(a, x):
        return (
            np.select([a < 0, a < 4], [-a, 0.1], 7),
            np.select([a[0] > 0], [a]),
            np.select([x > 0], [1], x),
            [np.isscalar(item) for item in (a, x, a[0, 0], "text", None, (1,), np.asarray(x))],
        )

    agrees.on_each(choose, [(whole(3, 4, dtype=dtype), 2.5) for dtype in ("float32", "int8")])


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_transforms(agrees, dtype):
    def transform(a, n):
        return (
            np.fft.ifft(np.fft.fft(a, n, 0), norm="ortho") * 2,
            np.fft.irfft(np.fft.rfft(a)) + 1,
            np.fft.irfft(a, n),
            np.fft.ifft2(np.fft.fft2(a)),
            np.fft.fftfreq(n, 0.1),
            np.linalg.eigvalsh(a, "U"),
        )

    agrees.on_each(transform, [(whole(5, 5, dtype=dtype), n) for n in (4, 7, 1, 0)], ValueError)


def test_fsum(agrees):
    def total(a):
        return math.fsum(a), math.fsum(x * 0.1 for x in a), math.fsum([1, 0.1])

    cases = [[1e100, 1.0, -1e100], [], [np.inf, -np.inf], [1e308, 1e308]]
    agrees.on_each(total, [(np.array(c),) for c in cases], (ValueError, OverflowError))


def test_complex_infinities(agrees):
    def apply(z):
        return np.sign(z), np.power(z, 2), np.power(z, 3), np.isclose(z, z, equal_nan=True)

    z = complex_specials()
    agrees(apply, z[~np.isfinite(z)])


def test_rounding_to_many_digits(agrees):
    def rounded(a):
        return np.round(a * 1e-24, 25), np.round(a * 1e40, -35), np.round(a, 400), np.round(a, 3)

    agrees(rounded, noise(50))


def test_clip_chooses_between_zeros_as_numpy_does(agrees):
    def clipped(a):
        return np.clip(a, 0.0, 1.0), np.clip(a, -1.0, -0.0), np.clip(a, a * 0, -a * 0)

    agrees(clipped, special("float64"))


def test_arange_between_narrow_integers(agrees):
    def counted(bounds):
        return np.arange(bounds[0], bounds[1]), np.arange(bounds[1], bounds[0], -3)

    cases = [(np.array(bounds, np.int8),) for bounds in ([1, 9], [9, 1], [-100, 100])]
    agrees.on_each(counted, cases)
