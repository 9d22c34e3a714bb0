"""A loop is parallel when no two of its iterations meet."""

import pytest

from tests.harness import compiled, numbers

SUBSCRIPTS = {
    "own element": (lambda i, n: (i, i), True),
    "even and odd": (lambda i, n: (2 * i, 2 * i + 1), True),
    "two halves": (lambda i, n: (i, i + n), True),
    "unequal factors that never meet": (lambda i, n: (2 * i, 4 * i + 1), True),
    "neighbour": (lambda i, n: (i + 1, i), False),
    "the next even": (lambda i, n: (2 * i + 2, 2 * i), False),
    "halves that share an element": (lambda i, n: (i + n - 1, i), False),
    "mirror": (lambda i, n: (i, n - i), False),
    "shared by two": (lambda i, n: (i // 2, i // 2), False),
    "unequal factors that meet": (lambda i, n: (2 * i, 3 * i + 1), False),
}


@pytest.mark.parametrize(("subscripts", "parallel"), SUBSCRIPTS.values(), ids=SUBSCRIPTS)
def test_subscripts(subscripts, parallel):
    def update(a, n):
        for i in range(n):
            written, read = subscripts(i, n)
            a[written] = 1 - a[read]

    assert compiled(update, numbers(50), 12).loop.parallel == parallel


@pytest.mark.parametrize(("overhang", "parallel"), [(False, True), (True, False)])
def test_flat_rows(overhang, parallel):
    width = (lambda m: m + 1) if overhang else (lambda m: m)

    def update(a, n, m):
        for i in range(n):
            for j in range(width(m)):
                a[i * m + j] = 1 - a[i * m + j]

    assert compiled(update, numbers(200), 11, 12).loops[0].parallel == parallel


def test_one_triangle_is_apart_from_the_other():
    def mirror(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j] = a[j, i]

    assert all(loop.parallel for loop in compiled(mirror, numbers(12, 12)).loops)


def test_an_index_that_the_loop_carries_orders_it():
    def keep(a, out):
        k = 0
        for x in a:
            if x > 0:
                out[k] = x
                k += 1

    assert not compiled(keep, numbers(20), numbers(20)).loop.parallel
