"""Elements are kept in variables where nothing else can reach them."""

import numpy as np
import pytest

from offloom.ir.nodes import Store
from tests.harness import compiled, numbers


def test_an_element_that_a_loop_updates_is_stored_once():
    def substitute(a, x):
        for i in range(len(x)):
            for j in range(i):
                x[i] -= a[i, j] * x[j]

    inner = compiled(substitute, numbers(9, 9), numbers(9)).innermost
    assert inner.all(Store) == []


def test_but_not_if_the_loop_may_meet_it_again():
    def spread(x):
        for i in range(len(x)):
            for j in range(len(x)):
                x[i] = x[j] - x[i]

    assert compiled(spread, numbers(9)).innermost.all(Store)


def test_a_recurrence_does_not_read_what_it_has_just_stored():
    def decay(a, b):
        for i in range(1, len(a)):
            a[i] = a[i - 1] * 0.5 + b[i]

    code = compiled(decay, numbers(20), numbers(20))
    assert all(load.indices == (code.loop.index,) for load in code.innermost.loads)
    code.agrees_on(numbers(0), numbers(0))


def test_a_store_that_may_be_skipped_is_not_forwarded():
    def decay(a, b):
        for i in range(1, len(a)):
            if b[i] > 0:
                a[i] = a[i - 1] * 0.5

    code = compiled(decay, numbers(20), numbers(20))
    assert any(load.indices != (code.loop.index,) for load in code.innermost.loads)


def test_an_invariant_element_is_read_before_the_loop():
    def scale_rows(a, factors):
        for i in range(len(factors)):
            for j in range(a.shape[1]):
                a[i, j] *= factors[i]

    inner = compiled(scale_rows, numbers(11, 12), numbers(11)).innermost
    assert [load.array.name for load in inner.loads] == ["a"]


def test_but_not_if_the_loop_may_write_it():
    def scale(a, factors):
        for i in range(len(a)):
            a[i] *= factors[0]

    a = numbers(20)
    assert len(compiled(scale, a, a[3:]).innermost.loads) == 2


@pytest.mark.parametrize("shape", [(), (3,)])
def test_nor_from_an_array_that_may_not_have_been_made(shape):
    at = (1,) * len(shape)

    def fill(a, wanted):
        source = np.ones(shape) if wanted else None
        for i in range(len(a)):
            if source is not None:
                a[i] = source[at]

    code = compiled(fill, numbers(20), False)
    assert len(code.loads) == len(code.innermost.loads) == 1
