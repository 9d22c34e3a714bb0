"""Loops are unrolled, interchanged and peeled."""

import pytest

from offloom.ir.nodes import If, Loop
from tests.harness import compiled, numbers


def test_a_short_loop_is_unrolled_and_its_branches_become_selections():
    def two_largest(a, out):
        for i in range(len(a)):
            best = second = a[i, 0]
            for j in range(1, 4):
                x = a[i, j]
                if x > best:
                    best, second = x, best
            out[i] = best * 100 + second

    code = compiled(two_largest, numbers(20, 4), numbers(20))
    assert code.loop.vector and code.innermost.all(If) == []


@pytest.mark.parametrize(
    ("near", "swapped"),
    [
        (lambda i, j: (i, j), True),
        (lambda i, j: (i - 1, j - 1), True),
        (lambda i, j: (i + 1, j - 1), False),
    ],
)
def test_the_loop_that_walks_along_memory_goes_inside_if_dependences_allow(near, swapped):
    def sweep(a):
        for j in range(1, a.shape[1]):
            for i in range(1, a.shape[0] - 1):
                a[i, j] = 1 - a[near(i, j)]

    code = compiled(sweep, numbers(11, 12))
    first, second = code.after("order_loops").loops
    assert (first.span.line > second.span.line) == swapped


def test_the_interior_of_a_periodic_loop_has_no_tests():
    def ring(a, out):
        n = len(a)
        for i in range(n):
            if i > 0:
                out[i] = a[(i + 1) % n] - a[i - 2] + a[max(i - 1, 0)]

    code = compiled(ring, numbers(20), numbers(20))
    assert code.loop.vector and code.innermost.all(If) == []
    assert code.innermost.operators.isdisjoint({"mod", "max", "select"})
    for n in range(6):
        code.agrees_on(numbers(n), numbers(n))


def test_margins_do_not_wrap_around():
    def inner_indices(n):
        s = 0
        for i in range(n):
            if 0 < i < n - 1:
                s ^= i
        return s

    code = compiled(inner_indices, 9, speculate=False)
    assert any(loop.rare for loop in code.all(Loop))
    code.agrees_on(-(2**63))
