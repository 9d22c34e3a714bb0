"""Binding, rebinding and the order of evaluation."""

import itertools

import numpy as np

from tests.comparison import assert_names_line
from tests.language.samples import noise, whole


def test_a_variable_may_change_its_type(agrees):
    def morph(x):
        before = x
        x = x / 2
        x = np.full(3, x)
        x = x[None] > 1
        x = x, before
        return x

    agrees(morph, 5)


def test_a_type_that_changes_in_a_loop_is_right_in_every_iteration(agrees):
    def settle(a, out):
        x = 0.1
        for i in range(len(a)):
            out[i] = x * 3
            x = x * 0.5 + a[i]
        return x

    def ripple(n):
        first, second, third = 2**53 + 1, 2**53 + 3, 0.5
        odd = 0
        for _ in range(n):
            odd += int(first % 2)
            first, second = second, third
        return odd

    agrees(settle, noise(5, dtype="float32"), np.zeros(5))
    agrees.on_each(ripple, [(n,) for n in range(5)])


def test_a_type_that_depends_on_the_path_keeps_that_paths_arithmetic(agrees):
    def either(narrow, a):
        x = a[0] if narrow else 100
        return x + x

    def clamp(x):
        if x < 0:
            x = 0
        return x * 2, max(x, 1)

    def inverse(python, a):
        x = 0.0 if python else a[0]
        return 1 / x

    for flag in (True, False):
        agrees(either, flag, np.array([100], "int8"), general_type=True)
    agrees.on_each(clamp, [(-1.5,), (0.25,), (1.5,)], general_type=True)
    cases = [(flag, np.zeros(1)) for flag in (True, False)]
    agrees.on_each(inverse, cases, may_raise=ZeroDivisionError, general_type=True)


def test_an_array_whose_dtype_or_rank_depends_on_the_path_is_right_or_refused(agrees):
    def halve(a, times):
        for _ in range(times):
            a = a / 2
        return a

    def flatten(a, wanted):
        if wanted:
            a = a.ravel()
        return a + 1

    for n in (0, 2):
        agrees.or_stops(halve, whole(3, dtype="int32"), n)
        agrees.or_stops(flatten, whole(2, 2), n)


def test_a_variable_may_start_as_none(agrees):
    def smallest(a):
        best = None
        for x in a:
            if best is None or x < best:
                best = x
        return best

    agrees.on_each(smallest, [(whole(0),), (whole(9),)])


def test_reading_an_unbound_variable_raises(agrees):
    def use(a, n, flag):
        for i in range(n):
            a[i] = 1
        if flag:
            doubled = a * 2
        a[0] = 1 + i
        return doubled

    agrees(use, whole(3), 2, True)
    assert_names_line(agrees(use, whole(3), 0, True, raises=UnboundLocalError), use, "1 + i")
    agrees(use, whole(3), 2, False, raises=UnboundLocalError)


def test_a_variable_may_be_bound_by_an_earlier_iteration(agrees):
    def differences(a, first):
        for i in range(len(a)):
            current = a[i]
            if i >= first:
                a[i] -= previous  # noqa: F821
            previous = current  # noqa: F841

    agrees(differences, whole(9), 1)
    agrees(differences, whole(9), 0, raises=UnboundLocalError)


def test_tuples_unpack_swap_slice_and_compare(agrees):
    def shuffle(a, pair):
        (x, y), z = pair, a[0]
        x, y = y, x + y
        a[0], a[1] = a[1], a[0]
        first, *rest = (x, y, z)
        [rows] = a.shape
        joined = (*pair, first) + pair  # noqa: RUF005
        return joined[1:], joined[-1], len(joined), rest, rows, pair == (1, 2), 2 in pair

    agrees.on_each(shuffle, [(whole(3), (1, 2)), (whole(3), (3, 4))])


def test_a_tuple_takes_an_index_known_only_at_run_time(agrees):
    def pick(a, i):
        return (10, 20, 30)[i], a.shape[i]

    agrees.on_each(pick, [(whole(2, 3, 4), i) for i in range(-4, 4)], may_raise=IndexError)


def test_unpacking_an_array_checks_its_length(agrees):
    def norm(point):
        x, y, z = point
        return x * x + y * y + z * z

    agrees.on_each(norm, [(whole(n),) for n in (2, 3, 4)], may_raise=ValueError)


def test_targets_are_assigned_from_left_to_right(agrees):
    def assign(a, rows):
        i = 0
        i, a[i] = 2, 7
        i = a[i] = 4
        first = second = np.zeros(2)
        first[0] = 1
        rows[0], rows[1] = rows[1], rows[0]
        return i, first, second

    agrees(assign, whole(5), whole(2, 3))


def test_an_augmented_assignment_changes_an_array_but_rebinds_a_number(agrees):
    def update(a):
        alias, element, row = a, a[0, 0], a[1]
        alias += 1
        element += 1
        row *= 2
        alias = alias + 1
        alias += 1
        return alias, element, row

    agrees(update, whole(2, 2))


def test_swapped_buffers_end_up_where_python_leaves_them(agrees):
    def diffuse(old, new, steps):
        for _ in range(steps):
            new[1:-1] = (old[:-2] + old[2:]) / 2
            old, new = new, old
        return old

    cases = [(noise(50), np.zeros(50), steps) for steps in range(4)]
    agrees.on_each(diffuse, [*cases, (noise(100)[::2], np.zeros(50), 3)])


def test_arrays_rebound_in_a_loop_may_change_length_and_outlive_their_names(agrees):
    def halve(a):
        previous = oldest = a
        while len(a) > 1:
            oldest, previous = previous, a[1:]
            half = len(a) // 2
            a = a[:half] + a[half : 2 * half]
        return a, previous, oldest

    def shrink(a):
        while len(a):
            a += 1
            a = a[1::2]
        return a

    agrees.on_each(halve, [(whole(n),) for n in (1, 2, 5, 1000)])
    agrees(shrink, whole(100))


def test_an_array_made_in_a_loop_is_new_each_time(agrees):
    def keep(n, wanted):
        kept = np.ones(3)
        for i in range(n):
            fresh = np.zeros(3)
            fresh[i % 3] += kept.sum() + i
            if i == wanted:
                kept = fresh
        return kept, fresh

    agrees.on_each(keep, [(5, wanted) for wanted in (-1, 1, 4)])


def take(counter):
    counter[0] += 1
    return counter[0]


def test_operands_arguments_and_targets_are_evaluated_in_pythons_order(agrees):
    def digits(first, second):
        return 10 * first + second

    def ordered(counter, a):
        mixed = counter[0] + 10 * take(counter) + 100 * counter[0]
        a[take(counter)] = take(counter)
        a[take(counter)] += take(counter)
        counter[0] += take(counter)
        return mixed, digits(second=take(counter), first=take(counter)), counter[0]

    agrees(ordered, np.zeros(1, "int64"), np.zeros(10))


def test_an_array_expression_is_evaluated_where_it_stands(agrees):
    def timing(a):
        computed_first = (a * 2) + take(a)
        read_afterwards = a + take(a)
        saved = a + 1
        a[1] = 100
        return computed_first, read_afterwards, saved * 2

    agrees(timing, whole(4))


def test_short_circuits_skip_their_effects_and_chains_evaluate_once(agrees):
    def effects(counter, low, high):
        inside = low < take(counter) <= high < take(counter) + 2
        both = low > 0 and take(counter) > 0
        either = high > 0 or take(counter) > 0
        chosen = take(counter) if low else -take(counter)
        while take(counter) < 8:
            counter[1] += 1
        return bool(inside), bool(both), bool(either), chosen

    cases = itertools.product([0, 1], [0, 1, 5])
    agrees.on_each(effects, [(np.zeros(2, "int64"), *case) for case in cases])


def test_an_assignment_expression_binds_in_the_middle_of_a_statement(agrees):
    def walrus(x):
        total = x + (x := x * 2) + x
        while (x := x // 2) > 1:
            total += x
        return total, x

    agrees(walrus, 21)


def test_a_list_that_was_appended_to_can_be_rebound(agrees):
    def levels(n):
        frontier, widest = [0], []
        while frontier:
            following = []
            for node in frontier:
                following.extend([child for child in (2 * node + 1, 2 * node + 2) if child < n])
            if len(following) > len(widest):
                widest = following
            frontier = following
        return widest

    agrees.on_each(levels, [(40,), (0,)])


def test_a_list_cannot_grow_once_it_is_rebound(agrees):
    def afterwards(n):
        kept = [0]
        for i in range(n):
            kept = new = []
            new.append(i)
        return kept

    def next_time_round(n):
        growing, kept, total = [], [0], 0
        for i in range(n):
            growing.append(i)
            total += len(kept)
            kept = growing
        return total

    agrees.or_stops(afterwards, 30)
    agrees.or_stops(next_time_round, 30)
