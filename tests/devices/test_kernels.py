"""Each kind of kernel gives the undecorated answer, at sizes that end inside a group or a tile.

These tests are small and quick, since they also run under Oclgrind and compute-sanitizer.
"""

import math
import re

import numpy as np
import pytest

import offloom as ol
from tests import targets
from tests.comparison import assert_names_line
from tests.harness.structure import numbers


def launches(agrees, function, *arguments, **tolerance):
    with ol.profile() as profile:
        agrees(function, *arguments, **tolerance)
    return profile.to_dict()["totals"]["launches"]


def staged(function, *arguments):
    """On a GPU. A CPU's local memory is no faster than its other memory."""
    remarks = ol.jit(function).explain(*arguments, device="cuda").to_dict()["remarks"]
    return any(remark["kind"] == "staged" for remark in remarks)


# --- Grids ---


def test_a_formula_is_one_launch(agrees):
    def formula(x, y):
        return np.where(x > y, x * y - 3, np.sqrt(abs(y))) + 1

    for length in (1, 255, 1025, 2049):
        assert launches(agrees, formula, numbers(length), numbers(length)[::-1].copy()) == 1
    assert launches(agrees, formula, numbers(0), numbers(0)) == 0


def test_a_nest_of_any_shape_is_one_launch(agrees):
    def inside(a, out):
        for i in range(1, a.shape[0]):
            for j in range(a.shape[1] - 1):
                for k in range(2, a.shape[2]):
                    out[i, j, k] = a[i - 1, j + 1, k - 2] + i * 100 + j * 10 + k

    for shape in [(3, 4, 5), (2, 2, 300), (9, 8, 13), (6, 7, 70)]:
        assert launches(agrees, inside, numbers(*shape), np.zeros(shape)) == 1
    assert launches(agrees, inside, numbers(5, 6, 7).T, np.zeros((5, 6, 7)).T) == 1


def test_a_loop_that_ends_when_it_likes_stays_in_its_lane(agrees):
    def collatz(out):
        for start in range(1, len(out)):
            n = start
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                out[start] += 1

    assert launches(agrees, collatz, np.zeros(300, np.int32)) == 1


def test_an_ordered_outer_loop_moves_inside_the_lanes(agrees):
    def down_the_columns(a):
        for i in range(1, len(a)):
            for j in range(a.shape[1]):
                a[i, j] = a[i, j] - a[i - 1, j] / 2

    assert launches(agrees, down_the_columns, numbers(20, 70)) == 1


# --- Tiles in local memory ---


def test_products_are_staged_in_any_loop_order(agrees):
    def by_rows(a, b, c):
        for i in range(len(a)):
            c[i] *= 2
            for k in range(len(b)):
                for j in range(b.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]

    def shortest(a, b, c):
        for i in range(len(a)):
            for j in range(b.shape[1]):
                best = c[i, j]
                for k in range(len(b)):
                    best = min(best, a[i, k] + b[k, j])
                c[i, j] = best

    for function in (by_rows, shortest):
        arguments = numbers(33, 19), numbers(19, 67), numbers(33, 67)
        assert staged(function, *arguments)
        agrees(function, *arguments)
        agrees(function, numbers(9, 10), numbers(10, 11), numbers(9, 11))


@pytest.mark.parametrize("dtype", ["float32", "int32", "complex128"])
def test_the_product_of_matrices(agrees, dtype):
    a, b = numbers(2, 35, 17, dtype=dtype), numbers(33, 17, dtype=dtype).T
    agrees(lambda a, b: (a[0] @ b + 1, a @ b + 1), a, b, rtol=1e-6)


def test_a_convolution_is_staged_if_its_filter_fits(agrees):
    def convolve(image, weights):
        p, q = weights.shape
        out = np.empty((image.shape[0] - p + 1, image.shape[1] - q + 1))
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                total = 0.0
                for a in range(p):
                    for b in range(q):
                        total += image[i + p - 1 - a, j + b] * weights[a, b]
                out[i, j] = total
        return out

    assert staged(convolve, numbers(40, 50), numbers(3, 9))
    agrees(convolve, numbers(36, 43), numbers(3, 9))
    agrees(convolve, numbers(33, 52), numbers(1, 19))


def test_a_wide_stencil_is_staged_and_a_narrow_one_is_not(agrees):
    def wide(u, out):
        for i in range(4, u.shape[0] - 4):
            for j in range(4, u.shape[1] - 4):
                out[i, j] = u[i, j]
                for d in (-4, -2, -1, 1, 2, 4):
                    out[i, j] += u[i + d, j] - d * u[i, j + d]

    def narrow(u, out):
        out[1:-1, 1:-1] = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]

    for function, is_staged in ((wide, True), (narrow, False)):
        assert staged(function, numbers(43, 45), np.zeros((43, 45))) == is_staged
        agrees(function, numbers(43, 45), np.zeros((43, 45)))


def test_a_transposition_is_staged(agrees):
    def transposed(a):
        return a.T.copy()

    assert staged(transposed, numbers(37, 66))
    agrees(transposed, numbers(37, 66))


# --- Reductions ---


def test_reductions_of_one_array_share_two_launches(agrees):
    def summary(a, k):
        return a.sum(), a.max(), (a * a).min(), k.sum(), (k > 7).any(), np.bitwise_xor.reduce(k)

    for length in (31, 1, 2049):
        assert launches(agrees, summary, numbers(length), numbers(40, dtype=np.int8)) == 4


def test_the_first_of_equal_extremes_wins(agrees):
    def peak(a):
        best, row, column = -100.0, -1, -1
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                if a[i, j] > best:
                    best, row, column = a[i, j], i, j
        return float(best), row, column

    zeros = np.full((50, 60), -1.0)
    zeros[40, 3], zeros[45, 1], zeros[49, 59] = -0.0, 0.0, 0.0
    agrees.on_each(peak, [(numbers(50, 60),), (zeros,), (zeros - 200,)])


@pytest.mark.parametrize("shape", [(70, 9), (5, 40), (3, 300), (2, 9000), (600, 10)])
def test_rows_and_columns_of_any_length(agrees, shape):
    agrees(lambda a: (a.sum(axis=1), a.max(axis=0)), numbers(*shape))


def test_a_team_runs_each_row_of_several_passes(agrees):
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    for shape in [(40, 9), (5, 50), (3, 300)]:
        assert launches(agrees, softmax, numbers(*shape), rtol=1e-14) == 1


def test_a_team_may_loop_branch_and_write_between_its_shared_loops(agrees):
    def relax(a, steps):
        total = 0.0
        for i in range(len(a)):
            row = np.zeros(a.shape[1])
            while steps[i] < 5:
                row[:] = row + a[i, ::-1]
                a[i, 0] += 1
                steps[i] += 1
                if row.sum() > 20:
                    break
            total += row.max()
        return total

    assert launches(agrees, relax, numbers(6, 40), np.zeros(6, np.int64)) == 2


def test_a_few_long_rows_each_get_the_whole_device(agrees):
    def centred(a):
        total = 0.0
        for i in range(len(a)):
            a[i] -= a[i].max()
            total += a[i].sum()
        return total

    assert launches(agrees, centred, numbers(2, 17000)) > 4


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint32", "int16", "uint8"])
def test_histograms(agrees, dtype):
    def tally(keys, weights, sums):
        for i in range(len(keys)):
            sums[keys[i]] += weights[i]

    def peaks(keys, weights, most):
        for i in range(len(keys)):
            most[keys[i]] = np.maximum(most[keys[i]], weights[i])

    keys, weights = numbers(700, dtype=np.int64), abs(numbers(701))[1:].astype(dtype)
    for function in (tally, peaks):
        for bins in (9, 5000):
            assert launches(agrees, function, keys, weights, np.ones(bins, dtype)) == 1


def test_atomic_sums_keep_subnormals_and_the_sign_of_zero(agrees):
    def tally(keys, weights, sums):
        for i in range(len(keys)):
            sums[keys[i]] += weights[i]

    weights = np.array([1e-45, 1e-45, 0.0, -0.0], np.float32)
    for bins in (4, 9):
        agrees(tally, np.array([0, 0, 1, 2]), weights, np.full(bins, -0.0, np.float32))


# --- Scans ---


@pytest.mark.parametrize("length", [1, 2, 300, 4200])
def test_cumulative_sums_and_compaction(agrees, length):
    def evens(a, out):
        count = 3
        for i in range(len(a)):
            if a[i] % 2 == 0:
                out[count] = a[i]
                count += 1
        return count

    a = numbers(length)
    assert launches(agrees, evens, a, np.zeros(length + 3)) == 3
    agrees(lambda a: (np.cumsum(a), a[a > 0], np.cumsum(a.astype(np.int8))), a)


def test_scans_of_rows_and_over_nests(agrees):
    agrees(lambda a: (np.cumsum(a, 1), np.cumsum(a, 0), np.nonzero(a)), numbers(5, 70))


def test_a_running_sum_of_floats_that_the_user_reads_keeps_its_order(agrees):
    def running(a):
        total, out = 0.0, np.empty_like(a)
        for i in range(len(a)):
            total += a[i]
            out[i] = total
        return out

    assert launches(agrees, running, np.sin(np.arange(500.0))) == 0


# --- Arrays made inside a kernel ---


def test_each_lane_has_scratch_arrays_of_its_own(agrees):
    def best_runs(a):
        out = np.empty(len(a))
        for i in range(len(a)):
            old, new, small = np.zeros(i + 1), np.zeros(i + 1), np.zeros(12)
            other = np.zeros(a.shape[1])
            for j in range(1, a.shape[1]):
                new[j % (i + 1)] = old[0] + a[i, j]
                other[j] = max(other[j - 1], 0) + a[i, j]
                small[j % 12] += other[j]
                old, new = new, old
            out[i] = old[i] + other[-1] + small[i % 12]
        return out

    assert launches(agrees, best_runs, numbers(40, 15)) == 1


# --- Errors ---


def test_an_error_in_any_kind_of_kernel_names_its_line_and_spoils_nothing(agrees):
    def in_a_grid(a, k):
        return a[k[0], k[1]] + 1

    def in_a_reduction(a, k):
        total = 0.0
        for i in range(k.shape[1]):
            total += a[k[0, i], 0]
        return total

    def in_a_team(a, k):
        for i in range(len(a)):
            total = 0.0
            for j in range(k.shape[1]):
                total += a[i, k[0, j]]
            a[i] -= total

    def in_one_lane(a, k):
        for _ in range(3):
            a += 1
            k[0] += 0
            a[k[0, 25], 0] = 5
            a[:, 1:] = a[:, :-1] * 2

    good = abs(numbers(2, 40, dtype=np.int64))
    bad = good.copy()
    bad[0, 25] = 1000
    for function in (in_a_grid, in_a_reduction, in_a_team, in_one_lane):
        error = agrees(function, numbers(20, 20), bad, raises=IndexError)
        assert "1000" in str(error)
        assert_names_line(error, function, "k[0]," if function is in_a_grid else "k[0, ")
        agrees(function, numbers(20, 20), good)


def test_a_raise_in_a_kernel_carries_its_values_and_nothing_after_it_is_printed(agrees, capsys):
    def positive(a):
        for i in range(len(a)):
            if a[i] < 0:
                raise ValueError("negative", i, a[i], np.float32(a[i]))
        print("passed")

    a = np.ones(300)
    a[277] = -1.5
    with pytest.raises(ValueError, match="negative") as caught:
        agrees.compiled(positive)(a)
    assert caught.value.args == ("negative", 277, -1.5, -1.5)
    assert capsys.readouterr().out == ""


# --- Integers ---


def test_indices_beyond_32_bits(agrees):
    def far(start, out):
        for i in range(start, start + len(out)):
            out[i - start] = i // 3 + i % 7

    agrees.on_each(far, [(n, np.zeros(9, np.int64)) for n in (5, 2**29, 2**31 - 4, -(2**40))])


def test_arithmetic_that_needs_128_bits(agrees):
    def exactly(signed, unsigned, reals, out):
        for i in range(len(signed)):
            n, m = int(signed[i]), int(signed[-1 - i])
            out[i, 0] = n / m
            out[i, 1] = (signed[i] < unsigned[i]) + 2 * (n < float(reals[i]))
            out[i, 2] = len(range(n // 2, -(n // 2), m))

    signed = np.array([2**63 - 1, -(2**63) + 1, 2**53 + 1, -3, 7, -(2**62) - 77, 10**18 + 1, 2])
    arguments = signed, signed[::-1].astype(np.uint64), signed.astype(float), np.zeros((8, 3))
    assert launches(agrees, exactly, *arguments) == 1


def test_numbers_stay_on_the_device_between_kernels(agrees):
    def power_iteration(a, x, steps):
        size = 0.0
        for _ in range(steps):
            y = a @ x
            size = max(size / 2, math.fabs(y.max()))
            x = np.floor(y / size * 8)
        return x, size

    agrees(power_iteration, numbers(20, 20), numbers(20), 4, general_type=True)


def test_the_colours_of_a_red_black_sweep_are_one_launch_each(agrees):
    def sweep(u):
        for colour in range(2):
            for i in range(1, len(u) - 1):
                for j in range(1 + (i + colour) % 2, len(u) - 1, 2):
                    u[i, j] = u[i - 1, j] + u[i + 1, j] - u[i, j - 1] - u[i, j + 1]

    assert launches(agrees, sweep, numbers(21, 21)) == 2


def test_a_device_without_float64_says_so_and_still_runs_float32(accelerator):
    def halve(a):
        return a * 0.5

    function = ol.jit(device=accelerator)(halve)
    with targets.compiling(has_float64=False):
        with pytest.raises(ol.DeviceError, match=r"(?s)no float64.*a \* 0.5.*Use float32"):
            function(np.ones(9))
        assert function(np.ones(9, np.float32)).tolist() == [0.5] * 9


def test_an_element_that_every_row_adds_to_gets_each_part_once(agrees):
    def totals(x, sums):
        for i in range(len(x)):
            for j in range(x.shape[1]):
                sums[0] += x[i, j]
        for i in range(len(x)):
            for j in range(x.shape[1]):
                sums[1 + i % 2] = max(sums[1 + i % 2], x[i, j] * i)

    agrees(totals, numbers(300, 20, dtype=np.int64), numbers(3, dtype=np.int64))


def test_a_pipeline_of_stencils_is_one_launch_unless_it_overwrites_its_source(agrees):
    def slopes(a):
        smooth = a[:-2] + 2 * a[1:-1] + a[2:]
        return abs(smooth[:, 2:] - smooth[:, :-2])

    def edges(a):
        found = slopes(a)
        return found[1:] > found[:-1]

    def in_place(a):
        smooth = a[:-1] + a[1:]
        a[1:-1] = smooth[1:] - smooth[:-1]

    assert launches(agrees, edges, numbers(40, 37)) == 1
    assert launches(agrees, in_place, numbers(40, 37)) > 1


def test_iterations_with_launches_of_their_own_read_whole_planes(agrees, monkeypatch):
    def planes(a, out):
        for c in range(len(a)):
            sums = np.zeros((3, 13))
            for i in range(3):
                for j in range(13):
                    out[c, i, j] = a[c, i, j]
            for i in range(3):
                for j in range(13):
                    sums[i, j] = out[c, 2 - i, j]
            out[c] -= sums[1]

    def run(n):
        a, out = np.empty((n, 3, 13)), np.empty((n, 3, 13))
        a[:] = np.arange(39.0).reshape(3, 13)
        a[0] = -1
        planes(a, out)
        return out

    for name in ("mapping._LEAST_SEGMENT", "grids._LEAST_SIDE", "grids._LEAST_REUSE"):
        monkeypatch.setattr(f"offloom.plan.{name}", 1)
    monkeypatch.setattr("offloom.plan.mapping.LEAST_SHARED", 1)
    monkeypatch.setattr("offloom.plan.mapping._LAUNCH_CYCLES", 0)
    assert launches(agrees, run, 3) > 6


def test_several_histograms_share_local_memory(agrees, accelerator):
    def groups(keys, weights, sums, counts):
        for i in range(len(keys)):
            sums[keys[i]] += weights[i]
            counts[keys[i]] += 1

    keys = numbers(700, dtype=np.int64)
    for bins in (9, 5000):
        arguments = keys, numbers(700), np.ones(bins), np.ones(bins + 1, np.int32)
        assert launches(agrees, groups, *arguments) == 1
    source = ol.jit(groups).explain(*arguments, device=accelerator).source
    assert len(re.findall(r"(__local|__shared__) \w+ (sums|counts)_\d+\[", source)) == 2


def test_nested_loops_around_tiny_sums_stay_on_the_host(agrees):
    def triangle(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j] = 1 / (1 + (a[i, :j] * a[j, :j]).sum() ** 2)

    assert launches(agrees, triangle, numbers(60, 60), rtol=1e-9) == 0


def test_parts_that_begin_and_end_inside_rows_run_each_iteration_once(agrees):
    def orbits(x, visits, steps):
        for i in range(x.shape[0]):
            for j in range(1, x.shape[1]):
                value = x[i, j]
                for _ in range(steps):
                    value = 1 - value * value / 2
                x[i, j] = value
                visits[i, j] += 1

    for shape in (3, 100), (1, 300), (70, 34):
        agrees(orbits, np.sin(numbers(*shape)), np.zeros(shape, np.int32), 9)
