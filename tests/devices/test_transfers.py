"""Exactly what moves between the host and a device."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import offloom as ol
from tests.harness.structure import numbers

ROWS, COLUMNS = 60, 100
ROW = COLUMNS * 8
WHOLE = ROWS * ROW


@pytest.fixture
def traffic(agrees):
    """The count and the bytes of what goes over, and of what comes back."""

    def measure(function, *arguments, **tolerance):
        with ol.profile() as measure.profile:
            agrees(function, *arguments, **tolerance)
        measure.totals = totals = measure.profile.to_dict()["totals"]
        return [
            (totals[way]["count"], totals[way]["bytes"]) for way in ("to_device", "from_device")
        ]

    return measure


def grid():
    return numbers(ROWS, COLUMNS)


def test_in_a_time_loop_the_array_goes_over_once_and_comes_back_once(traffic):
    def heat(u, steps):
        for _ in range(steps):
            u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])

    interior = WHOLE - 2 * ROW - 16
    for steps in (1, 40):
        assert traffic(heat, grid(), steps) == [(1, WHOLE), (1, interior)]
        assert traffic.totals["launches"] == 2 * steps
        assert traffic.totals["allocations"]["count"] == 2
    assert traffic(heat, grid(), 0) == [(0, 0), (0, 0)]


def test_arrays_that_swap_roles_go_over_once_each(traffic):
    def waves(old, new, steps):
        for _ in range(steps):
            new[1:-1] = old[2:] - old[:-2]
            old, new = new, old

    assert traffic(waves, grid(), grid(), 9) == [(2, 2 * WHOLE), (2, 2 * (WHOLE - 2 * ROW))]


def test_an_output_is_never_sent_and_an_input_never_returns(traffic):
    def whole(a, b, out):
        out[:] = a + b

    def interior(a, out):
        for i in range(1, len(a) - 1):
            for j in range(1, a.shape[1] - 1):
                if a[i, j] > 0:
                    out[i, j] = a[i, j]
                else:
                    out[i, j] = a[i - 1, j + 1] - a[i + 1, j - 1]

    def accumulated(a, out):
        for i in range(len(a)):
            out[i] = 0
            for j in range(a.shape[1]):
                out[i] += a[i, j]

    def flat(a, out):
        rows, columns = a.shape
        for i in range(rows):
            for j in range(columns):
                out[i * columns + j] = a[i, j]

    assert traffic(whole, grid(), grid(), grid()) == [(2, 2 * WHOLE), (1, WHOLE)]
    assert traffic(interior, grid(), grid()) == [(1, WHOLE), (1, (ROWS - 2) * (ROW - 16))]
    assert traffic(accumulated, grid(), numbers(ROWS)) == [(1, WHOLE), (1, ROWS * 8)]
    assert traffic(flat, grid(), grid().ravel()) == [(1, WHOLE), (1, WHOLE)]
    assert traffic(whole, grid(), grid(), grid() + 0j) == [(2, 2 * WHOLE), (1, 2 * WHOLE)]


def test_an_output_that_may_be_left_as_it_is_must_be_sent(traffic):
    def clipped(a, out):
        for i in range(len(a)):
            if a[i] > 0:
                out[i] = a[i]

    assert traffic(clipped, grid().ravel(), grid().ravel() + 1) == [(2, 2 * WHOLE), (1, WHOLE)]


def test_temporaries_and_zeros_exist_only_on_the_device(traffic):
    def smoothed(a):
        padded = np.zeros((len(a) + 2, a.shape[1]))
        padded[1:-1] = a
        twice = padded[2:] + padded[:-2]
        return (twice[1:] * twice[:-1]).sum(axis=1)

    assert traffic(smoothed, grid()) == [(1, WHOLE), (1, (ROWS - 1) * 8)]


def test_only_the_section_that_is_used_moves(traffic):
    def some_rows(a, first, stop):
        a[first:stop] *= 2

    def doubled(a):
        a *= 2

    assert traffic(some_rows, grid(), 10, 13) == [(1, 3 * ROW), (1, 3 * ROW)]
    assert traffic(doubled, grid()[:, 7]) == [(1, ROWS * 8), (1, ROWS * 8)]
    assert traffic(doubled, grid()[::-3]) == [(1, WHOLE // 3), (1, WHOLE // 3)]


def test_a_row_that_the_host_touches_moves_as_a_row(traffic):
    def sorting(u, steps):
        for _ in range(steps):
            u += 1
            print(u[7])
            u *= 2

    def recurrence(u, steps):
        for _ in range(steps):
            u *= 0.5
            for j in range(1, u.shape[1]):
                u[2, j] = u[2, j] - u[2, j - 1] / 2
            u += 1

    assert traffic(sorting, grid(), 5) == [(1, WHOLE), (6, WHOLE + 5 * ROW)]
    row = 20_000 * 8
    moved = traffic(recurrence, numbers(10, 20_000), 5)
    assert moved == [(6, 10 * row + 5 * (row - 8)), (6, 10 * row + 5 * row)]


def test_elements_between_kernels_are_updated_where_they_are(traffic):
    def survey(u, pulse, places):
        trace = np.empty(len(pulse))
        for t in range(len(pulse)):
            u[1:] = u[1:] - u[:-1] / 4
            u[20, 30] += pulse[t]
            for source in range(len(places)):
                u[places[source], 0] = t
            trace[t] = u[25, 30]
        return trace

    moved = traffic(survey, grid(), numbers(30), np.array([3, 9, 3]))
    assert moved == [(3, WHOLE + 30 * 8 + 3 * 8), (2, WHOLE - ROW + 8 + 30 * 8)]
    assert traffic.profile.read_backs <= 1


def test_numbers_stay_on_the_device_until_the_host_needs_one(traffic):
    def history(u, steps):
        peaks, total = np.empty(steps), 0.0
        for t in range(steps):
            u -= np.floor(u.max() / 2)
            peaks[t] = u.max()
            total += u.sum()
        return peaks, total

    assert traffic(history, grid(), 20) == [(1, WHOLE), (2, WHOLE + 20 * 8)]
    assert traffic.profile.read_backs == 1


def test_a_snapshot_moves_only_when_it_is_taken(traffic):
    def watched(u, steps):
        for t in range(steps):
            u[1:] = u[1:] - u[:-1] / 4
            if t % 10 == 9:
                print(u[4, 4])

    (over, back) = traffic(watched, grid(), 35)
    assert over == (1, WHOLE)
    assert back == (1, WHOLE - ROW)
    assert traffic.profile.read_backs == 3


def test_rows_that_are_read_in_turn_go_over_together(traffic):
    def forced(u, force):
        for t in range(len(force)):
            u[:] = u[::-1] + force[t]

    assert traffic(forced, numbers(COLUMNS), grid()) == [(2, ROW + WHOLE), (1, ROW)]


def test_a_history_needs_only_its_first_row(traffic):
    def unrolled(u):
        for t in range(len(u) - 1):
            for j in range(u.shape[1]):
                u[t + 1, j] = u[t, u.shape[1] - 1 - j] + 1

    assert traffic(unrolled, grid()) == [(1, ROW), (1, WHOLE - ROW)]


def test_helpers_share_what_is_already_there(traffic):
    def scale(a, factor):
        a[:] = a[::-1] * factor

    def twice(a, steps):
        for _ in range(steps):
            scale(a, 2)
            scale(a, 0.5)

    assert traffic(twice, grid(), 5) == [(1, WHOLE), (1, WHOLE)]


def test_one_array_under_two_names_moves_once(traffic):
    def shifted(a, b):
        a[1:] = b[:-1] + b[1:]

    a = grid()
    assert traffic(shifted, a, a) == [(1, WHOLE), (1, WHOLE - ROW)]


def test_resident_arrays_do_not_move_at_all(accelerator):
    @ol.jit
    def step(u):
        u[0, 0] = 1
        return u[1:] + u[:-1]

    u = ol.asarray(grid(), device=accelerator)
    with ol.profile() as profile:
        result = step(step(u))
    totals = profile.to_dict()["totals"]
    assert totals["to_device"]["count"] == totals["from_device"]["count"] == 0
    assert (result.numpy() == step.py_func(step.py_func(grid()))).all()


def test_threads_may_fill_their_own_columns_of_one_array(accelerator):
    @ol.jit(device=accelerator)
    def count_up(table, first, stop):
        table[:, first:stop] += 1

    table = np.zeros((200, 100))

    def work(part):
        for _ in range(30):
            count_up(table, *part)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [(0, 70), (70, 100)]))
    assert (table == 30).all()


def test_an_array_that_a_loop_fills_goes_over_if_the_loop_also_reads_ahead(traffic):
    def mirrored(a, b):
        for i in range(ROWS):
            a[i, :] = 1
            b[i, :] = a[ROWS - 1 - i, :]

    def in_the_other_arm(a, b):
        for i in range(ROWS):
            a[i, :] = 1
            if i % 2:
                b[i, :] = 2
            else:
                b[i, :] = a[ROWS - 1 - i, :]

    for function in (mirrored, in_the_other_arm):
        assert traffic(function, grid(), grid())[0][1] >= WHOLE // 2
