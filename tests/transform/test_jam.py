"""Iterations of an outer loop run in step. The sizes leave a remainder beside whole strips."""

import numpy as np

from tests.harness import compiled, numbers


def is_jammed(code):
    return code.loops[0].vector


def test_recurrences_run_side_by_side():
    def filter_columns(a, out):
        for i in range(a.shape[1]):
            s = out[i]
            for j in range(a.shape[0]):
                s = s * 0.5 + a[j, i]
            out[i] = s

    assert is_jammed(compiled(filter_columns, numbers(11, 19), numbers(19)))


def test_a_lane_that_has_left_a_loop_keeps_its_values():
    def escape(a):
        for i in range(len(a)):
            x = a[i] / 8
            for _ in range(12):
                if x > 2:
                    break
                x = x * x + 0.2
            else:
                x = -x
            a[i] = x

    assert is_jammed(compiled(escape, numbers(19)))


def test_each_lane_has_its_own_work_array():
    def solve(a):
        m, n = a.shape
        for i in range(n):
            work, s = np.empty(m), a[0, i]
            for j in range(m):
                s = work[j] = s * 0.5 + a[j, i]
            for j in range(m):
                s = a[j, i] = work[j] - s

    assert is_jammed(compiled(solve, numbers(11, 19)))


def test_also_one_that_is_never_written():
    def weigh(a, out):
        m, n = a.shape
        for i in range(n):
            work, s = np.zeros(m), out[i]
            for j in range(m):
                zero = work[m - 1 - j]
                s = s * zero + zero + a[j, i] - work[j]
            out[i] = s

    assert is_jammed(compiled(weigh, numbers(11, 19), numbers(19)))


def test_inner_loops_of_different_lengths_are_not_jammed():
    def triangle(a, out):
        for i in range(len(a)):
            s = out[i]
            for j in range(i):
                s = s * 0.5 + a[j, i]
            out[i] = s

    assert not is_jammed(compiled(triangle, numbers(19, 19), numbers(19)))
