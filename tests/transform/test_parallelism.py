"""Rewrites that remove what only seemed to order a loop."""

import numpy as np

from tests.harness import compiled, numbers


def test_a_flag_and_a_last_index_become_reductions():
    def find(a):
        found, last = False, -1
        for i in range(len(a)):
            if a[i] > 6:
                found = True
                last = i
        return found, last

    code = compiled(find, numbers(30))
    assert code.loop.parallel
    code.agrees_on(np.zeros(30))
    code.agrees_on(np.zeros(0))


def test_a_first_index_does_not():
    def find(a):
        first = -1
        for i in range(len(a)):
            if first < 0 and a[i] > 6:
                first = i
        return first

    assert not compiled(find, numbers(30)).loop.parallel


def test_a_counter_may_be_read_after_its_loop():
    def clear(a):
        i = -5
        for i in range(len(a)):
            a[i] = 0
        return i

    code = compiled(clear, numbers(30))
    assert code.loop.parallel
    code.agrees_on(numbers(0))


def reversing(skipped):
    def reverse_rows(a):
        n, m = a.shape
        work = np.zeros(m)
        for i in range(n):
            for j in range(m - skipped(i)):
                work[j] = a[i, j]
            for j in range(m):
                a[i, j] = work[m - 1 - j]

    return reverse_rows


def test_a_work_array_that_is_filled_first_is_private():
    assert compiled(reversing(lambda i: 0), numbers(11, 12)).loops[0].parallel


def test_one_that_may_keep_an_element_is_not():
    assert not compiled(reversing(lambda i: i % 2), numbers(11, 12)).loops[0].parallel
