"""Recursive functions do what they do undecorated."""

import sys

import numpy as np
import pytest

import offloom as ol


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def factorial(n):
    if n > 1:
        return n * factorial(n - 1)
    return 1


def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, ackermann(m, n - 1) if n else 1)


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def halves(x):
    """Its type depends on the path, and the order of its additions shows."""
    if len(x) < 2:
        return x[0] if len(x) else 0
    return halves(x[: len(x) // 2]) + halves(x[len(x) // 2 :])


def extent(x, low, high):
    if high - low == 1:
        return x[low], x[low], 1
    left, right = extent(x, low, (low + high) // 2), extent(x, (low + high) // 2, high)
    return min(left[0], right[0]), max(left[1], right[1]), left[2] + right[2]


def area(f, a, b, whole, tolerance):
    middle = (a + b) / 2
    left, right = (f(a) + f(middle)) * (b - a) / 4, (f(middle) + f(b)) * (b - a) / 4
    if abs(left + right - whole) < tolerance:
        return left + right
    return area(f, a, middle, left, tolerance) + area(f, middle, b, right, tolerance)


def integral(tolerance):
    return area(lambda x: 1 / (x * x + 0.01), -1.0, 2.0, 0, tolerance)


def queens(columns, row):
    if row == len(columns):
        return 1
    found = 0
    for column in range(len(columns)):
        if all(columns[r] != column and abs(columns[r] - column) != row - r for r in range(row)):
            columns[row] = column
            found += queens(columns, row + 1)
    return found


def weight(starts, values, node):
    total = values[node]
    for child in range(starts[node], starts[node + 1]):
        total += weight(starts, values, child)
    return total


def all_weights(starts, values):
    out = np.empty_like(values)
    for node in range(len(values)):
        out[node] = weight(starts, values, node)
    return out


def quicksort(a):
    if len(a) > 1:
        pivot, below = a[-1], 0
        for i in range(len(a)):
            if a[i] < pivot or i == len(a) - 1:
                a[i], a[below] = a[below], a[i]
                below += 1
        for half in ol.prange(2):
            quicksort(a[below:] if half else a[: below - 1])


def merge_sort(a, spare, low, high):
    if high - low < 2:
        return
    middle = (low + high) // 2
    for half in ol.prange(2):
        merge_sort(a, spare, middle if half else low, high if half else middle)
    i, j = low, middle
    for k in range(low, high):
        if j == high or (i < middle and a[i] <= a[j]):
            spare[k], i = a[i], i + 1
        else:
            spare[k], j = a[j], j + 1
    a[low:high] = spare[low:high]


def transform(x):
    if len(x) == 1:
        return x.copy()
    even, odd = transform(x[::2]), transform(x[1::2])
    return np.concatenate((even + odd, even - odd))


def sorted_copy(x):
    if len(x) < 2:
        return x
    rest = x[1:]
    return np.concatenate((sorted_copy(rest[rest < x[0]]), x[:1], sorted_copy(rest[rest >= x[0]])))


def orders(starts):
    before, after, clock = [], np.zeros(len(starts) - 1, int), 0

    def visit(node):
        nonlocal clock
        before.append(node)
        for child in range(starts[node], starts[node + 1]):
            clock = 5 if child == 3 else clock
            visit(child)
        after[node] = clock
        clock += 1

    visit(0)
    return before, after, clock


def in_order(node):
    return [] if node > 20 else in_order(2 * node) + [node] + in_order(2 * node + 1)  # noqa: RUF005


def height(node):
    return 0 if node > 40 else 1 + max([height(2 * node + k) for k in (1, 2)])


def tree(n):
    lengths = np.random.default_rng(n).integers(1, 5, n)
    return np.minimum(1 + np.r_[0, np.cumsum(lengths)], n)


VALUES = np.random.default_rng(0).random(300)
CASES = [
    (fibonacci, 14),
    (factorial, 20),
    (ackermann, 2, 3),
    (is_even, 101),
    (halves, VALUES.astype(np.float32)),
    (extent, VALUES, 0, 300),
    (integral, 1e-4),
    (queens, np.zeros(6, int), 0),
    (weight, tree(300), np.arange(300), 0),
    (all_weights, tree(60), np.arange(60)),
    (quicksort, VALUES),
    (merge_sort, VALUES, np.zeros(300), 0, 300),
    (transform, VALUES[:64]),
    (sorted_copy, VALUES[:40]),
    (orders, tree(50)),
    (in_order, 1),
    (height, 0),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_each_kind(agrees, case):
    agrees(*case)


def test_more_calls_than_are_unfolded(device):
    assert ol.jit(fibonacci, device=device)(25 if device != "cuda" else 17) in (75025, 1597)
    if device != "cuda":
        x = np.random.default_rng(1).random((2, 50_000))
        expected = np.sort(x)
        ol.jit(quicksort, device=device)(x[0])
        ol.jit(merge_sort, device=device)(x[1], np.empty(50_000), 0, 50_000)
        assert (x == expected).all()


def test_errors_are_pythons(agrees):
    agrees(fibonacci, 1)
    agrees(extent, VALUES, 0, 301, raises=IndexError)
    agrees(extent, VALUES, 5, 5, raises=RecursionError)
    agrees(is_even, -1, raises=RecursionError)
    agrees(all_weights, np.array([0, 1, 2]), np.zeros(2), raises=RecursionError)

    def endless(n):
        return endless(n + 1)

    agrees(endless, 0, raises=RecursionError)


def test_the_limit_is_pythons():
    compiled, usual = ol.jit(is_even), sys.getrecursionlimit()
    with pytest.raises(RecursionError, match="test_recursion"):
        compiled(10**6)
    sys.setrecursionlimit(2 * 10**6)
    try:
        assert compiled(10**6)
    finally:
        sys.setrecursionlimit(usual)


@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        (CASES[0], "parallel", "all threads"),
        (CASES[8], "parallel", "all threads"),
        (CASES[9], "parallel", "all threads"),
        (CASES[10], "parallel", "all threads"),
        (CASES[11], "parallel", "all threads"),
        (CASES[1], "serial", "only one other"),
        (CASES[2], "serial", "depends on the result"),
        (CASES[7], "serial", "not in a prange"),
    ],
)
def test_explain_says_whether_calls_run_in_parallel(case, kind, words):
    remarks = ol.jit(case[0]).explain(*case[1:]).to_dict()["remarks"]
    assert any(remark["kind"] == kind and words in remark["message"] for remark in remarks)
