"""Explicit kernels in Python, and `jit` functions that call kernels of both kinds."""

import numpy as np
import pytest

import offloom as ol

BLOCK = 32


def block_sums(x, sums):
    for group in ol.outer(len(sums)):
        part = ol.shared(BLOCK, x.dtype)
        for lane in ol.inner(BLOCK):
            at = group * BLOCK + lane
            part[lane] = x[at] if at < len(x) else 0
        alive = BLOCK // 2
        while alive:
            ol.barrier()
            for lane in ol.inner(BLOCK):
                if lane < alive:
                    part[lane] += part[lane + alive]
            alive //= 2
        sums[group] = part[0]


def laplacian(d, u, out):
    n = len(d)
    for e in ol.outer(len(u)):
        flux, own = ol.shared((n, n)), ol.shared((n, n))
        for j in ol.inner(n):
            for i in ol.inner(n):
                total = 0.0
                for m in range(n):
                    total += d[i, m] * u[e, j, m]
                flux[j, i] = total
                own[j, i] = u[e, j - 1, i] // 2
        for j in ol.inner(n):
            for i in ol.inner(n):
                total = own[j, i]
                for m in range(n):
                    total += d[m, i] * flux[j, m]
                out[e, j, i] = total


def test_a_kernel_does_what_it_does_undecorated(agrees):
    agrees(block_sums, np.arange(100, dtype=np.float32), np.zeros(4, np.float32))


def test_every_size_of_a_shared_array_gets_its_own_code(device):
    compiled, random = ol.kernel(laplacian, device=device), np.random.default_rng(0)
    for n in (5, 3) if device != "cpu" else (5, 3, 8, 9, 2, 5):
        d, u = (random.integers(-5, 5, shape).astype(float) for shape in ((n, n), (3, n, n)))
        out, expected = np.zeros_like(u), np.zeros_like(u)
        compiled(d, u, out)
        laplacian(d, u, expected)
        np.testing.assert_array_equal(out, expected)


def test_an_index_out_of_range_is_pythons_error(agrees):
    def lookup(table, keys, out):
        for row in ol.outer(len(keys)):
            for lane in ol.inner(1, 20):
                out[row, lane] = table[keys[row, lane]]

    keys = np.arange(-30, 30).reshape(3, 20)
    agrees(lookup, np.arange(30.0), keys, np.zeros((3, 20)))
    agrees(lookup, np.arange(30.0), keys + 1, np.zeros((3, 20)), raises=IndexError)


def test_what_python_could_not_run_alike_is_refused():
    def waits(x):
        for g in ol.outer(2):
            for t in ol.inner(4):
                ol.barrier()
                x[g, t] = 0

    def sums(x):
        total = 0.0
        for g in ol.outer(2):
            total += x[g, 0]
        return total

    def bare(x):
        for t in ol.inner(4):
            x[0, t] = 0

    for function, words in ((waits, "barrier"), (sums, "share `total`"), (bare, "inside outer")):
        with pytest.raises(ol.CompileError, match=words):
            ol.kernel(function)(np.zeros((2, 4)))


STAGES = ol.loads("""
@kernel void square(int n, const double *x, double *y) {
  for (int i = 0; i < n; ++i; @tile(64, @outer, @inner)) y[i] = x[i] * x[i];
}
@kernel void shift(int n, double a, const double *x, double *y) {
  for (int b = 0; b < (n + 63) / 64; ++b; @outer) for (int t = 0; t < 64; ++t; @inner) {
    const int i = 64 * b + t;
    if (i < n) y[i] = x[i] + a;
  }
}
@kernel void mirror(int rows, const double *x, double *y) {
  for (int r = 0; r < rows; ++r; @outer) {
    @shared double s[8];
    for (int t = 0; t < 8; ++t; @inner) s[t] = x[8 * r + t];
    for (int t = 0; t < 8; ++t; @inner) y[8 * r + t] = s[7 - t] + t;
  }
}""")


@ol.kernel
def halve(x, y):
    for group in ol.outer((len(x) + 63) // 64):
        for lane in ol.inner(64):
            if (i := group * 64 + lane) < len(x):
                y[i] = x[i] / 2


def pipeline(x, out):
    squares, shifted = np.empty_like(x), np.empty_like(x)
    STAGES.square(len(x), x, squares)
    STAGES.shift(len(x), 1.0, squares, y=shifted)
    halve(shifted, out)


def test_kernels_that_share_data_become_one_launch(accelerator):
    x, out = ol.asarray(np.arange(1000.0), device=accelerator), ol.empty(1000, device=accelerator)
    fused = ol.jit(pipeline, device=accelerator)
    fused(x, out)
    with ol.profile() as profile:
        fused(x, out)
    totals = profile.to_dict()["totals"]
    assert (totals["launches"], totals["allocations"]["count"]) == (1, 0)
    np.testing.assert_array_equal(out.numpy(), (np.arange(1000.0) ** 2 + 1) / 2)


def test_the_cpu_makes_no_intermediate_array_either():
    assert "allocate" not in ol.jit(pipeline).explain(np.ones(1000), np.ones(1000)).source


def test_a_time_loop_around_a_kernel(agrees):
    def steps(u, count):
        v = np.empty_like(u)
        for _ in range(count):
            STAGES.mirror(len(u) - 1, u[1:] * 2, v[1:])
            v[0] = u[-1]
            u, v = v, u
        return u.sum(axis=0)

    agrees(steps, np.arange(40.0).reshape(5, 8), 3)


def test_only_what_is_written_comes_back(accelerator):
    x, y = np.arange(800.0), np.zeros(800)
    with ol.use(accelerator), ol.profile() as profile:
        STAGES.mirror(100, x, y)
    totals = profile.to_dict()["totals"]
    assert totals["to_device"]["bytes"] == totals["from_device"]["bytes"] == 6400


def test_groups_do_not_share_an_array_unawares():
    def hoisted(x, make):
        row = make(16)
        for b in ol.outer(len(x)):
            for t in ol.inner(16):
                row[t] = x[b, t]
            for t in ol.inner(16):
                x[b, t] = row[15 - t]

    for make, message in (ol.shared, "belongs inside"), (np.empty, "all groups write and read"):
        with pytest.raises(ol.CompileError, match=message):
            ol.kernel(hoisted)(np.ones((100, 16)), make)


def test_arguments_that_overlap_keep_the_order(device):
    def shift(x, y):
        for b in ol.outer(len(x) // 8):
            for t in ol.inner(8):
                y[8 * b + t] = x[8 * b + t] + 1

    a = np.zeros(4097)
    ol.kernel(shift, device=device)(a[:-1], a[1:])
    assert a.tolist() == list(range(4097))


def test_a_groups_arrays_may_be_zeroed_empty_or_sized_by_numpy(device):
    def mirror(x, width, none):
        for b in ol.outer(len(x)):
            zeros, row, unused = np.zeros(16), ol.shared(width), ol.shared(none)
            for t in ol.inner(8):
                zeros[2 * t] = row[t] = x[b, t]
            for t in ol.inner(none):
                unused[t] = 1
            for t in ol.inner(16):
                x[b, t] = zeros[15 - t] + row[t // 2]

    expected = np.arange(80.0).reshape(5, 16)
    x = expected.copy()
    mirror(expected, np.int32(8), 0)
    ol.kernel(mirror, device=device)(x, np.int32(8), 0)
    assert (x == expected).all()


def test_a_huge_array_of_a_group_is_refused_on_a_device():
    def reverse(x):
        for b in ol.outer(len(x)):
            row = ol.shared(x.shape[1])
            for t in ol.inner(len(row)):
                row[t] = x[b, t]
            for t in ol.inner(len(row)):
                x[b, t] = row[len(row) - 1 - t]

    with pytest.raises(ol.CompileError, match="8,800,000 bytes"):
        ol.kernel(reverse, device="opencl")(np.zeros((2, 1_100_000)))
