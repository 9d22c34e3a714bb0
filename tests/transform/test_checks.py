"""Checks leave the loops, and still raise just what Python raises."""

import numpy as np

from offloom.ir.nodes import Check
from tests.harness import compiled, numbers


def test_no_check_is_left_in_a_stencil():
    def stencil(a, b):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                b[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]

    code = compiled(stencil, numbers(11, 12), numbers(11, 12))
    assert code.checks == [] and "select" not in code.operators
    code.agrees_on(numbers(11, 12), numbers(11, 10), raises=IndexError)


def test_nor_where_a_counter_moves_one_way():
    def insertion_sort(a):
        for i in range(1, len(a)):
            x, k = a[i], i - 1
            while k >= 0 and a[k] > x:
                a[k + 1] = a[k]
                k -= 1

    assert compiled(insertion_sort, numbers(20)).checks == []


def test_a_sparse_row_is_checked_once():
    def row_sums(starts, values, out):
        for i in range(len(out)):
            for k in range(starts[i], starts[i + 1]):
                out[i] += values[k]

    code = compiled(row_sums, np.array([0, 3, 3, 9]), numbers(9), numbers(3))
    _, fast, careful = code.loops
    assert [any(isinstance(s, Check) for s in loop.body) for loop in (fast, careful)] == [0, 1]
    code.agrees_on(np.array([-4, 3, 3, 9]), numbers(9), numbers(3))
    code.agrees_on(np.array([50, 3, 3, 9]), numbers(9), numbers(3))
    code.agrees_on(np.array([0, 3, 3, 10]), numbers(9), numbers(3), raises=IndexError)


def test_the_test_before_a_sparse_row_asks_nothing_of_the_loaded_columns():
    def product(starts, columns, values, x, out):
        for i in range(len(out)):
            for k in range(starts[i], starts[i + 1]):
                out[i] += values[k] * x[columns[k]]

    arguments = (
        np.array([0, 2, 3]),
        np.array([0, 1, 1], np.int32),
        numbers(3),
        numbers(2),
        numbers(2),
    )
    fast = compiled(product, *arguments).loops[-2]
    assert sum(isinstance(stmt, Check) for stmt in fast.body) == 1


def test_an_invariant_check_runs_before_the_loop_unless_that_is_empty():
    def fill(a, table, places):
        at = places[0]
        for i in range(len(a)):
            a[i] = table[at]

    code = compiled(fill, numbers(20), numbers(9), np.array([-2]))
    assert code.innermost.checks == []
    code.agrees_on(numbers(0), numbers(9), np.array([9]))
    code.agrees_on(numbers(20), numbers(9), np.array([9]), raises=IndexError)


def test_a_sum_of_python_integers_is_checked_after_its_loop():
    def total(a):
        s = 0
        for x in a:
            s += int(x)
        return s

    code = compiled(total, numbers(20, dtype=np.int64))
    assert code.loop.parallel and code.innermost.checks == []
    code.agrees_on(np.array([2**62, 2**62 - 1]))
    assert isinstance(code.error_on(np.array([2**62] * 4)), OverflowError)
