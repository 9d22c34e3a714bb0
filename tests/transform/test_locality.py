"""Time tiles, line buffers and cache tiles: where they apply, and that results keep their bits."""

import numpy as np
import pytest

import offloom as ol
from offloom.ir.nodes import Const, Launch, Let
from offloom.ir.traverse import nodes
from offloom.runtime.host import host_cpu
from tests.harness.structure import Code, compiled, numbers, remarks

TILED = "several steps run on each piece"


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).random(shape, dtype)


def swapping(u, new, steps):
    for _ in range(steps):
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, new = new, u


def in_place(u, source, steps):
    for t in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u[0], u[:, -1] = 1.0, u[:, -2]
        u[5, 5] += source[0, t % 7]


def renewing(u, other, steps):
    for _ in range(steps):
        new = u.copy()
        new[2:-2] = u[4:] - u[:-4] + other[2:-2]
        u = new
    return u


def staggered(e, h, steps):
    for _ in range(steps):
        e[1:] -= 0.5 * (h[1:] - h[:-1])
        h[:-1] -= 0.5 * (e[1:] - e[:-1])


@pytest.mark.parametrize("function", [swapping, in_place, renewing, staggered])
def test_time_loops_are_tiled(function, natively):
    assert TILED in remarks(function, noise(30, 30), noise(30, 30), 3)
    for shape, steps in [((9, 11), 3), ((401, 333), 37), ((70, 9001), 10), ((30, 30), 0)]:
        natively(function, noise(*shape), noise(*shape) / 2, steps)


def test_a_tile_of_steps_is_one_launch():
    code = compiled(swapping, numbers(40, 9), numbers(40, 9), 3).after("tile_time_loops")
    (launch,) = code.all(Launch)
    assert any(not loop.parallel and loop.span == launch.span for loop in Code(launch.body).loops)


def test_steps_that_reach_across_the_grid_or_print_are_not_tiled():
    def mirrored(u, new, steps):
        for _ in range(steps):
            new[:] = u[::-1, ::-1] + u
            u, new = new, u

    def normalised(u, new, steps):
        for _ in range(steps):
            new[1:] = u[:-1] + u[1:]
            u[:] = new / new.sum()

    def printing(u, new, steps):
        for t in range(steps):
            u[1:] += new[:-1]
            print(t)

    for function in (mirrored, normalised, printing):
        assert TILED not in remarks(function, noise(30, 30), noise(30, 30), 3)


def blur(image):
    return (image[:-2] + image[1:-1] + image[2:])[:, 1:] / 3


def pipeline(image):
    smooth = blur(blur(image))
    return abs(smooth[2:, 1:] - smooth[:-2, :-1]) > 0.1


def test_a_pipeline_keeps_only_a_few_rows(natively):
    assert "keeps only the rows" in remarks(pipeline, noise(30, 30), kind="fused")
    for shape in [(7, 5), (8, 300), (999, 1001)]:
        natively(pipeline, noise(*shape, dtype=np.float32))
    code = compiled(pipeline, numbers(30, 12))
    assert len(Code([s for s in code.body if s not in code.loops]).allocations) == 1


def test_a_temporary_that_is_returned_stays_whole(natively):
    def both(image):
        first = blur(image)
        return first, blur(first)

    assert "keeps only the rows" not in remarks(both, noise(30, 30), kind="fused")
    natively(both, noise(50, 40))


def test_a_transposition_runs_in_tiles(natively):
    def symmetric(a):
        return a + a.T

    assert "runs in tiles" in remarks(symmetric, noise(40, 40))
    for side in (1, 31, 257):
        natively(symmetric, noise(side, side))


def test_passes_over_one_matrix_become_one():
    def both_ways(a, x, y):
        x += a @ y
        y2 = np.zeros(len(y))
        y2 += y @ a
        return y2

    code = compiled(both_ways, numbers(9, 9), numbers(9), numbers(9))
    passes = [s for s in code.body if any(len(load.indices) == 2 for load in Code([s]).loads)]
    assert len(passes) == 1


def test_loops_that_interchange_brings_together_are_fused():
    def solve(a):
        work = np.empty_like(a)
        work[:, 0] = a[:, 0]
        for j in range(1, a.shape[1]):
            work[:, j] = a[:, j] - work[:, j - 1]
        for j in range(1, a.shape[1]):
            a[:, j] = work[:, j] - a[:, j - 1]

    (work,) = compiled(solve, numbers(9, 12)).allocations
    assert work.type.ndim == 1


def test_only_an_argument_that_is_just_filled_is_streamed(natively):
    def fill(out, flags, a):
        out[1:] = a[:-1] * 2
        flags[1:] = a[:-1] > 0.5

    def update(out, flags, a):
        out += a

    def arguments(length):
        return np.zeros(length + 3)[3:], np.zeros(length, bool), noise(length)

    assert "movnt" not in ol.jit(update).explain(*arguments(9)).source
    assert (
        "movnt" in ol.jit(fill).explain(*arguments(9)).source
    ) == host_cpu().has_streaming_stores
    for length in (1, 1000, host_cpu().shared_cache_bytes // 8 + 77):
        natively(fill, *arguments(min(length, 2**23)))


def test_a_record_that_counts_its_rows_otherwise_adds_no_lag():
    def recorded(u, v, traces):
        for t in range(traces.shape[1]):
            v[1:-1, 1:-1] = u[2:, 1:-1] + u[:-2, 1:-1] - v[1:-1, 1:-1]
            traces[:, t] = v[20:, 3]
            u, v = v, u

    code = compiled(recorded, numbers(40, 6), numbers(40, 6), np.zeros((20, 5)))
    lags = (
        let.value for let in code.after("tile_time_loops").all(Let) if let.variable.name == "slant"
    )
    constants = {abs(n.value) for lag in lags for n in nodes(lag) if isinstance(n, Const)}
    assert 0 < max(constants) <= 2
