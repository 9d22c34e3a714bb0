"""Plain loops that append get threads, and keep their order."""

import numpy as np
import pytest

import offloom as ol
from tests.comparison import Agreement


def close_pairs(x):
    firsts, gaps, total = [-1], [], 0
    for i in range(len(x)):
        for j in range(max(i - 40, 0), i):
            if abs(x[i] - x[j]) < 3:
                firsts.append(i)
                gaps.append(complex(i - j, x[j]))
                total += j
    return np.array(firsts), np.array(gaps), total


def selected(x):
    return np.array([3 * value for value in x if value % 5])


def in_two_places(x):
    found, marks = [], np.zeros(len(x))
    for i in range(len(x)):
        found.append(i)
        if x[i] > 50:
            marks[i] = 1
            found.extend([-i, -2 * i])
    return np.array(found), marks


def records(x):
    found = [-1]
    for value in x:
        if value > found[-1]:
            found.append(value)
    return np.array(found)


def numbered(x):
    found = []
    for value in x:
        if value > 50:
            found.append(len(found) + value)
    return np.array(found)


def until(x):
    found = []
    for value in x:
        if value == 77:
            break
        found.append(value)
    return np.array(found)


def numbers(count):
    return np.arange(count) * 37 % 101


def first_verdict(function):
    remarks = ol.jit(function).explain(numbers(99)).to_dict()["remarks"]
    return next(r["kind"] for r in remarks if r["kind"] in ("parallel", "serial"))


@pytest.mark.parametrize(
    ("function", "verdict"),
    [
        *((function, "parallel") for function in (close_pairs, selected, in_two_places)),
        *((function, "serial") for function in (records, numbered, until)),
    ],
)
def test_lists_are_in_the_order_of_the_loop(function, verdict):
    assert first_verdict(function) == verdict
    most = 8_000 if function is close_pairs else 150_000
    Agreement("cpu").on_each(function, [(numbers(count),) for count in (60, most)])


def test_a_list_for_each_iteration_leaves_the_outer_loop_parallel():
    def longest(x):
        out = np.zeros(len(x), int)
        for i in range(len(x)):
            own = []
            for j in range(x[i]):
                if j % 3:
                    own.append(j)
            out[i] = len(own)
        return out

    remarks = ol.jit(longest).explain(numbers(99)).to_dict()["remarks"]
    outer = longest.__code__.co_firstlineno + 2
    assert "parallel" in {r["kind"] for r in remarks if r["line"] == outer}


def test_the_callers_list_has_what_came_before_a_raise():
    def collect(x, found):
        for value in x:
            if value < 0:
                raise ValueError("negative")
            found.append(value)

    x, found = np.ones(150_000, int), [5]
    x[100_000] = -1
    with pytest.raises(ValueError, match="negative"):
        ol.jit(collect)(x, found)
    assert len(found) == 100_001


def test_explain_names_the_real_obstacle():
    def smoothed(x):
        found = [0]
        for i in range(1, len(x)):
            found.append(i)
            x[i] += x[i - 1]
        return len(found)

    remarks = ol.jit(smoothed).explain(numbers(99)).to_dict()["remarks"]
    (reason,) = (remark["message"] for remark in remarks if remark["kind"] == "serial")
    assert "x[i] += x[i - 1]" in reason
