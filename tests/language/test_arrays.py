"""Creating arrays, and taking views of them."""

import itertools

import numpy as np
import pytest

from tests.language.samples import layouts, read_only, whole


def test_arrays_are_created_with_numpys_default_dtypes(agrees):
    def create(n):
        return (
            (np.zeros(n), np.ones((n, 2), np.int8), np.zeros((2, n), dtype=bool), np.zeros(())),
            (np.full(n, 7), np.full((n, n), 0.5), np.full(n, 2.9, "int32"), np.full(n, True)),
            (np.empty((n, 3), complex).shape, np.eye(n), np.eye(n, 4, k=1, dtype=int)),
            (np.identity(n), np.ones([n, 1]), np.zeros((n, 2), order="F").T),
        )

    agrees.on_each(create, [(0,), (1,), (3,), (-1,)], may_raise=ValueError)


def test_an_impossible_size_raises(agrees):
    def allocate(n):
        return np.zeros((n, n))

    with pytest.raises((MemoryError, ValueError)):
        agrees.compiled(allocate)(2**32)
    agrees(allocate, 2**29, raises=MemoryError)


def test_arrays_are_created_like_others(agrees):
    def create(a):
        blank = np.empty_like(a)
        blank.fill(3)
        return blank, np.zeros_like(a), np.ones_like(a, dtype=np.float32), np.full_like(a, 2.5)

    agrees.on_each(create, [(whole(2, 3, dtype="int16"),), (read_only(whole(3, 2).T),)])


def test_arange_and_linspace_give_numpys_lengths_and_bits(agrees):
    def ranges(start, stop, step):
        return np.arange(stop), np.arange(start, stop), np.arange(start, stop, step)

    def spaced(start, stop, n):
        return np.linspace(start, stop, n), np.linspace(start, stop, n, endpoint=False)

    agrees.on_each(ranges, [(0, 10, 3), (10, -3, -4), (5, 5, 1), (5, 0, 1)])
    agrees.on_each(ranges, [(0.0, 1.0, 0.1), (1.0, 1.3, 0.1), (0.3, -7.7, -0.7)])
    agrees(ranges, 0, 5, 0, raises=ZeroDivisionError)
    cases = itertools.product([0.1, 7.3], [7.3, -1.0], [-1, 0, 1, 2, 49])
    agrees.on_each(spaced, cases, may_raise=ValueError)


def test_array_builds_from_nested_sequences_and_copies(agrees):
    def build(a, x):
        return (
            (np.array([1, 2]), np.array([1, x]), np.array([[a[0], 1], [2, 3]]), np.array(x)),
            (np.array((True, False)), np.array([1, 2], dtype=np.uint8), np.array([a, a * 2])),
            (np.array(a), np.asarray(a), np.asarray(a, np.float64), np.copy(a)),
            (np.ascontiguousarray(a), np.ascontiguousarray(a[::2]), np.array([])),
        )

    agrees(build, whole(4, dtype="float32"), 2.5)


def test_arrays_describe_themselves(agrees):
    def describe(a):
        return a.shape, a.ndim, a.size, len(a), a.dtype, a.itemsize, a.T.shape[-1], np.shape(a[0])

    agrees.on_each(describe, [(whole(2, 3, 4, dtype="int16"),), (whole(3, 0).T.T,)])


def test_limits_of_dtypes_are_available(agrees):
    def limits(a):
        return np.finfo(a.dtype).eps, np.iinfo(np.int32).max, np.inf, np.nan, a.dtype.type(2)

    agrees(limits, whole(1, dtype="float32"))


def test_slices_clamp_their_bounds(agrees):
    def cut(a, start, stop, step):
        return a[start:stop], a[start:], a[:stop], a[start:stop:step], a[::step], a[start::step]

    bounds = [-(2**63), -9, -5, -1, 0, 2, 5, 9, 2**63 - 1]
    cases = itertools.product([whole(0), whole(5)], bounds, bounds, [-7, -2, -1, 0, 1, 3])
    agrees.on_each(cut, cases, may_raise=ValueError)


def test_subscripts_mix_indices_slices_ellipses_and_new_axes(agrees):
    def views(a, i):
        where = (i, 1)
        return (
            (a[i], a[i, 1], a[:, i], a[..., i], a[i, ..., None], a[None, :, None, 1], a[...]),
            (a[::-1, 1:, ::2][i], a[i][1][2], a[where], a[i, 1, 2, ...], a[1:][1:][:, :-1]),
        )

    agrees.on_each(views, [(whole(3, 4, 5), i) for i in (0, -1, 3)], may_raise=IndexError)


def test_writes_through_views_reach_the_array(agrees):
    def paint(a):
        a[0] = 1
        a[:, -1] = np.arange(len(a))
        a[1::2, ::-2] *= 3
        a.T[1][2:4] = (7, 8)
        a[2, :2] = [0.5, 1.5]
        for row in a[3:]:
            row -= row[0]
        a[5:2] = 99

    agrees.on_each(paint, [(a,) for a in layouts()])


def test_transposes_are_views(agrees):
    def transposes(a):
        return (
            (a.T, a.transpose(), a.transpose(1, 0, 2), np.transpose(a, (2, 0, -2)), a[0, 0].T),
            (np.swapaxes(a, 0, -1), np.moveaxis(a, 0, 2), np.expand_dims(a, 1), np.flip(a, 1)),
        )

    agrees(transposes, whole(2, 3, 4))


def test_reshape_is_a_view_where_numpy_makes_one_and_a_copy_elsewhere(agrees):
    def reshape(a, rows, columns):
        reshaped = a.reshape(rows, columns)
        reshaped[0, 0] += 100
        return reshaped, a.reshape(-1), np.reshape(a, (2, -1, 1)), a.ravel(), a.flatten()

    shapes = [(6, 4), (4, 6), (1, 24), (-1, 2), (3, -1), (5, 5), (-1, 5), (-1, -1), (0, -1)]
    cases = [(a, *shape) for a in layouts(6, 4) for shape in shapes]
    agrees.on_each(reshape, cases, may_raise=ValueError)


def test_reshape_uses_c_order_whatever_the_layout_of_a_temporary(agrees):
    def flatten(a):
        return (a.T * 2).reshape(-1), (a + 1).T.ravel(), a[:0].reshape(3, 0), a[:1, :1].reshape(())

    agrees(flatten, whole(3, 4))


def test_a_result_inherits_the_layout_that_decides_whether_ravel_copies(agrees):
    def write_through(a):
        computed, like, copied = a * 2, np.zeros_like(a), a.copy()
        computed.ravel()[0] = 100
        like.ravel()[0] = 100
        copied.ravel()[0] = 100
        return computed, like, copied

    agrees.on_each(write_through, [(a,) for a in layouts()[:3]])


def test_broadcast_to_makes_a_read_only_view(agrees):
    def stretch(a, write):
        view = np.broadcast_to(a, (2, 3))
        if write:
            view[0, 0] = 1
        return view

    cases = itertools.product([whole(1), whole(2), whole(3)], [False, True])
    agrees.on_each(stretch, cases, may_raise=ValueError)


def test_arrays_are_joined(agrees):
    def join(a, b):
        return np.concatenate((a, b)), np.concatenate([a, b], axis=1), np.stack((a, b), axis=-1)

    cases = [(whole(2, 3), whole(*shape, dtype="int8")) for shape in [(2, 3), (2, 4)]]
    agrees.on_each(join, cases, may_raise=ValueError)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, k: a[k],
        lambda a, k: a[a > 0],
        lambda a, k: a[k, k],
        lambda a, k: a[[0, 2]],
        lambda a, k: a[k + 2],
    ],
    ids=["rows", "mask", "pairs", "list", "out of range"],
)
def test_reading_by_an_array_of_indices_is_right_or_refused(agrees, function):
    agrees.or_stops(function, whole(3, 3), np.array([2, -1, 0, 0]))


def test_writing_by_an_array_of_indices_is_right_or_refused(agrees):
    def repeated(a, k):
        a[k] += 1

    def masked(a):
        a[a < 0] = 0

    agrees.or_stops(repeated, whole(3), np.array([2, -1, 0, 0]))
    agrees.or_stops(masked, whole(9))
