"""Parameters, helpers and closures."""

import functools
import math

import numpy as np
import pytest

import offloom as ol
from tests.language.samples import LARGE, whole


def affine(x, /, scale=2, *, shift=0.5):
    return x * scale + shift


def test_arguments_bind_by_position_keyword_and_default(agrees):
    agrees(affine, 1)
    agrees(affine, 1, 3)
    agrees(affine, 1, keywords={"shift": 1.5, "scale": 4})
    for arguments, keywords in [((), {}), ((1, 2, 3), {}), ((1, 2), {"scale": 1}), ((), {"x": 1})]:
        agrees(affine, *arguments, keywords=keywords, raises=TypeError)


def test_a_helper_is_compiled_for_each_way_it_is_called(agrees):
    def calls(a):
        pair = a[0], 3
        return affine(1), affine(a), affine(a[0], shift=1), affine(2.0, scale=a), affine(*pair)

    agrees(calls, whole(3, dtype="float32"))


def test_a_helper_may_write_to_its_arguments_and_return_views_of_them(agrees):
    def interior(a):
        a[0] = 0
        a = a[1:-1]
        return a

    def twice(a):
        interior(interior(a))[:] += 1
        return a, interior(a)

    agrees(twice, whole(9))


def test_a_helper_may_return_early_from_a_loop_inside_a_large_loop(agrees):
    def position(edges, x):
        for i in range(len(edges)):
            if x < edges[i]:
                return i
        return len(edges)

    def classify(a, edges):
        out = np.empty(len(a), np.int32)
        for i in range(len(a)):
            out[i] = position(edges, a[i])
        return out

    agrees(classify, whole(LARGE), np.array([-5.0, 0.0, 5.0]))


def test_a_compiled_function_may_call_or_be_given_another(agrees):
    inner = ol.jit(affine)
    agrees(lambda x, function: inner(x) + function(x, shift=1), 3, inner)


def test_functions_are_arguments(agrees):
    def integrate(function, n):
        total = 0.0
        for i in range(n):
            total += function(i / n)
        return total / n

    slope = 3.0
    functions = [affine, lambda x: slope * x, math.sqrt, np.sqrt, abs]
    agrees.on_each(integrate, [(function, 50) for function in functions], rtol=1e-14)
    agrees.or_stops(integrate, functools.partial(affine, scale=5), 50, rtol=1e-14)


def test_an_inner_function_sees_later_rebinding_but_its_defaults_do_not(agrees):
    def outer(x):
        def late(y, early=x):
            return 100 * x + 10 * early + y

        first = late(1)
        x += 1
        return first, late(1), (lambda x: late(x))(5)

    agrees(outer, 2)


def test_an_inner_function_may_assign_to_a_nonlocal(agrees):
    def outer(a):
        count = 0

        def push(value):
            nonlocal count
            a[count] = value
            count += 1
            return count

        for i in range(3):
            push(i * i)
        return count + push(-1) + count

    agrees(outer, whole(5))


def test_a_helper_may_return_a_closure(agrees):
    def adder(amount):
        return lambda x: x + amount

    def use(x):
        one, half = adder(1), adder(0.5)
        return one(x), half(x)

    agrees(use, 2)


def test_none_and_strings_select_code_that_would_not_suit_other_arguments(agrees):
    def total(a, weights=None, mode="sum"):
        if weights is not None:
            a = a * weights[: len(a)]
        if mode == "sum":
            return a.sum(), mode, weights
        if mode in ("max", "largest"):
            return a.max()
        raise ValueError(f"unknown mode {mode!r}")

    a = whole(4)
    cases = [(a,), (a, whole(5)), (a, None, "largest"), (a, None, "median")]
    agrees.on_each(total, cases, may_raise=ValueError)


def test_rank_and_type_tests_select_code(agrees):
    def first(x):
        if not isinstance(x, np.ndarray):
            return x
        if x.ndim == 1:
            return x[0]
        return x[0, 0] if x.dtype == np.float64 else -1

    agrees.on_each(first, [(2.5,), (whole(2),), (whole(2, 2),), (whole(2, 2, dtype="int8"),)])


def test_dtypes_and_shapes_are_arguments(agrees):
    def blank(shape, dtype):
        return np.ones(shape, dtype)

    agrees.on_each(blank, [((2, 3), np.float32), (4, np.dtype("int8")), ((1,), complex)])


def test_variadic_parameters_are_right_or_refused(agrees):
    def total(first, *others):
        for other in others:
            first = first + other
        return first

    agrees.or_stops(total, 1, 2.5, 3)
    agrees.or_stops(lambda x: total(x, x, 1), 1)


CALLS = 0


def test_an_assignment_to_a_global_happens_or_is_refused(agrees, monkeypatch):
    def count():
        global CALLS
        CALLS += 1

    monkeypatch.setitem(globals(), "CALLS", 0)
    try:
        agrees.compiled(count)()
    except ol.CompileError:
        return
    assert CALLS == 1


@pytest.mark.parametrize("value", [True, 3, 2.5, 1j, np.True_, np.uint8(3), np.complex64(1j)])
def test_a_scalar_comes_back_with_its_own_type(agrees, value):
    agrees(lambda x: x, value)


def test_the_compiled_function_may_take_any_keywords(agrees):
    def scaled(x, **options):
        return x * options.get("scale", 2) + (options["shift"] if "shift" in options else 0)  # noqa: SIM401

    for keywords in ({}, {"scale": 0.5}, {"shift": np.ones(2), "other": "ignored"}):
        agrees(scaled, 3, keywords=keywords)
