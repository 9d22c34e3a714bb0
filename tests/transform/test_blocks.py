"""Contractions in register blocks, and eliminations whose updates are put off."""

import numpy as np
import pytest

from tests.harness.structure import Code, compiled, numbers, remarks

BLOCKED = "results in registers"


def inner_products(a, b, c):
    for i in range(len(a)):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(len(b)):
                total += a[i, k] * b[k, j]
            c[i, j] = total


def rows_of_updates(a, b, c):
    for i in range(len(a)):
        for k in range(len(b)):
            c[i] += a[i, k] * b[k]


def outer_products(a, b, c):
    for k in range(len(b)):
        c += np.outer(a[:, k], b[k])


def min_plus(a, b, c):
    c[:] = (a[:, :, None] + b).min(axis=1)


def distances(a, b, c):
    for i in range(len(a)):
        for j in range(b.shape[1]):
            c[i, j] = np.sum(abs(a[i] - b[:, j]))


@pytest.mark.parametrize(
    "function", [inner_products, rows_of_updates, outer_products, min_plus, distances]
)
def test_contractions_are_blocked_in_any_form(function, natively):
    for rows, depth, columns in [(40, 30, 50), (3, 1, 2), (17, 131, 25), (530, 9, 49)]:
        arguments = numbers(rows, depth), numbers(depth, columns), numbers(rows, columns)
        natively(function, *arguments)
    assert BLOCKED in remarks(function, *arguments)


def test_a_block_reads_each_operand_once_for_many_results():
    code = compiled(inner_products, numbers(9, 9), numbers(9, 9), numbers(9, 9))
    kernel = max((Code(loop.body) for loop in code.loops if loop.vector), key=lambda c: len(c.body))
    packed = [load for load in kernel.loads if load.array.name == "panel"]
    assert len(packed) == 1 and len(kernel.body) > 4


def test_a_triangle_is_blocked_and_the_rest_is_left_alone(natively):
    def gram(a, c):
        for i in range(len(a)):
            for k in range(a.shape[1]):
                c[i, : i + 1] += a[i, k] * a[: i + 1, k]

    assert BLOCKED in remarks(gram, numbers(70, 20), numbers(70, 70))
    natively(gram, numbers(70, 20), numbers(70, 70))


def test_a_few_channels_fill_one_vector(natively):
    def convolve(image, weights):
        out = np.empty((len(image) - 2, weights.shape[-1]), np.float32)
        for i in range(len(out)):
            out[i] = (image[i : i + 3, :, None] * weights).sum(axis=(0, 1))
        return out

    arguments = numbers(3000, 12, dtype=np.float32), numbers(3, 12, 8, dtype=np.float32)
    natively(convolve, *arguments)
    assert BLOCKED in remarks(convolve, *arguments)


def test_a_product_that_reads_its_own_result_is_not_blocked(natively):
    def shortest_paths(d):
        for k in range(len(d)):
            for i in range(len(d)):
                for j in range(len(d)):
                    d[i, j] = min(d[i, j], d[i, k] + d[k, j])

    assert BLOCKED not in remarks(shortest_paths, numbers(40, 40))
    assert "runs apart" in remarks(shortest_paths, numbers(40, 40))
    assert any(loop.vector for loop in compiled(shortest_paths, numbers(9, 9)).loops)
    for side in (1, 2, 40, 71):
        natively(shortest_paths, abs(numbers(side, side)) + numbers(side, side) % 2 / 2)
    natively(shortest_paths, numbers(12, 12))


def test_an_elimination_puts_off_its_updates(natively):
    def factor(a):
        for k in range(len(a) - 1):
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])

    assert "puts off" in remarks(factor, np.eye(9))
    for side in (1, 40, 131, 259):
        natively(factor, numbers(side, side) + 9 * side * np.eye(side), rtol=1e-9)
