"""Arrays are taken to share memory when they can, and only then."""

import numpy as np

from tests.harness import compiled, numbers


def shift(a, b):
    for i in range(1, len(a)):
        a[i] = b[i - 1] + 1


def test_separate_arguments_do_not_alias():
    assert compiled(shift, numbers(20), numbers(20)).loop.parallel


def test_overlapping_arguments_do():
    a = numbers(20)
    assert not compiled(shift, a, a).loop.parallel
    compiled(shift, numbers(20), numbers(20)).agrees_on(a, a)


def test_a_swapped_pair_does_not_alias():
    def sweep(a, b, steps):
        for _ in range(steps):
            shift(a, b)
            a, b = b, a

    time, space = compiled(sweep, numbers(20), numbers(20), 3).after("find_parallel_loops").loops
    assert space.parallel and not time.parallel


def test_a_pair_that_becomes_one_array_in_a_later_step_does():
    def sweep(a, b, steps):
        for _ in range(steps):
            shift(a, b)
            b = a

    assert not any(loop.parallel for loop in compiled(sweep, numbers(20), numbers(20), 3).loops)


def test_an_array_that_is_chosen_at_run_time_aliases_both_choices():
    def choose(a, b, c):
        shift(a, a if c else b)

    assert not compiled(choose, numbers(20), numbers(20), True).loop.parallel


def test_an_array_whose_indices_meet_is_written_in_order():
    def count(a):
        for i in range(len(a)):
            a[i] = a[i] * 2 + 1

    folded = np.lib.stride_tricks.as_strided(np.ones(1), (20,), (0,))
    assert not compiled(count, folded).loop.parallel
