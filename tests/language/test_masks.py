"""Indexing with a mask, with and without compaction."""

import numpy as np
import pytest

import offloom as ol
from offloom.ir.nodes import Store
from tests.harness import compiled, numbers

ODD = np.array([1.0, np.nan, -2.0, np.inf, 0.0, -np.inf, 4.0, -0.0, 9.0])


def iterate(z, c):
    m = abs(z) < 5
    z[m] = z[m] ** 2 + c[m]


def bump(a, b):
    a[b > 0] += 1


def invert(a, b):
    a[a > 0] = 1 / a[a > 0]


def named(a, b):
    m = b > 0
    chosen = a[m]
    chosen = chosen * 2 + b[m]
    chosen -= 1
    a[m] = np.where(chosen > 3, chosen, 0).astype(np.float32)


def total(a, b):
    return a[b > 0].sum()


def mean(a, b):
    chosen = a[b > 0]
    return chosen.mean()


def length(a, b):
    return len(a[b > 0])


def inner(a, b):
    return np.sum(a[b > 0] * b[b > 0])


def any_large(a, b):
    return (a[b > 0] > 7).any()


@pytest.mark.parametrize(
    "function", [iterate, bump, invert, named, total, mean, length, inner, any_large]
)
class TestWithoutCompaction:
    def test_is_one_vector_loop(self, function):
        code = compiled(function, numbers(40), numbers(41)[1:].copy())
        assert code.loop.parallel and code.loop.vector and not code.allocations

    def test_agrees(self, agrees, function):
        grid, other = numbers(5, 7), numbers(7, 5)[::-1].T
        vectors = [(ODD, ODD[::-1]), (ODD, ODD), (ODD, np.zeros(9)), (ODD[:0], ODD[:0])]
        agrees.on_each(function, [*vectors, (grid, other), (grid[1:], grid[:-1])])


def test_what_is_masked_out_does_not_leak(agrees):
    def summary(a):
        finite = a[np.isfinite(a)]
        return finite.sum(), finite.min(), finite.max(), finite.prod(), np.var(finite[:4] * 0)

    def spread(a):
        return a[np.isfinite(a)].std(), np.log(a[(a > 0) & (a < 99)]).sum()

    agrees(summary, ODD)
    agrees(summary, ODD[1:2], raises=ValueError)
    agrees(spread, ODD, rtol=1e-14)
    agrees(lambda a: a[a < 0].sum(initial=-0.0), np.ones(3))


def test_only_selected_elements_raise(agrees):
    def powers(a, least):
        m = a >= least
        a[m] = 2 ** a[m]
        return (3 ** (a[a > 3] - 4)).sum()

    agrees(powers, np.array([2, -1, 3, -4]), 0)
    agrees(powers, np.array([2, -1, 3, -4]), -1, raises=ValueError)


def source_changes(a, b):
    chosen = a[a > 0]
    b[:] = -1
    return chosen.sum(), a[a > 0].sum()


def mask_changes(a, b):
    m = a > 0
    chosen = a[m]
    m[:] = m[::-1]
    b[m] = chosen
    return chosen.sum()


def selection_changes(a, b):
    chosen = a[a > 0]
    chosen[::2] = 50
    b[a > 0] = chosen
    return chosen.sum()


def changes_through_a_reshape(a, b):
    chosen = a[a > 0]
    a.reshape(2, -1)[0] = 3
    return chosen.sum()


def changes_later_in_a_loop(a, b):
    chosen, sums = a[a > 0], np.zeros(3)
    for step in range(3):
        sums[step] = chosen.sum() + a[a > 0].sum()
        a += 1
    return sums


def changes_on_one_path(a, b):
    chosen = a[a > 0]
    if b[0] < 100:
        a[:] = 2
    return chosen.max()


def is_rebound(a, b):
    sums = np.zeros(3)
    for step in range(3):
        chosen = a[a > 0]
        a, b = b + 1, a
        sums[step] = chosen.sum() - a[a > 0].sum()
    return sums


def threshold_changes(a, b):
    limit = 0
    for _ in range(2):
        chosen = a[a > limit]
        limit = limit * 2 + 1
        b[:2] = chosen.sum(), a[a > limit].sum()


def is_counted_in_a_branch(a, b):
    if b[0] > 100:
        b[0] = a[a > 0].sum()
    return a[a > 0]


def changes_in_a_later_operand(a, b):
    def cleared():
        a[:] = 1
        return 2

    return (a[a > 0] * 3 * cleared()).sum()


def masks_differ(a, b):
    b[a < 0] = a[a > 0] + a[a < 0]


def selects_from_the_mask(a, b):
    m = a > 0
    m[m] = a[m] > 3
    m[m] = np.arange(m.sum()) % 2
    return m


@pytest.mark.parametrize(
    "function",
    [
        source_changes,
        mask_changes,
        selection_changes,
        changes_through_a_reshape,
        changes_later_in_a_loop,
        changes_on_one_path,
        is_rebound,
        threshold_changes,
        is_counted_in_a_branch,
        changes_in_a_later_operand,
        masks_differ,
        selects_from_the_mask,
    ],
)
def test_a_selection_is_a_copy(agrees, function):
    a = np.array([1.0, -2, 5, 4, -3, -6, 7, -1])
    agrees.on_each(function, [(a, a * 2), (a, a), (a, a[::-1])], may_raise=ValueError)


def test_a_long_chain_of_named_results_stays_small(agrees):
    def chain(a):
        v = a[a > 0]
        for _ in (0,) * 24:
            v = v * v - v
        return v.sum()

    agrees(chain, np.arange(-3, 9))


def rows(im, m):
    im[m] = im[m] * 2 - im[0, 0]
    return im[m].sum(axis=0), im[m].sum(axis=1), im[m].max(keepdims=True, initial=0), im[m]


def channel(im, m):
    im[m, 0] = 255
    im[m, -1] += im[m, 1]
    return im[m, 1:], im[m, None, 2]


def trailing(im, m):
    f = im.transpose(2, 0, 1)
    f[:, m] = f[:, m][::-1]
    f[..., m] = -f[..., m] + np.arange(3)[:, None]
    return f[:, m].sum(axis=1), f[:, m].sum(axis=0), f[1:, m]


def apart(im, m):
    im[1, :, m[0, :3]] = im[0, :, m[0, :3]] + np.arange(5)
    return im[1, :, m[0, :3]], im[m[:, 0], :, 1].sum(axis=0)


def from_a_table(im, m):
    im[m] = np.arange(m.sum() * 3).reshape(-1, 3)
    im[~m] = [1, 2, 3]


@pytest.mark.parametrize("function", [rows, channel, trailing, apart, from_a_table])
def test_a_mask_over_some_axes(agrees, function):
    im, m = numbers(4, 5, 3), numbers(4, 5) > 0
    agrees.on_each(function, [(im, m), (im, m & False), (im, m | True), (im.copy("F"), m)])


def test_a_mask_over_some_axes_is_one_nest():
    def paint(im, m):
        im[m, 0] = 255

    def stop(f, solid):
        f[:, solid] = -f[:, solid]

    mask = numbers(11, 12) > 0
    for code in (
        compiled(paint, numbers(11, 12, 13), mask),
        compiled(stop, numbers(13, 11, 12), mask),
    ):
        assert len(code.innermost.all(Store)) == 1 and not code.allocations
        assert all(loop.parallel for loop in code.loops)


def test_elements_that_others_may_write_are_left_alone(agrees):
    def centre(a, labels):
        for label in ol.prange(40):
            a[labels == label] -= label

    def bump_where(a, m):
        a[m] += 1

    agrees(centre, numbers(200_000), np.arange(200_000) % 40)
    twice = np.lib.stride_tricks.as_strided(numbers(4), (2, 4), (0, 8))
    agrees(bump_where, twice, np.arange(8).reshape(2, 4) < 3)


def test_values_and_masks_must_fit(agrees):
    def assign(a, m, values):
        a[m] = values

    a = numbers(6)
    agrees.on_each(assign, [(a, a > 0, np.ones(n)) for n in range(7)], may_raise=ValueError)
    agrees(assign, a, a > 0, np.ones((1, 1)), raises=TypeError)
    agrees(assign, a, a[1:] > 0, 1, raises=IndexError)
    agrees(assign, a.astype(np.uint8), a > 99, 300, raises=OverflowError)


def test_selections_share_the_count_and_the_places():
    def keep(m, a, b, c, d):
        return a[m], b[m], c[m], d[m]

    code = compiled(keep, numbers(30) > 0, *(numbers(30 + n)[:30].copy() for n in range(4)))
    passes = [stmt for stmt in code.body if stmt in code.loops]
    assert sum(bool(loop.reductions) for loop in passes) == 1
    assert sum(not loop.parallel for loop in passes) == 2


def test_runs_of_a_mask_are_skipped_or_taken_whole(agrees):
    def select(a, m):
        return a[m]

    lengths = [0, 64, 3, 200, 1, 1, 130, 63, 64, 65, 64, 128]
    mask = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    for shape in [(783,), (3, 261), (261, 3)]:
        for flags in (mask, ~mask, mask | True, mask & False):
            agrees(select, np.arange(783.0).reshape(shape), flags.reshape(shape))
