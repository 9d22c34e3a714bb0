"""Types that depend on values, unpromised order, and what may happen around an exception.

The remaining allowed difference has `test_floating_point.py` to itself.
"""

import math

import numpy as np
import pytest

from tests.comparison import assert_same
from tests.language.samples import LARGE, read_only, whole


@pytest.mark.parametrize("dtype", ["float32", "int8", "complex128"])
def test_an_accumulator_whose_loop_is_empty_has_the_same_value(agrees, dtype):
    def total(a):
        s = 0
        for x in a:
            s += x
        return s

    general = agrees(total, whole(50, dtype=dtype))
    empty = agrees(total, whole(0, dtype=dtype), general_type=True)
    assert type(empty) in (int, type(general))


def test_an_initial_value_is_not_rounded_to_the_general_type(agrees):
    def smallest(a):
        best = 2**53 + 1
        for x in a:
            best = min(best, x)
        return best

    agrees(smallest, whole(5))
    agrees.or_stops(smallest, whole(0), general_type=True)


@pytest.mark.parametrize("dtype", ["int64", "float64"])
def test_argsort_is_stable(agrees, dtype):
    a = whole(1000, dtype=dtype)
    order = agrees.compiled(lambda a: np.argsort(a))(a)
    assert_same(order, np.argsort(a, kind="stable"))


def test_of_several_possible_errors_one_is_raised(agrees):
    def fragile(a, where, divisors):
        for i in range(len(a)):
            a[where[i]] = 1 // int(divisors[i])

    where, divisors = np.arange(LARGE), np.ones(LARGE, "int64")
    where[5], divisors[-5] = LARGE, 0
    with pytest.raises((IndexError, ZeroDivisionError)):
        agrees.compiled(fragile)(np.zeros(LARGE), where, divisors)


def test_a_loop_that_runs_off_the_end_writes_nothing_beyond_it(agrees):
    def fill(a, count):
        for i in range(count):
            a[i] = 1

    for n in (1, 17, LARGE):
        memory = np.zeros(n + 1000)
        with pytest.raises(IndexError):
            agrees.compiled(fill)(memory[:n], n + 1000)
        assert not memory[n:].any()


def test_a_function_works_again_after_it_has_raised(agrees):
    def add(a, b):
        for i in range(len(a)):
            a[i] += b[i]

    cases = [(whole(LARGE), whole(LARGE - missing)) for missing in (1, 0, 1, 0)]
    agrees.on_each(add, cases, may_raise=IndexError)


def test_an_error_in_a_loop_that_never_runs_is_not_hoisted_out(agrees):
    def invariant(out, a, k, d):
        for i in range(len(out)):
            out[i] = a[k] + 1 / d + math.sqrt(d - 1) + k * k

    def inner(out, a, width):
        for i in range(len(out)):
            for j in range(width):
                out[i] += a[i + 100, j]

    agrees(invariant, np.zeros(0), whole(3), 2**40, 0)
    agrees(inner, np.zeros(50), whole(2, 2), 0)


def test_a_guarded_error_is_not_raised(agrees):
    def guarded(a, where):
        out = np.zeros(len(where))
        for i in range(len(where)):
            k = int(where[i])
            if 0 <= k < len(a) and a[k] > 0:
                out[i] = math.sqrt(a[k])
            out[i] += 1 / k if k else 0.0
            if i + 1 < len(where):
                out[i] += where[i + 1]
            if abs(k) < 100:
                out[i] += k * k
        return out

    where = whole(LARGE, dtype="int64")
    where[::7] = 2**50
    agrees(guarded, whole(5), where)


def test_an_error_beyond_an_early_exit_is_not_raised(agrees):
    def find(a, wanted):
        for i in range(10**12):
            if a[i] == wanted:
                return i
        return -1

    def copy_until_zero(source, target):
        for i in range(len(source)):
            if source[i] == 0:
                break
            target[i] = source[i]

    agrees(find, np.arange(LARGE), LARGE - 1)
    agrees(find, np.arange(LARGE), -1, raises=IndexError)
    agrees(copy_until_zero, np.arange(100.0) - 10, np.zeros(10))


def test_an_error_that_the_types_make_certain_waits_until_it_is_reached(agrees):
    def risky(case, counts, frozen, other):
        if case == 1:
            counts += 0.5
        if case == 2:
            frozen[0] = 1
        if case == 3:
            counts[0] = counts[1] + 1000
        if case == 4:
            counts[0] = 1 // 0
        if case == 5:
            counts += other
        return counts[0]

    arrays = whole(3, dtype="int8"), read_only(whole(3)), whole(4, dtype="int8")
    agrees(risky, 0, *arrays)
    errors = [TypeError, ValueError, OverflowError, ZeroDivisionError, ValueError]
    for case, error in enumerate(errors, start=1):
        agrees(risky, case, *arrays, raises=error)
