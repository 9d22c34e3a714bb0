"""Everyday Python that is neither a number nor an array."""

import enum
import itertools
import types

import numpy as np
import pytest

import offloom as ol


class Edge(enum.Enum):
    OPEN = 0
    CLOSED = 1


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


def test_nested_comprehensions_make_tables_that_can_be_changed(agrees):
    def common_subsequence(a, b):
        table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
        for i, x in enumerate(a):
            for j, y in enumerate(b):
                longest = max(table[i][j + 1], table[i + 1][j])
                table[i + 1][j + 1] = table[i][j] + 1 if x == y else longest
        table[0][0] = 0.5
        cube = [[[i + k for k in range(2)] for _ in b] for i in range(len(a))]
        return table, cube, [sum(row) for row in table], np.array(table)

    agrees.on_each(common_subsequence, [([1, 2, 3, 2], [2, 3, 1]), ([5] * 30, [5] * 20)])


def test_rows_that_are_one_list_are_not_taken_for_copies():
    def shared(n):
        row = [0] * n
        table = [row for _ in range(n)]
        table[0][0] = 1
        return table[1][0]

    with pytest.raises(ol.CompileError):
        ol.jit(shared)(3)


def test_closures_in_a_comprehension_share_its_variable(agrees):
    def late(x):
        adders = [lambda y: y + i for i in range(3)]  # noqa: B023
        return adders[0](x)

    agrees(late, 1)


def test_products_of_ranges_are_nested_loops(agrees):
    def visit(a):
        total = 0
        for i, j in np.ndindex(a.shape):
            a[i, j] += i - j
        for (i, j), x in np.ndenumerate(a):
            if x > 9:
                break
            total += x * i + j
        for i, step in itertools.product(range(len(a)), (-1, 1)):
            total += a[i, 0] * step * i
        return total

    agrees(visit, np.arange(12).reshape(3, 4))


def test_enums_choose_between_branches(agrees):
    def weigh(x, edge, level):
        x = x + 1 if edge is Edge.OPEN else x - edge.value
        return x * level if level == Level.HIGH and edge != Edge.OPEN else x

    agrees.on_each(weigh, [(5, edge, level) for edge in Edge for level in Level])


def test_errstate_sets_and_returned_dictionaries(agrees):
    def summary(a, k):
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = 1 / a
        return {"ratio": ratio, "small": k in {1, 2}}

    found, wanted = agrees.compiled(summary)(np.arange(3.0), 2), summary(np.arange(3.0), 2)
    assert list(found) == list(wanted)
    assert found["small"] is True
    np.testing.assert_array_equal(found["ratio"], wanted["ratio"], strict=True)


def test_a_list_argument_is_changed_in_place(agrees):
    def record(items, n):
        for i in range(n):
            if i == 3:
                return items
            items[i] = i / 2
            items.append(np.float32(i))
        return None

    agrees.on_each(record, [([1, 2, 3, 4], 2), ([1, 2, 3, 4], 5), ([], 0)])


def test_a_changed_list_with_two_names_is_an_error_and_not_two_copies():
    def bump(first, second):
        first[0] += 1
        return second[0]

    items = [1, 2]
    with pytest.raises(ValueError, match="another name"):
        ol.jit(bump)(items, items)
    assert items == [1, 2]


def test_a_tuple_grows_in_a_short_constant_loop(agrees):
    def shape_for(n):
        shape = ()
        for i in range(3):
            shape += (i * n,)
        return shape

    agrees(shape_for, 2)


def test_an_array_of_accumulators_has_their_dtype(agrees):
    def totals(a):
        items, total = [0] * len(a), 0.0
        for i in range(len(a)):
            items[i] += a[i]
            total += a[i]
        return np.array(items), np.array([total, total])

    agrees(totals, np.arange(20, dtype=np.float32))


def test_a_placeholder_left_in_a_list_is_not_given_the_wrong_dtype(agrees):
    def partly(a):
        items = [0] * len(a)
        items[0] = a[0]
        return np.array(items)

    agrees.or_stops(partly, np.ones(20, np.float32))


def test_picked_columns_are_laid_out_as_in_numpy(agrees):
    def through_ravel(m):
        picked = m[:, [0, 1, 2]]
        picked.ravel()[0] = 5
        return picked

    agrees(through_ravel, np.zeros((2, 3)))


def test_fields_are_written_back_before_a_raise():
    def count_and_fail(state):
        state.calls += 1
        raise KeyError(state.calls)

    state = types.SimpleNamespace(calls=0)
    with pytest.raises(KeyError):
        ol.jit(count_and_fail)(state)
    assert state.calls == 1


def test_long_lists_of_rows_are_read_as_tables(agrees):
    def weigh(table, edges):
        total = 0.0
        for i, j, weight in edges:
            total += table[i][j] * weight
        return total, len(table[-1]), list(table[3]), edges[2], np.array(table)

    table = [[float(i * j) for j in range(30)] for i in range(40)]
    agrees(weigh, table, [(i % 40, i % 30, i / 4) for i in range(2000)])


def test_a_decorator_passes_keywords_on(agrees):
    def doubled(function):
        def wrapper(*args, **kwargs):
            return 2 * function(*args, **kwargs) + kwargs.get("offset", 0)

        return wrapper

    @doubled
    def shift(x, offset=0):
        return x + offset

    agrees(lambda x: (shift(x), shift(x, offset=5)), 1)


def test_a_sum_of_many_mixed_numbers_compiles(agrees):
    def positive_part(a):
        parts = [max(0, a[k]) for k in range(16)]
        return sum(parts) * 0.5

    agrees.on_each(positive_part, [(np.arange(16.0) - 8,), (-np.ones(16),)], general_type=True)


def test_a_field_is_made_only_on_the_path_that_assigns_it():
    def mark(state, done):
        before = getattr(state, "converged", False)
        if done:
            state.converged = True
        return before, hasattr(state, "converged")

    compiled, state = ol.jit(mark), types.SimpleNamespace()
    assert (compiled(state, False), vars(state)) == ((False, False), {})
    assert (compiled(state, True), vars(state)) == ((False, True), {"converged": True})
    assert compiled(state, False) == (True, True)


def test_layouts_and_diagonals_follow_numpy(agrees):
    def rearrange(m, v, z):
        joined = np.concatenate((m.T, m.T))
        joined.reshape(-1)[0] = 5
        return joined, np.diag(v, 1) + np.diag(v, -1), np.diag(m, 1), m.diagonal(), z**-1

    agrees(rearrange, np.ones((2, 3)), np.arange(3.0), np.array([complex(np.inf, 0), 2]))
