"""Loops around a `prange` that stay in one kernel."""

import numpy as np
import pytest

import offloom as ol
from tests import targets
from tests.comparison import Agreement


def levels(starts, targets, costs):
    depths = np.full(len(starts) - 1, -1)
    now, following, tail = np.empty_like(depths), np.empty_like(depths), np.zeros(1, np.int64)
    depths[0] = now[0] = 0
    size, depth, total, dearest = 1, 0, 0.0, -1.0
    while size:
        depth += 1
        tail[0] = 0
        for i in ol.prange(size):
            total += costs[now[i]]
            dearest = max(dearest, costs[now[i]])
            for target in targets[starts[now[i]] : starts[now[i] + 1]]:
                if ol.atomic.compare_exchange(depths, target, -1, depth) == -1:
                    following[ol.atomic.add(tail, 0, 1)] = target
        now, following = following, now
        size = int(tail[0])
    return depths, total, dearest, following[0]


def layers(widths):
    """Each vertex is reached from one of the layer before."""
    firsts = np.cumsum([0, *widths])
    parents = [
        f + np.arange(n) * w // n for f, w, n in zip(firsts, widths, widths[1:], strict=False)
    ]
    counts = np.bincount(np.concatenate(parents), minlength=firsts[-1])
    return np.r_[0, counts.cumsum()], np.arange(1, firsts[-1]), np.arange(firsts[-1]) % 97.0


WIDTHS = [1, 3, 40, 600, 1500, 1300, 513, 512, 700, 2, *[1] * 20]


def launches(function, *arguments):
    with ol.profile() as p:
        function(*arguments)
    return p.to_dict()["totals"]["launches"]


@pytest.mark.parametrize("widths", [WIDTHS, [*WIDTHS, 1], [1, 5000, 20_000, 3, 1]])
def test_steps_of_all_sizes(accelerator, widths):
    Agreement(accelerator)(levels, *layers(widths), general_type=True)


def test_swapping_two_queues_needs_no_host(accelerator):
    assert launches(ol.jit(levels, device=accelerator), *layers(WIDTHS)) <= 5


def test_a_failure_in_any_group_ends_them_all(accelerator):
    starts, edges, costs = layers(WIDTHS)
    for edge in (700, 1500, 2100):
        with pytest.raises(IndexError, match="test_traversals"):
            ol.jit(levels, device=accelerator)(starts, np.where(edges == edge, 10**6, edges), costs)


def test_more_groups_than_the_device_holds_do_not_deadlock(accelerator):
    def same(starts, edges, costs):
        return levels(starts, edges, costs)

    arguments = layers([1, 40, 2000, 30_000, 9, 1])
    with targets.compiling(units=40):
        Agreement(accelerator)(same, *arguments, general_type=True)
    if accelerator == "cuda":
        assert launches(ol.jit(same, device=accelerator), *arguments) <= 5
