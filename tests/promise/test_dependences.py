"""Loops give the sequential answer, and `explain` says which run in parallel and why not."""

import json
import math

import numpy as np
import pytest

import offloom as ol
from tests.comparison import line_of
from tests.language.samples import LARGE, noise, whole


def remarks(compiled, kind, *arguments):
    found = compiled.explain(*arguments).to_dict()["remarks"]
    return [remark for remark in found if remark["kind"] == kind]


def recurrence(values):
    for i in range(1, len(values)):
        values[i] = 0.5 * values[i - 1] + 1


def scale(values, out):
    for i in range(len(values)):
        out[i] = 2 * values[i]


def histogram(counts, keys, weights):
    for i in range(len(keys)):
        counts[keys[i]] += weights[i]


def test_a_recurrence_runs_in_order_and_explain_quotes_the_access(agrees):
    agrees(recurrence, noise(LARGE))
    compiled = agrees.compiled(recurrence)
    assert not remarks(compiled, "parallel", noise(LARGE))
    (remark,) = remarks(compiled, "serial", noise(LARGE))
    assert "values[i - 1]" in remark["message"]
    assert remark["line"] in (line_of(recurrence, "for i"), line_of(recurrence, "0.5 *"))
    assert remark["message"] in str(compiled.explain(noise(LARGE)))


def test_an_independent_loop_is_parallel_and_vectorised(agrees, device):
    arguments = noise(LARGE), np.zeros(LARGE)
    agrees(scale, *arguments)
    for kind in ("parallel", "vector") if device == "cpu" else ["parallel"]:
        found = remarks(agrees.compiled(scale), kind, *arguments)
        assert (__file__, line_of(scale, "for i")) in [(r["file"], r["line"]) for r in found]


def test_explain_is_plain_data_and_does_not_run_the_function(agrees, device):
    out = np.zeros(LARGE)
    report = agrees.compiled(scale).explain(noise(LARGE), out)
    data = json.loads(json.dumps(report.to_dict()))
    assert not out.any()
    assert (data["function"], data["device"], data["source"]) == ("scale", device, report.source)
    assert report.source.strip()
    assert all(remark.keys() >= {"file", "line", "kind", "message"} for remark in data["remarks"])


def test_a_sum_is_reported_as_a_parallel_reduction(agrees):
    def total(a):
        s = 0.0
        for i in range(len(a)):
            s += a[i]
        return s

    agrees(total, whole(LARGE))
    assert remarks(agrees.compiled(total), "reduction", whole(LARGE))
    assert remarks(agrees.compiled(total), "parallel", whole(LARGE))


@pytest.mark.parametrize("dtype", ["float64", "int8"])
def test_a_histogram_is_parallel_and_right(agrees, dtype):
    for bins in (1, 16, 2 * LARGE):
        keys = whole(LARGE, dtype="int64", low=-bins, high=bins)
        arguments = whole(bins, dtype=dtype), keys, whole(LARGE, dtype=dtype)
        agrees(histogram, *arguments)
    assert remarks(agrees.compiled(histogram), "parallel", *arguments)


def test_a_histogram_that_is_its_own_weights_or_keys_runs_in_order(agrees):
    keys = np.arange(LARGE)[::-1].copy()
    weights = whole(LARGE, dtype="int64")
    agrees(histogram, weights, keys, weights)
    agrees(histogram, keys, keys, np.full(LARGE, -1))


def test_a_histogram_whose_counts_are_read_runs_in_order(agrees):
    def ranks(keys):
        seen = np.zeros(10, np.int64)
        out = np.empty_like(keys)
        for i in range(len(keys)):
            out[i] = seen[keys[i]]
            seen[keys[i]] += 1
        return out

    agrees(ranks, whole(LARGE, dtype="int64"))


def test_in_a_scatter_the_last_write_wins(agrees):
    def scatter(out, keys):
        for i in range(len(keys)):
            out[keys[i]] = i

    agrees(scatter, np.zeros(10), whole(LARGE, dtype="int64"))


def test_a_distance_known_only_at_run_time_is_respected(agrees):
    def shifted(a, distance):
        for i in range(70, len(a) - 70):
            a[i] = a[i + distance] + 1

    agrees.on_each(shifted, [(whole(100_003), d) for d in (-64, -8, -3, -1, 0, 1, 3, 64)])


def test_dependences_through_computed_subscripts_are_respected(agrees):
    def tangled(a, b, c, d, stride):
        n = len(a)
        for i in range(n):
            a[i] += a[n - 1 - i]
        for i in range(n // 2):
            b[2 * i] = b[i] + 1
        for i in range(n):
            c[i // 2] = c[i % 1000] - i
        for i in range(n):
            d[i * stride] = d[0] + 1

    agrees.on_each(tangled, [(*(whole(100_003) for _ in "abcd"), stride) for stride in (0, 1)])


def test_nests_are_not_interchanged_or_split_against_their_dependences(agrees):
    def sweeps(seidel, skewed, mirrored):
        n = len(seidel)
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                seidel[i, j] = (seidel[i - 1, j] + seidel[i, j - 1] + seidel[i + 1, j + 1]) / 3
        for j in range(1, n):
            for i in range(n - 1):
                skewed[i, j] = skewed[i + 1, j - 1] + 1
        for i in range(n):
            for j in range(n):
                mirrored[i, j] = mirrored[j, i] + 1

    agrees(sweeps, *(noise(400, 400, seed=seed) for seed in range(3)))


def test_shortest_paths_and_lu_update_in_place(agrees):
    def floyd_warshall(d):
        for k in range(len(d)):
            for i in range(len(d)):
                for j in range(len(d)):
                    d[i, j] = min(d[i, j], d[i, k] + d[k, j])

    def lu(a):
        for k in range(len(a)):
            a[k + 1 :, k] /= a[k, k]
            for i in range(k + 1, len(a)):
                a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]

    agrees(floyd_warshall, whole(60, 60, low=1, high=99))
    agrees(lu, noise(150, 150) + 150 * np.eye(150), rtol=1e-13)


def test_a_scalar_that_is_set_only_sometimes_is_not_private(agrees):
    def fill_forward(a):
        last = a[0]
        for i in range(len(a)):
            if a[i] > 8:
                last = a[i] + i
            a[i] = last
        return last

    agrees(fill_forward, whole(LARGE))


def test_private_scalars_and_scratch_arrays_end_with_their_last_values(agrees):
    def rows(a, scratch):
        out = np.empty(len(a))
        found = -1
        for i in range(len(a)):
            t = a[i, 0] * 2
            for j in range(len(scratch)):
                scratch[j] = a[i, j] + t
            out[i] = scratch[0] * scratch[-1]
            if t > 16:
                found = i
        return out, t, found, i

    agrees(rows, whole(50_000, 4), np.zeros(4))


def test_a_scratch_array_that_is_only_partly_overwritten_is_not_private(agrees):
    def ragged(lengths):
        scratch = np.zeros(10)
        out = np.empty(len(lengths))
        for i in range(len(lengths)):
            for j in range(lengths[i]):
                scratch[j] = i
            out[i] = scratch[8]
        return out

    agrees(ragged, whole(100_003, dtype="int64"))


def test_a_filter_with_a_running_position_keeps_its_order(agrees):
    def positives(a):
        count = 0
        for i in range(len(a)):
            if a[i] > 0:
                a[count] = a[i]
                count += 1
        return a[:count]

    agrees(positives, whole(LARGE))


def test_statements_are_not_fused_across_a_dependence(agrees):
    def stages(a, b):
        before = a + 1
        a[:] = b * 2
        b[:-1] = a[1:] + before[:-1]
        for i in range(len(a)):
            a[i] = b[i] - b[-1 - i]
        return before - a.max(), a - a[0]

    agrees(stages, whole(LARGE), whole(LARGE, seed=1))


def test_prange_computes_what_range_does(agrees):
    def permute(a, where, out):
        total = 0.0
        for i in ol.prange(len(a)):
            out[where[i]] = a[i]
            total += a[i]
        for i in ol.prange(len(a) - 1, 0, -3):
            a[i] = i
        return total

    arguments = whole(LARGE), np.random.default_rng(0).permutation(LARGE), np.zeros(LARGE)
    agrees(permute, *arguments)
    parallel = remarks(agrees.compiled(permute), "parallel", *arguments)
    assert line_of(permute, "prange(len(a))") in [remark["line"] for remark in parallel]


def test_a_provable_race_under_prange_is_refused(agrees):
    def racy(a):
        for i in ol.prange(1, len(a)):
            a[i] = a[i - 1] + 1

    with pytest.raises(ol.CompileError, match=r"a\[i - 1\]"):
        agrees.compiled(racy)(whole(LARGE))


def test_an_error_ends_a_while_loop_that_runs_in_lanes(agrees):
    def settle(a):
        for i in range(len(a)):
            x = float(a[i])
            while True:
                x = math.sqrt(x - 2.0)
                if x < 0.1:
                    break
            a[i] = x

    agrees(settle, np.full(64, 5.0), raises=ValueError)


def test_an_empty_range_whose_length_would_wrap_is_empty(agrees):
    def mix(low, high):
        bits, total = 0, 0.0
        for i in range(low, high):
            bits ^= i
            total += i
        return bits, total

    agrees(mix, 5, -(2**63))


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_the_place_of_an_extreme_is_found_in_parallel_and_is_the_first(agrees, dtype):
    def lowest(grid, start):
        best, row, column = start, -1, -1
        for i in range(grid.shape[0]):
            for j in range(grid.shape[1]):
                if grid[i, j] < best:
                    best, row, column = grid[i, j], i, j
        return best, row, column

    grid = whole(400, 300, dtype=dtype)
    late = np.maximum(grid, 0)
    late[-1, -2:] = -1
    cases = [(data, grid.dtype.type(start)) for data in (grid, late) for start in (99, -99)]
    agrees.on_each(lowest, cases)
    assert remarks(agrees.compiled(lowest), "reduction", *cases[0])
