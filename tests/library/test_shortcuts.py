"""Functions that take a cheaper way for some operands."""

import numpy as np
import pytest

from offloom.ir.make import ONE
from offloom.ir.nodes import Call
from tests.harness import compiled, numbers


def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def test_short_rolls_join_the_expression_around_them():
    code = compiled(laplacian, numbers(21, 22))
    assert (len(code.loops), len(code.allocations)) == (2, 1)
    assert code.loops[1].vector and code.loops[1].start == ONE


def test_rolls_wrap_at_any_length(agrees):
    def rolls(a, n):
        a[:] = np.roll(a, -3, 1) + np.roll(a * 2, (2, n, -1), (0, 1, 0))
        return np.roll(a, 8), np.roll(a[0] + 1, -2), np.roll(a, n, (0, 1)), np.roll(a, (1, 2), 1)

    shapes = [(9, 12), (3, 3), (1, 2), (2, 0)]
    agrees.on_each(rolls, [(numbers(*shape), n) for shape in shapes for n in (0, 5, -13)])
    agrees.on_each(laplacian, [(numbers(*shape),) for shape in [*shapes, (0, 4)]])


def product(a, b):
    return a @ b


def test_a_stack_with_one_right_factor_is_one_product(agrees):
    (call,) = compiled(product, numbers(40, 50, 1, 6), numbers(6, 7)).all(Call)
    assert [array.type.ndim for array in call.values] == [2, 2, 2]
    stacks = [numbers(4, 5, 1, 6), numbers(6, 3, 4).T, numbers(0, 2, 6), numbers(40, 30, 6)]
    agrees.on_each(product, [(a, numbers(6, 7)) for a in stacks])
    agrees(product, numbers(2, 3, 0), numbers(0, 4))


@pytest.mark.parametrize("rows", [1, 3, 8, 9])
def test_a_few_rows_times_a_huge_matrix(agrees, rows):
    b = np.resize(numbers(1009, dtype=np.float32), (2051, 4099))
    b[-1, -1] = np.inf
    agrees(product, numbers(rows, 2051, dtype=np.float32), b)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_products_of_complex_arrays_round_as_numpys_do(agrees, dtype):
    def step(z, c):
        return z**2 + c, z * c, np.square(c)

    z, c = np.random.default_rng(0).normal(size=(2, 128)).view(complex).astype(dtype)
    agrees(step, z, c)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_size_of_a_complex_number_neither_overflows_nor_underflows(agrees, dtype):
    info = np.finfo(dtype)
    powers = np.ldexp(info.dtype.type(1.3), np.arange(info.minexp, info.maxexp, info.maxexp // 20))
    parts = np.r_[powers, 0, info.smallest_subnormal, info.max, np.inf, np.nan]
    z = np.empty((len(parts), len(parts)), dtype)
    z.real, z.imag = parts, -parts[:, None]
    agrees(lambda z: abs(z), z, ulps=3)


def test_an_update_in_place_may_turn_out_to_broadcast(agrees):
    def add_positive(a, b):
        kept = a[a > 0]
        kept += b[b > 0]
        return kept

    a = np.array([1.0, -1, 2])
    others = [a, -a, a * 0, abs(a)]
    agrees.on_each(add_positive, [(x, y) for x in others for y in others], may_raise=ValueError)


def test_a_histogram_checks_no_index_in_its_loop():
    code = compiled(lambda a: np.histogram(a, 16)[0], numbers(50))
    assert not code.innermost.checks


@pytest.mark.parametrize(
    "make",
    [
        lambda a: np.take(a, np.arange(3), 1),
        lambda a: np.einsum("ij,kj->ki", a, a[1:]),
        lambda a: np.select([a.T > 0], [a.T]),
    ],
)
def test_a_result_that_numpy_lays_out_in_rows_can_be_written_through_ravel(agrees, make):
    def overwrite(a):
        result = make(a)
        result.ravel()[0] = 99
        return result

    assert agrees(overwrite, np.arange(20.0).reshape(4, 5))[0, 0] == 99


def test_counting_nothing_gives_integers_even_with_weights(agrees):
    def count(keys, weights):
        return np.bincount(keys, weights, minlength=2)

    agrees(count, np.array([1, 1, 3]), np.ones(3))
    agrees(count, np.zeros(0, int), np.zeros(0))
