"""Indices are checked, negative ones wrap, and an error names its line."""

import numpy as np
import pytest

from tests.comparison import assert_names_line
from tests.language.samples import LARGE, whole

EXTREMES = [-(2**63), -(2**32), 2**32, 2**32 + 1, 2**63 - 1]


def read(a, i):
    return a[i]


def test_an_index_known_only_at_run_time_wraps_or_raises(agrees):
    cases = [(whole(n), i) for n in (0, 1, 5) for i in [*range(-7, 8), *EXTREMES]]
    agrees.on_each(read, cases, may_raise=IndexError)


def test_each_axis_is_checked_even_when_the_address_is_inside_the_array(agrees):
    def move(a, i, j):
        a[i, j] = a[j][i] + 1

    cases = [(whole(3, 4), i, j) for i in range(-6, 6) for j in range(-6, 6)]
    agrees.on_each(move, cases, may_raise=IndexError)


def test_a_view_is_checked_against_its_own_extent(agrees):
    def poke(a, i):
        middle = a[2:5]
        middle[i] = 100

    agrees.on_each(poke, [(whole(9), i) for i in range(-5, 6)], may_raise=IndexError)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_indices_read_from_an_array_are_checked(agrees, dtype):
    def gather(a, where):
        out = np.empty(len(where))
        for i in range(len(where)):
            out[i] = a[where[i]]
        return out

    lists = [[0, 3, 127], [-1, -128, 5], [200, 0]] if dtype != "uint64" else [[0, 127], [2**40]]
    cases = [(whole(n), np.array(where).astype(dtype)) for n in (100, 300) for where in lists]
    agrees.on_each(gather, cases, may_raise=IndexError)


def test_a_periodic_stencil_wraps_at_its_first_element(agrees):
    def difference(a, out, shift):
        for i in range(len(a)):
            out[i] = a[i] - a[i - 1] + a[i - shift]

    cases = [(whole(n), np.zeros(n), s) for n in (0, 1, 9, LARGE) for s in (-1, 0, 1, 9, 10)]
    agrees.on_each(difference, cases, may_raise=IndexError)


def test_a_write_that_wraps_keeps_its_order(agrees):
    def rotate(a, shift):
        for i in range(len(a)):
            a[i - shift] = a[i] + 1

    def write_twice(a):
        for i in range(-len(a), len(a)):
            a[i] = i

    agrees.on_each(rotate, [(whole(n), shift) for n in (7, LARGE) for shift in (0, 1, 5, n)])
    agrees(write_twice, np.zeros(LARGE))


def test_an_index_computed_in_a_narrow_type_wraps_first(agrees):
    def look_up(table, codes):
        out = np.zeros(len(codes))
        for i in range(len(codes)):
            out[i] = table[codes[i] + 100]
        return out

    agrees(look_up, np.arange(200.0), np.arange(-128, 128).astype("int8"))


def test_a_sum_of_indices_that_overflows_is_not_taken_for_a_small_one(agrees):
    def far(a, i):
        return a[i * 4 + 1]

    with pytest.raises((IndexError, OverflowError)):
        agrees.compiled(far)(whole(5), 2**62)


@pytest.mark.parametrize("position", [0, LARGE // 2, LARGE - 1])
def test_one_bad_index_in_a_large_scatter_is_reported_with_its_line(agrees, position):
    def scatter(out, where, values):
        for i in range(len(where)):
            value = values[i]
            out[where[i]] += value

    where = whole(LARGE, dtype="int64")
    where[position] = 10
    error = agrees(scatter, np.zeros(10), where, whole(LARGE), raises=IndexError)
    assert_names_line(error, scatter, "out[where[i]]")


def test_the_line_is_that_of_the_access_that_fails(agrees):
    def combine(a, b, out):
        for i in range(20):
            x = a[i]
            y = b[i]
            out[i] = x + y

    for short, text in enumerate(["x = a[i]", "y = b[i]", "out[i] ="]):
        arrays = [np.zeros(19 if position == short else 20) for position in range(3)]
        assert_names_line(agrees(combine, *arrays, raises=IndexError), combine, text)


def test_an_error_in_a_helper_names_the_helpers_line(agrees):
    def total(a):
        s = 0.0
        for i in range(len(a)):
            s += read(a, i + 1)
        return s

    assert_names_line(agrees(total, whole(LARGE), raises=IndexError), read, "a[i]")


def test_a_read_whose_value_is_unused_still_raises(agrees):
    def touch(a, i):
        _ = a[i]
        return 0 * len(a)

    agrees(touch, whole(3), 3, raises=IndexError)


def test_a_float_index_or_too_many_indices_never_succeed(agrees):
    def two_indices(a):
        return a[0, 0]

    agrees.or_stops(read, whole(3), 1.0)
    agrees.or_stops(two_indices, whole(3))


def test_a_boolean_index_is_not_taken_for_a_number(agrees):
    agrees.or_stops(read, whole(3), True)


def test_shapes_that_do_not_broadcast_are_named_with_the_line(agrees):
    def blend(a, b, out):
        doubled = 2 * a
        mixed = doubled + b
        out[:] = mixed

    for shapes, text, named in [
        ([(3, 4), (3, 5), (3, 4)], "mixed = doubled", ["(3,4)", "(3,5)"]),
        ([(3, 4), (3, 4), (2, 4)], "out[:] =", ["(3,4)", "(2,4)"]),
    ]:
        error = agrees(blend, *map(np.zeros, shapes), raises=ValueError)
        assert_names_line(error, blend, text)
        assert all(shape in str(error).replace(" ", "") for shape in named)
