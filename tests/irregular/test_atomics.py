"""Atomic operations and appends in `prange` loops."""

import numpy as np
import pytest

import offloom as ol


def size_for(device):
    """Enough for threads, and little enough for the double."""
    return 200_000 if device == "cpu" else 700


@pytest.mark.parametrize("dtype", ["int32", "uint8", "int64", "float32", "float64", "bool"])
def test_no_update_is_lost(device, agrees, dtype):
    def update(keys, values, table):
        for i in ol.prange(len(keys)):
            ol.atomic.add(table, (0, keys[i]), values[i])
            ol.atomic.min(table[1], keys[i], values[i])
            ol.atomic.max(table, (2, -1 - keys[i]), values[i])

    random = np.random.default_rng(0)
    keys, values = random.integers(0, 5, (2, size_for(device)))
    agrees(update, keys, values.astype(dtype), np.full((3, 5), 2).astype(dtype))


@pytest.mark.parametrize("dtype", ["int32", "int16", "float64"])
def test_just_one_iteration_sees_each_old_value(device, dtype):
    @ol.jit(device=device)
    def race(keys, owners, marks, counter, tickets):
        wins = firsts = 0
        for i in ol.prange(len(keys)):
            wins += int(ol.atomic.compare_exchange(owners, keys[i], 0, 1 + i % 100) == 0)
            firsts += int(ol.atomic.exchange(marks, keys[i], 7) == 0)
            tickets[ol.atomic.add(counter, 0, 1)] = i
        return wins, firsts

    n = size_for(device)
    owners, marks, tickets = np.full(50, -0.0).astype(dtype), np.zeros(50, dtype), np.empty(n, int)
    assert race(np.arange(n) % 50, owners, marks, np.zeros(1, int), tickets) == (50, 50)
    assert sorted(tickets) == list(range(n)) and owners.all() and (marks == 7).all()


def test_a_counter_that_the_function_makes_is_shared(device, agrees):
    def count(keys):
        tally, seen = np.zeros(1, np.int64), np.zeros(len(keys), np.int64)
        for i in ol.prange(len(keys)):
            seen[ol.atomic.add(tally, 0, 1)] += keys[i] // keys[i]
        return tally[0], seen.sum()

    agrees(count, np.arange(1, 10 * size_for(device)))


def test_outside_a_prange_they_come_in_order(agrees):
    def ranks(keys):
        counts, out = np.zeros(4, np.int32), np.empty_like(keys)
        for i in range(len(keys)):
            out[i] = ol.atomic.add(counts, keys[i], 1.9)
        return out, ol.atomic.compare_exchange(counts, 0, 25, -1), counts

    agrees(ranks, np.arange(100) % 4)


def test_their_errors_are_pythons(agrees):
    def add(table, index, value):
        for _ in ol.prange(3):
            ol.atomic.add(table, index, value)

    agrees(add, np.zeros(3), 3, 1, raises=IndexError)
    agrees(add, np.zeros((3, 3)), 1, 1, raises=TypeError)
    agrees(add, np.zeros(3, np.int8), 1, 300, raises=OverflowError)
    agrees(add, np.broadcast_to(0.0, 3), 1, 1, raises=ValueError)


@pytest.mark.parametrize("in_one_place", [True, False])
def test_an_iterations_appends_stay_in_step(device, in_one_place):
    def together(x):
        rows, pairs = [], [-1, -1]
        for i in ol.prange(len(x)):
            if x[i]:
                rows.append(i)
                pairs.append(i)
                rows.append(-i)
                pairs.append(i + 1)
        return np.array(rows), np.array(pairs[2:])

    def apart(x):
        rows, pairs = [], []
        for i in ol.prange(len(x)):
            rows.extend([i, -i] if x[i] else [0, 0])
            if x[i]:
                pairs.extend([i, i + 1])
            else:
                pairs.extend([0, 1])
        return np.array(rows), np.array(pairs)

    compiled = ol.jit(together if in_one_place else apart, device=device)
    rows, pairs = compiled(np.arange(size_for(device)) % 3)
    assert len(rows) > 400 and (rows[::2] == pairs[::2]).all()
    assert (-rows[1::2] == pairs[1::2] - 1).all() and (rows[::2] == -rows[1::2]).all()


def search(starts, targets, source):
    depths = np.full(len(starts) - 1, -1, np.int32)
    depths[source] = 0
    frontier, level, edges = [np.int64(source)], 0, 0
    while len(frontier):
        level += 1
        following = []
        for i in ol.prange(len(frontier)):
            for e in ol.prange(starts[frontier[i]], starts[frontier[i] + 1]):
                v = targets[e]
                edges += 1
                if depths[v] < 0 and ol.atomic.compare_exchange(depths, v, -1, level) == -1:
                    following.append(v)
        frontier = following
    return depths, edges


def test_a_work_queue(device, agrees):
    n, random = size_for(device) // 4, np.random.default_rng(1)
    starts = np.r_[0, np.cumsum(random.integers(0, 8, n))]
    starts[1:] += 3
    agrees(search, starts, random.integers(0, n, starts[-1]), 0)
    kinds = {
        r["kind"]
        for r in ol.jit(search).explain(starts, starts, 0, device=device).to_dict()["remarks"]
    }
    assert "parallel" in kinds


def close_pairs(x):
    firsts, gaps = [-1], []
    for i in ol.prange(len(x)):
        for j in range(i):
            if abs(x[i] - x[j]) < 0.01:
                firsts.append(i)
                gaps.append(complex(i, j) if j % 2 else 0.5)
    return firsts, gaps


def orbits(seen):
    steps = []
    for i in ol.prange(1, 300):
        while i > 1 and ol.atomic.exchange(seen, i, True) == 0:
            steps.append(i)
            i = i // 2 if i % 2 == 0 else 3 * i + 1
    return (steps,)


@pytest.mark.parametrize(
    ("function", "argument"),
    [(close_pairs, np.random.default_rng(2).random(400)), (orbits, np.zeros(40_000, bool))],
)
def test_lists_get_every_item(device, function, argument):
    got = ol.jit(function, device=device)(argument.copy())
    for mine, theirs in zip(got, function(argument.copy()), strict=True):
        assert sorted(map(repr, mine)) == sorted(map(repr, theirs))


def test_a_loop_that_reads_its_list_runs_in_order(agrees):
    def lengths(n):
        items = []
        for i in ol.prange(n):
            items.append(len(items) + i)
        return items

    agrees(lengths, 100_000)
