"""Loops that write into rows are parallel just when the rows keep their iterations apart."""

import numpy as np
import pytest

import offloom as ol
from tests.comparison import Agreement, Tolerance, assert_same_run, run
from tests.harness import Interpreted


def scaled(starts, values):
    for i in range(len(starts) - 1):
        for j in range(starts[i], starts[i + 1]):
            values[j] = values[j] * 3 + i


def centred(starts, values):
    for i in range(len(starts) - 1):
        row = values[starts[i] : starts[i + 1]]
        row -= row.sum()


def counted(starts, values):
    for i in range(len(starts) - 1):
        for k in range(starts[i + 1] - starts[i]):
            values[starts[i] + k] = i - k


def running(starts, values):
    for i in range(1, len(starts)):
        for j in range(starts[i - 1] + 1, starts[i]):
            values[j] += values[j - 1]


def zipped(starts, values):
    for i, (low, high) in enumerate(zip(starts[:-1], starts[1:])):  # noqa: B905, RUF007
        if low < high:
            values[low:high] = i
            values[low] = -1


def backwards(starts, values):
    for i in range(len(starts) - 1):
        for j in range(starts[i + 1] - 2, starts[i] - 1, -1):
            values[j] += 2 * values[j + 1]


def summed_up(starts, values):
    for i in range(len(starts) - 1):
        if starts[i] < starts[i + 1]:
            values[starts[i]] = values[starts[i] : starts[i + 1]].sum()


def by_stops(starts, values):
    stops = starts[1:].copy()
    for i in range(len(stops)):
        values[starts[i] : stops[i]] = i


def by_counts(starts, values):
    counts = np.abs(starts[1:] - starts[:-1])
    for i in range(len(counts)):
        for j in range(starts[i], starts[i] + counts[i]):
            values[j] = values[j] * 2 - i


def one_more(starts, values):
    for i in range(len(starts) - 2):
        for j in range(starts[i], starts[i + 1] + 1):
            values[j] = i


def reads_the_row_before(starts, values):
    for i in range(len(starts) - 1):
        for j in range(starts[i], starts[i + 1]):
            values[j] = values[j - 1] + 1


def marks_empty_rows(starts, values):
    for i in range(len(starts) - 1):
        values[starts[i]] = -i
        for j in range(starts[i] + 1, starts[i + 1]):
            values[j] = i


def moves_its_bounds(starts, values):
    for i in range(len(starts) - 2):
        for j in range(starts[i], starts[i + 1]):
            values[j] = i
        starts[i + 1] = 0


APART = [scaled, centred, counted, running, zipped, backwards, summed_up, by_stops, by_counts]
NEAR_MISSES = [one_more, reads_the_row_before, marks_empty_rows, moves_its_bounds]
STARTS = [
    [0, 2, 2, 7, 8, 11],
    [3, 3, 3],
    [0, 6, 2, 9, 1, 5],
    [0, 4, 2, 5],
    [-4, 0, 3, 10, 11],
    [0, 5, 40],
    [4],
    [],
]


def cases(dtype=np.int32):
    return [(np.array(starts, dtype), np.arange(12)) for starts in STARTS]


def verdicts(function, *arguments, device="cpu"):
    remarks = ol.jit(function, device=device).explain(*arguments).to_dict()["remarks"]
    line = next(r["line"] for r in remarks if "the rows given by" in r["message"])
    return {r["kind"] for r in remarks if r["line"] == line} & {"parallel", "serial", "reduction"}


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("function", APART)
def test_own_rows_make_a_loop_parallel(function, dtype):
    assert verdicts(function, *cases(dtype)[0]) == {"parallel"}


@pytest.mark.parametrize("function", APART + NEAR_MISSES)
def test_the_order_is_kept_where_rows_meet(function):
    """The interpreter runs parallel loops backwards."""
    interpreted = Interpreted(function).at("block_contractions")
    for given in cases():
        assert_same_run(run(interpreted, given), run(function, given), Tolerance())


@pytest.mark.parametrize("function", [scaled, centred, by_counts])
@pytest.mark.usually_on("cpu", "opencl")
def test_many_rows(device, function):
    lengths = np.arange(30_000 if device == "cpu" else 300) % 7
    ascending = np.cumsum(lengths).astype(np.int32)
    folded = np.r_[ascending[: len(lengths) // 2], ascending[: len(lengths) // 2]]
    many = [(starts, np.arange(2 * ascending[-1])) for starts in (ascending, folded)]
    Agreement(device).on_each(function, many + cases(), may_raise=IndexError)


def test_bounds_in_the_array_that_is_written():
    def on_itself(values):
        scaled(values[:4], values)

    Agreement("cpu")(on_itself, np.array([0, 1, 2, 5, *range(20)]))


def test_a_length_that_wraps_is_no_row():
    def fill(starts, counts, values):
        for i in range(len(starts)):
            for j in range(starts[i], starts[i] + counts[i]):
                values[j] = 1

    with np.errstate(over="ignore"):
        Agreement("cpu")(fill, np.array([0, 2]), np.array([1, 2**63 - 1]), np.zeros(4))


def products(starts, columns, left, right, terms):
    out = np.zeros(len(columns))
    for i in range(len(starts) - 1):
        for j in range(starts[i], starts[i + 1]):
            column = columns[j]
            for k in range(terms):
                out[j] += left[i, k] * right[column, k]
    return out


@pytest.mark.parametrize("terms", [0, 16])
def test_a_sum_for_each_item(device, terms):
    left, right = np.arange(48.0).reshape(3, 16), np.arange(80.0).reshape(5, 16)
    Agreement(device)(products, np.array([0, 2, 2, 5]), np.arange(5)[::-1], left, right, terms)


def test_sums_into_own_rows_need_no_private_copies():
    given = np.array([0, 2]), np.arange(2), np.ones((1, 16)), np.ones((2, 16)), 16
    assert verdicts(products, *given) == {"parallel"}
