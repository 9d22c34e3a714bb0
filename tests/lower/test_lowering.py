"""Threads, lanes and memory, as the emitter gets them."""

import math

import numpy as np
import pytest

from offloom.ir.nodes import Poll, Release, Repeat
from tests.harness import compiled, numbers
from tests.harness.structure import Code


@pytest.fixture
def threads_always(monkeypatch):
    monkeypatch.setattr("offloom.plan.costs.THREAD_WORK", 0)


def dot(a, b):
    s = np.float64(5)
    for i in range(len(a)):
        s += a[i] * b[i]
    return s


@pytest.mark.parametrize("n", [0, 1, 2, 7, 33, 100, 900])
@pytest.mark.usefixtures("threads_always")
def test_every_term_of_a_sum_is_added_once(n):
    compiled(dot, numbers(n), numbers(n))


def test_only_a_sum_that_may_be_reordered_is_fused():
    def axpy(a, b):
        return a * b + b

    a, b = numbers(20), numbers(20)
    assert "fma" in compiled(dot, a, b).after("lowered").operators
    assert "fma" not in compiled(dot, a, b, exact=True).after("lowered").operators
    assert "fma" not in compiled(axpy, a, b).after("lowered").operators
    assert "fma" in compiled(axpy, a, b, fma=True).after("lowered").operators


@pytest.mark.usefixtures("threads_always")
def test_private_copies_are_added_to_what_the_array_held():
    def histogram(counts, bins):
        for k in bins:
            counts[k] += 1

    compiled(histogram, numbers(9), numbers(100, dtype=np.int64))


def test_a_vector_loop_reports_its_error_afterwards():
    def roots(a):
        for i in range(len(a)):
            a[i] = math.sqrt(a[i])

    code = compiled(roots, abs(numbers(20)))
    vectors = [loop for loop in code.after("lowered").loops if loop.vector]
    assert vectors and Code(vectors).checks == []
    code.agrees_on(numbers(20), raises=ValueError)


def test_a_small_work_array_is_on_the_stack():
    def pick(a, places):
        for i in range(len(a)):
            work = np.zeros(4)
            work[places[i] % 4] = 1
            a[i] = work[i % 4]

    lowered = compiled(pick, numbers(20), numbers(20, dtype=np.int64)).after("lowered")
    assert {array.type.space for array in lowered.allocations} == {"private"}


def test_a_temporary_is_released_before_the_next_is_made():
    def twice(a):
        a[:] = (a * 2)[::-1]
        a[1:] = (a[1:] * 3)[::-1]

    lowered = compiled(twice, numbers(20)).after("lowered")
    first, second = (array for array in lowered.allocations if array.type.space == "global")
    events = [s for s in lowered.body if isinstance(s, Release) or second in Code([s]).allocations]
    assert isinstance(events[0], Release) and events[0].array is first


def test_a_while_loop_can_be_interrupted():
    def halve(x):
        while x > 1:
            x /= 2
        return x

    (loop,) = compiled(halve, 100.0).after("lowered").all(Repeat)
    assert Code(loop.body).all(Poll)
