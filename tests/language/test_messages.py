"""`assert`, `raise`, `print` and f-strings.

PYTEST_DONT_REWRITE, so that the assertions under test are Python's own.
"""

import numpy as np

from tests.language.samples import LARGE, special, whole


class DivergedError(ArithmeticError):
    def __init__(self, step, residual=0.0):
        super().__init__(step, residual)


def test_an_assertion_builds_its_message_only_when_it_fails(agrees):
    def check(a, n):
        assert n >= 0
        assert n != 1, "one is not enough"
        assert n < len(a), f"{n} is too many for {a.shape}, which starts with {a[n - len(a)]:.2f}"
        return a[n]

    agrees.on_each(check, [(whole(3), n) for n in (-1, 0, 1, 3)], may_raise=AssertionError)


def test_raise_takes_a_class_or_an_instance_with_run_time_arguments(agrees):
    def fail(case, x):
        if case == 0:
            raise NotImplementedError
        if case == 1:
            raise ValueError("plain")
        if case == 2:
            raise KeyError(case, x)
        if case == 3:
            raise DivergedError(case, residual=x * 2)
        if case == 4:
            raise RuntimeError(f"{x=} and {x:10.3e} and {{braces}}")
        return x

    errors = (RuntimeError, ValueError, KeyError, DivergedError)
    agrees.on_each(fail, [(case, 0.1) for case in range(6)], may_raise=errors)


def test_an_error_from_a_helper_in_a_large_loop_carries_that_iterations_values(agrees):
    def root(x, i):
        if x < 0:
            raise ValueError(f"element {i} is {x}")
        return np.sqrt(x)

    def roots(a):
        for i in range(len(a)):
            a[i] = root(a[i], i)

    a = np.ones(LARGE)
    agrees(roots, a)
    a[-77] = -2.5
    agrees(roots, a, raises=ValueError)


def test_print_shows_values_as_python_does(agrees):
    def show(a, x, n):
        print()
        print("100% of", x, n, n > 0, None, 1j * x, (n, x), "é\\")
        print(a[0], a, a.shape, a.dtype, a[0] > 0, sep=" | ", end="!\n")
        print(f"{x:8.3f} {n:+05d} {n:x} {a[0]!r} {x:.{n}f} {a[0]} {x!s:>9}")

    agrees.on_each(show, [(special("float32")[1:4], x, 3) for x in (0.1, -0.0, 1e22, np.nan)])


def test_printing_happens_in_order_and_shows_values_as_they_were(agrees):
    def progress(a, small):
        for i in range(len(a)):
            a[i] += 1
            if i % 50_000 == 0:
                print(i, a[i], small)
                small += 1

    agrees(progress, whole(LARGE), whole(2))
