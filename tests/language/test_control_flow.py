"""Loops, branches and early exits."""

import itertools

import numpy as np

from tests.language.samples import LARGE, whole


def test_ranges_take_any_start_stop_and_step(agrees):
    def visit(start, stop, step):
        digest = 0
        for i in range(start, stop, step):
            digest = (digest * 31 + i) % 1009
        for i in reversed(range(start, stop, step)):
            digest = (digest * 31 + i) % 1009
        return digest, len(range(start, stop, step))

    cases = itertools.product([-5, 0, 7], [-6, 0, 7, 8], [-3, -1, 0, 1, 2, 100])
    agrees.on_each(visit, cases, may_raise=ValueError)
    agrees(visit, np.int8(-100), np.uint8(200), np.int32(7))


def test_a_range_near_the_largest_int_ends(agrees):
    def last(start, stop, step):
        seen = 0
        for i in range(start, stop, step):
            seen = i
        return seen

    top = 2**63 - 1
    agrees.on_each(last, [(top - 5, top, 4), (-top, top, 2**62), (-top + 5, -top, -4)])


def test_changing_the_index_or_bound_in_the_body_does_not_change_the_range(agrees):
    def meddle(a, n):
        for i in range(n):
            n -= 1
            i += 2
            a[i] += n
        for i in range(int(a[0])):
            a[0] += 1
            for i in range(2):  # noqa: B007
                a[1] += 1
            a[2] += i
        return n, i

    agrees(meddle, np.full(10, 3.0), 6)


def test_loop_variables_keep_their_last_values(agrees):
    def last(a, n):
        i = -1
        for i in range(0, n, 3):
            a[i] += 1
        for x in a:
            if x > 5:
                break
        for j, row in enumerate(a.reshape(2, -1)):
            row[0] = j
        return i, x, j, row

    agrees.on_each(last, [(whole(10), n) for n in (0, 1, 9, 10)])


def test_iteration_over_an_array_sees_writes_but_not_rebinding(agrees):
    def carry(a):
        for i, x in enumerate(a[:-1]):
            a[i + 1] += x
        total = a[0]
        for x in a:
            a = a[1:] * 2
            total += x
        return total, a

    agrees(carry, whole(12))


def test_enumerate_zip_and_reversed_nest_and_stop_at_the_shortest(agrees):
    def walk(a, b, rows):
        digest = a[0]
        for i, (x, y) in enumerate(zip(a, reversed(b), strict=False), start=3):
            digest = digest * 0.5 + i * x - y
        for k, (first, second), pair in zip(range(9, 0, -2), rows, enumerate(b), strict=False):
            digest = digest * 0.5 + k * first - second * pair[0] + pair[1]
        return digest

    sizes = [(5, 5, 5), (3, 8, 1), (8, 3, 9), (1, 0, 0)]
    agrees.on_each(walk, [(whole(m), whole(n), whole(r, 2)) for m, n, r in sizes])


def test_a_strict_zip_raises_on_unequal_lengths(agrees):
    def dot(a, b):
        total = a[0]
        for x, y in zip(a, b, strict=True):
            total += x * y
        return total

    agrees.on_each(dot, [(whole(3), whole(n)) for n in (2, 3, 4)], may_raise=ValueError)


def test_a_loop_runs_over_a_tuple_of_any_items(agrees):
    def neighbours(grid, a, b):
        total = grid[1, 1]
        for di, dj in ((-1, 0), (1, 0), (0, -1), (0, 1)):
            if dj > 0:
                break
            total += grid[1 + di, 1 + dj]
        for array in (a, b):
            array += 1
        for weight in (1, 0.5, True):
            total *= weight
        return total, weight

    agrees(neighbours, whole(3, 3), whole(2, dtype="int8"), whole(2, 2))


def test_else_runs_only_when_a_loop_was_not_broken(agrees):
    def search(a, wanted):
        for i in range(len(a)):
            if a[i] == wanted:
                break
        else:
            i = -1
        j = 0
        while j < len(a):
            j += 1
            if a[j - 1] < wanted:
                continue
            break
        else:
            return i, -j
        return i, j

    agrees.on_each(search, [(np.arange(n), wanted) for n in (0, 5) for wanted in (-1, 0, 4, 5)])


def test_break_and_continue_in_an_else_belong_to_the_outer_loop(agrees):
    def count_primes(limit, most):
        count = 0
        for n in range(2, limit):
            for d in range(2, n):
                if n % d == 0:
                    break
            else:
                count += 1
                if count == most:
                    break
                continue
            limit -= 1
        return count, n, limit

    agrees.on_each(count_primes, [(3, 5), (50, 5), (50, 100)])


def test_return_leaves_all_loops_at_the_first_match(agrees):
    def first_above(a, limit):
        for i in range(a.shape[0]):
            j = 0
            while True:
                if a[i, j] > limit:
                    return i, j
                a[i, j] = 0
                j += 1
                if j == a.shape[1]:
                    break
        return None

    agrees.on_each(first_above, [(whole(300, 300), limit) for limit in (-100, 8, 100)])


def test_a_while_loop_of_varying_length_works_inside_a_large_loop(agrees):
    def collatz(steps):
        for start in range(1, len(steps)):
            n = start
            while n != 1:
                n = 3 * n + 1 if n % 2 else n // 2
                steps[start] += 1

    def skip(a):
        for i in range(len(a)):
            if a[i] < 0:
                continue
            elif a[i] == 0:
                pass
            else:
                a[i] *= 2
            a[i] += 1

    agrees(collatz, np.zeros(3000, "int32"))
    agrees(skip, whole(LARGE))


def test_and_and_or_give_an_operand(agrees):
    def choose(x, y):
        return x and y, x or y, not x, (x and y) or x, x if y else -x, bool(x)

    agrees.on_each(choose, itertools.product([0, 3, -1], repeat=2))
    agrees.on_each(choose, itertools.product([0.0, -0.0, 2.5, np.nan], repeat=2))
    agrees.on_each(choose, itertools.product([0, 3], [0.0, 2.5]), general_type=True)


def test_only_an_array_of_one_element_has_a_truth_value(agrees):
    def positive(a):
        if a > 0:
            return 1
        return 0

    cases = [(np.array(values),) for values in ([1.0], [-1.0], [1.0, 2.0])]
    agrees.on_each(positive, cases, may_raise=ValueError)


def test_a_function_may_return_different_kinds_of_thing(agrees):
    def anything(case, a):
        if case == 0:
            return a
        if case == 1:
            return a[0], "first"
        if case == 2:
            return a.reshape(2, 2) > 0
        if case == 3:
            return ()

    agrees.on_each(anything, [(case, whole(4)) for case in range(5)])
