"""Wavefronts, rows that share an inner loop, histograms in several copies, and searches."""

import numpy as np
import pytest

from offloom.ir.nodes import Store
from tests.harness.structure import Code, compiled, numbers, remarks


def gauss_seidel(u):
    change = np.float64(0)
    for i in range(1, len(u) - 1):
        for j in range(1, u.shape[1] - 1):
            new = 0.2 * (u[i - 1, j + 1] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
            change = max(change, abs(new - u[i, j]))
            u[i, j] = new
    return change


def edit_distance(letters):
    a, b = letters[:, 0], letters[0]
    row = np.arange(len(b) + 1)
    for i in range(len(a)):
        diagonal, row[0] = row[0], i + 1
        for j in range(len(b)):
            best = min(row[j] + 1, row[j + 1] + 1, diagonal + (a[i] != b[j]))
            diagonal, row[j + 1] = row[j + 1], best
    return row


@pytest.mark.parametrize("function", [gauss_seidel, edit_distance])
def test_a_nest_of_recurrences_is_a_wavefront(function, natively):
    assert "wavefront" in remarks(function, numbers(9, 9))
    for shape in [(1, 1), (9, 4), (14, 23), (71, 1300)]:
        natively(function, numbers(*shape))


def test_a_wavefront_has_parallel_tiles_and_several_rows_in_step():
    code = compiled(gauss_seidel, numbers(9, 20)).after("form_wavefronts")
    assert [loop.parallel for loop in code.loops[:2]] == [False, True]
    assert max(len(Code(loop.body).all(Store)) for loop in code.loops[3:]) == 4


def test_a_row_that_needs_the_end_of_the_one_above_is_no_wavefront(natively):
    def snake(u):
        for i in range(1, len(u)):
            for j in range(1, u.shape[1]):
                u[i, j] = u[i, j - 1] - u[i - 1, -1]

    assert "wavefront" not in remarks(snake, numbers(9, 9))
    natively(snake, numbers(9, 30))


def test_rows_of_a_product_share_their_reads_and_updates(natively):
    def normal_equations(a, x):
        return (a @ x) @ a

    code = compiled(normal_equations, numbers(9, 11), numbers(11)).after("interleave_rows")
    inner = [Code(loop.body) for loop in code.loops if loop.vector]
    rows = [(sum(load.array.name == "a" for load in c.loads), len(c.all(Store))) for c in inner]
    assert (4, 0) in rows and (4, 1) in rows
    for shape in [(3, 5), (103, 777)]:
        natively(normal_equations, numbers(*shape), numbers(shape[1]))


def test_rows_that_update_each_others_elements_keep_their_own_loops(natively):
    def convolve(a, b):
        out = np.zeros(len(a) + len(b))
        for i in range(len(a)):
            for j in range(len(b)):
                out[i + j] += a[i] * b[j]
        return out

    assert "share each inner loop" not in remarks(convolve, numbers(9), numbers(9))
    natively(convolve, numbers(90), numbers(70))


def test_a_small_histogram_takes_turns_with_its_copies(natively):
    def count(keys, bins):
        for key in keys:
            bins[key] += 1

    keys = (np.arange(200_003) ** 2 % 251).astype(np.uint8)
    assert "takes turns" in remarks(count, keys, np.zeros(256), kind="reduction")
    for bins in (251, 256, 513):
        natively(count, keys, numbers(bins, dtype=np.int64))
    natively(count, keys, numbers(200, dtype=np.int64), raises=IndexError)


def first_above(a, level):
    i = -1
    for i in range(len(a)):
        if a[i] > level:
            break
    return i


def test_a_search_tests_blocks_in_parallel(agrees):
    def scaled(a, level):
        a *= 2
        return first_above(a, level)

    code = compiled(first_above, numbers(9), 3.0)
    assert code.loop.vector and [operator for _, operator in code.loop.reductions] == ["min"]
    for level in (-1, 31, 33, 160, 1001, 700_000, 10**7):
        agrees(scaled, np.arange(400_000.0), level)
    agrees(scaled, np.zeros(0), 0)


def test_a_search_that_counts_as_it_goes_stays_as_it_is():
    def until_full(a, room):
        for i in range(len(a)):
            room -= a[i]
            if room < 0:
                return i
        return -1

    assert not compiled(until_full, numbers(9), 3.0).loop.vector
