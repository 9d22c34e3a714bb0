"""OKL's constructs give what their loops give when they run in order."""

import numpy as np
import pytest

import offloom as ol

RANDOM = np.random.default_rng(8)

OPERATOR = """
@kernel void apply(const int count, @restrict const int *list, @ restrict const real *D,
                   const real *q, real *out) {
  for (int e = 0; e < count; ++e; @outer(0)) {
    @shared real s_D[N][N], s_q[N][N];
    @exclusive real column[N], sum;
    @exclusive int element;
    for (int j = 0; j < N; ++j; @inner(1)) for (int i = 0; i < N; ++i; @inner(0)) {
      element = list[e];
      s_D[j][i] = D[j * N + i];
      for (int k = 0; k < N; ++k) column[k] = q[((element * N + k) * N + j) * N + i];
    }
    #pragma unroll N
    for (int k = 0; k < N; ++k) {
      for (int j = 0; j < N; ++j; @inner(1)) for (int i = 0; i < N; ++i; @inner(0)) {
        s_q[j][i] = column[k];
        sum = 0;
        for (int m = 0; m < N; ++m) sum += s_D[k][m] * column[m];
      }
      @barrier("local");
      for (int j = 0; j < N; ++j; @inner(1)) for (int i = 0; i < N; ++i; @inner(0)) {
        for (int m = 0; m < N; ++m) sum += s_D[i][m] * s_q[j][m] + s_D[j][m] * s_q[m][i];
        out[((element * N + k) * N + j) * N + i] = sum;
      }
    }
  }
}
"""


@pytest.mark.parametrize(("n", "real"), [(5, np.float64), (8, np.float32)])
def test_an_element_operator(device, n, real):
    apply = ol.loads(OPERATOR, {"N": n, "real": real}, device=device).apply
    d, q = (RANDOM.integers(-4, 5, shape).astype(real) for shape in ((n, n), (6, n, n, n)))
    out, chosen = np.zeros_like(q), np.array([4, 0, 3], np.int32)
    apply(3, chosen, d, q, out)
    terms = ("km,emji->ekji", "jm,ekmi->ekji", "im,ekjm->ekji")
    expected = sum(np.einsum(term, d, q) for term in terms)
    expected[[1, 2, 5]] = 0
    np.testing.assert_array_equal(out, expected)


def test_a_reduction_in_strides_and_a_tree(device):
    source = """
    @kernel void dot(int groups, long n, const double *x, const double *y, double *sums) {
      @outer for (int g = 0; g < groups; g++) {
        @shared volatile double part[64];
        @inner for (int t = 0; t < 64; t++) {
          long at = t + g * 64;
          double sum = 0;
          while (at < n) { sum += x[at] * y[at]; at += 64 * groups; }
          part[t] = sum;
        }
        for (int alive = 32; alive > 0; alive /= 2)
          @inner for (int t = 0; t < 64; t++) if (t < alive) part[t] += part[t + alive];
        @inner @nobarrier for (int t = 0; t < 64; t++) if (t == 0) sums[g] = part[0];
      }
    }"""
    dot = ol.loads(source, device=device).dot
    for n in (1000, 0, 65):
        x, sums = RANDOM.integers(0, 9, n).astype(float), np.ones(3)
        dot(3, n, x, x, sums)
        assert sums.tolist() == [(x * x)[np.arange(n) // 64 % 3 == g].sum() for g in range(3)]


def test_a_barrier_inside_an_inner_loop_makes_the_lanes_wait(device):
    source = """
    @kernel void rotate(int turns, int *x) {
      for (int g = 0; g < 2; ++g; @outer) {
        @shared int ring[12];
        for (int j = 0; j < 3; ++j; @inner) for (int i = 0; i < 4; ++i; @inner) {
          int t = 4 * j + i, mine = x[12 * g + t];
          for (int turn = 0; turn < turns; ++turn) {
            ring[t] = mine;
            @barrier;
            mine = ring[(t + 1) % 12];
            @barrier();
          }
          x[12 * g + t] = mine;
        }
      }
    }"""
    x = np.arange(24, dtype=np.int32).reshape(2, 12)
    expected = np.roll(x, -5, axis=1)
    ol.loads(source, device=device).rotate(5, x)
    np.testing.assert_array_equal(x, expected)


def test_loops_of_every_form(device):
    source = """
    @kernel void forms(int n, int m, long *down, long *grid, long *chain, long *padded) {
      const int half = n / 2;
      for (int b = n - 1; b >= half; b -= 3; @outer)
        for (unsigned t = 7; t > 5; --t; @inner) down[2 * b + (t - 6)] = b * t;
      for (int y = 0; y < m; ++y; @tile(2, @outer, @inner))
        for (int x = 0; x <= n; x += 2; @tile(4, @outer, @inner)) grid[y * 40 + x] = y - x;
      for (int i = 0; i < n; ++i; @tile(4, @outer)) chain[i] = i % 4 ? chain[i - 1] + i : 0;
      for (int i = 0; i < n; ++i; @tile(8, @outer, @inner, check=false)) padded[i] = 1;
    }"""
    down, grid, chain, padded = (np.zeros(shape, np.int64) for shape in ((19, 2), (3, 40), 19, 32))
    ol.loads(source, device=device).forms(19, 3, down, grid, chain, padded)
    assert down.tolist() == [[6 * b, 7 * b] if b in (18, 15, 12, 9) else [0, 0] for b in range(19)]
    assert grid.tolist() == [
        [(y - x) * (x < 20 and x % 2 == 0) for x in range(40)] for y in range(3)
    ]
    assert chain.tolist() == [sum(range(i // 4 * 4 + 1, i + 1)) for i in range(19)]
    assert padded.sum() == 24


def test_inner_loops_whose_length_only_the_call_knows(device):
    source = """
    @kernel void reverse(int rows, int n, float *x) {
      @max_inner_dims(512) @simd_length(16) for (int r = 0; r < rows; ++r; @outer) {
        @exclusive float kept = -1;
        for (int i = 0; i < n - r; ++i; @inner) kept = x[r * n + i];
        for (int i = 0; i < n; ++i; @inner) x[r * n + n - 1 - i] = kept;
      }
    }"""
    reverse = ol.loads(source, device=device).reverse
    x = RANDOM.random((3, 300), np.float32)
    expected = np.where(np.arange(300) < 300 - np.arange(3)[:, None], x, -1)[:, ::-1]
    reverse(3, 300, x)
    np.testing.assert_array_equal(x, expected)
    with pytest.raises(ValueError, match="at most 1024 lanes"):
        reverse(1, 1025, np.zeros(1025, np.float32))


def test_atomics(device):
    source = """
    @kernel void count(int n, const int *keys, int *counts, double *total, unsigned *most,
                       int *used, int *slots) {
      for (int i = 0; i < n; ++i; @tile(32, @outer, @inner)) { @atomic counts[keys[i]]++; }
      for (int b = 0; b < n; b += 50; @outer) {
        @shared double own[1];
        for (int t = 0; t < 1; ++t; @inner) own[0] = 0;
        for (int i = b; i < b + 50; ++i; @inner) {
          @atomic own[0] += keys[i];
          @atomic { *most = *most | 1u << keys[i]; }
          slots[atomicAdd(used, 1)] = i;
        }
        for (int t = 0; t < 1; ++t; @inner) { @atomic *total -= own[0]; }
      }
    }"""
    n = 300 if device != "cpu" else 300_000
    keys, counts = RANDOM.integers(0, 7, n, np.int32), np.zeros(7, np.int32)
    total, most, used, slots = (np.zeros(*how) for how in ((1,), (1, "u4"), (1, "i4"), (n, "i4")))
    ol.loads(source, device=device).count(n, keys, counts, total, most, used, slots)
    assert counts.tolist() == np.bincount(keys).tolist()
    assert (total[0], most[0], used[0]) == (-keys.sum(), 127, n)
    assert sorted(slots) == list(range(n))


def test_dimensions(device):
    source = """
    typedef const float *matrix @dim(3, cols);
    @kernel void copy(int cols, matrix a, matrix b @dimOrder(1, 0), @dim(3, cols, 2) float *out) {
      for (int j = 0; j < cols; ++j; @outer) for (int i = 0; i < 3; ++i; @inner) {
        out(i, j, 0) = a(i, j);
        { float *out2 @dim(1, 3) = &out(0, 0, 1); out2(0, i + 3 * j) = b(i, (int)a(0, 0) + j); }
      }
    }"""
    a, out = np.arange(12, dtype=np.float32), np.zeros((2, 4, 3), np.float32)
    ol.loads(source, device=device).copy(4, a, a, out)
    np.testing.assert_array_equal(out, [a.reshape(4, 3), a.reshape(3, 4).T])


def test_vectors_structs_references_and_constants(device):
    source = """
    #include <cmath>
    struct ray { float3 direction; float weights[2]; };
    const float scale = 2, table[] = {1, scale, 4};
    template <class T> void twice(T &x) { x += x; }
    inline float3 unit(const float3 &v) { return normalize(v); }
    @kernel void shade(const int &n, float3 light, const float4 *points, float2 *out, bool flip) {
      for (int i = 0; i < n; ++i; @tile(8, @outer, @inner)) {
        float4 p = points[i];
        ray r = {unit(make_float3(p.x, p.y, p.z)), {p.w, table[i % 3]}};
        r.direction *= scale;
        float s = dot(r.direction, light);
        for (int k = 0; k < 2; ++k) twice(s);
        out[i] = float2(flip ? -s : s, std::max(r.weights[0], 0.5) * r.weights[1] + M_PI);
      }
    }"""
    points, out = RANDOM.random((20, 4), np.float32), np.zeros((20, 2), np.float32)
    ol.loads(source, device=device).shade(20, (1, 2, 3.0), points, out, True)
    unit = points[:, :3] / np.linalg.norm(points[:, :3], axis=1, keepdims=True)
    second = np.maximum(points[:, 3], 0.5) * 2.0 ** (np.arange(20) % 3) + np.pi
    np.testing.assert_allclose(out, np.stack([-8 * unit @ [1, 2, 3], second], 1), 1e-5)


def test_pointers_that_lead_to_several_arrays(device):
    source = """
    @kernel void mix(int n, int shift, const double *old, const double *now, const double *extra,
                     double *out) {
      for (int b = 0; b < n; b += 4; @outer) {
        @exclusive double *mine;
        for (int t = 0; t < 4; ++t; @inner) mine = out + b + t;
        for (int t = 0; t < 4; ++t; @inner) {
          const double *stages[3] = {now};
          for (int s = 1; s < 3; ++s) stages[s] = old + (shift + s) % 2 * n;
          const double *last = extra ? extra : t % 2 ? now : old;
          *mine = stages[0][b + t] + 10 * stages[1][b + t] + 100 * stages[2][b + t] + last[0];
        }
      }
    }"""
    old, now, out = np.arange(16.0).reshape(2, 8), np.arange(8.0) + 0.5, np.zeros(8)
    ol.loads(source, device=device).mix(8, 1, old, now, None, out)
    np.testing.assert_array_equal(out, now + 10 * old[0] + 100 * old[1] + np.arange(8) % 2 * 0.5)


def test_overlapping_arguments_are_seen_despite_restrict(device):
    source = """
    @kernel void shift(@restrict const int *from, @restrict int *to) {
      for (int g = 0; g < 1; ++g; @outer) {
        @exclusive int kept;
        for (int t = 0; t < 40; ++t; @inner) kept = from[t];
        for (int t = 0; t < 40; ++t; @inner) to[t] = kept;
        for (int t = 0; t < 40; ++t; @inner) kept = from[t];
        for (int t = 0; t < 40; ++t; @inner) to[t] = kept;
      }
    }"""
    x = np.arange(41, dtype=np.int32)
    ol.loads(source, device=device).shift(x[:-1], x[1:])
    assert x.tolist() == [0, 0, *range(39)]


def test_printf_runs_in_order(device, capsys):
    source = r"""
    @kernel void show(const float *x) {
      for (int i = 0; i < 2; ++i; @tile(4, @outer, @inner))
        printf("%s%02ld\t%.1f%%\n", "é", i, x[i]);
    }"""
    ol.loads(source, device=device).show(np.array([1, 2.5], np.float32))
    assert capsys.readouterr().out == "é00\t1.0%\né01\t2.5%\n"


@pytest.mark.parametrize("fma", [True, False])
def test_products_and_sums_fuse_alike_on_every_device(device, fma):
    source = (
        "@kernel void f(double *x) { @outer for (int i = 0; i < 1; ++i) x[0] = x[0] * x[0] - 1; }"
    )
    x = np.array([1 + 2.0**-30])
    ol.loads(source, device=device, fma=fma).f(x)
    assert x[0] == 2.0**-29 + fma * 2.0**-60
