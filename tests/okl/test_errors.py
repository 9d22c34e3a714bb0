"""What is wrong with a kernel, or with a call of it, is said with its place."""

import numpy as np
import pytest

import offloom as ol

GATHER = """
@kernel void gather(const int n, const int *at, const double *x, double lambda, double *y) {
  for (int b = 0; b < n; b += 16; @outer) {
    @shared double s[16];
    for (int t = 0; t < 16; ++t; @inner) if (b + t < n) s[t] = x[at[b + t]];
    for (int t = 0; t < 16; ++t; @inner) if (b + t < n) y[b + t] = lambda * s[t];
  }
}"""
AT, X = np.arange(20, dtype=np.int32), np.arange(20.0)


def test_an_access_out_of_range_names_its_line(device):
    gather, y = ol.loads(GATHER, device=device).gather, np.zeros(20)
    gather(20, AT, X, 2, y)
    assert y.tolist() == (2 * X).tolist()
    for wrong in (-1, 20):
        with pytest.raises(IndexError, match=r"outside `x` \(<string>:5\)"):
            gather(20, np.where(AT == 17, wrong, AT), X, 2, y)
    room = np.zeros(30)
    with pytest.raises(IndexError, match=r"outside `y` \(<string>:6\)"):
        gather(20, AT, X, 2, room[:19])
    assert not room[19:].any()


def test_the_checks_can_be_dropped():
    for checks in (True, False):
        report = ol.loads(GATHER, checks=checks).gather.explain(20, AT, X, 2.0, X.copy())
        assert ("is checked at run time" in str(report)) == checks


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((20, AT, X, 2.0), TypeError, "missing 1 required positional argument: 'y'"),
        (
            (20, AT.astype("i8"), X, 2.0, X),
            TypeError,
            "`at`.*array of int32, not an array of int64",
        ),
        ((20.0, AT, X, 2.0, X), TypeError, "`n`.*takes an integer, not 'float'"),
        ((20, AT, 1.0, 2.0, X), TypeError, "`x`.*array of float64"),
        ((20, AT, X, X, X), TypeError, "`lambda`.*takes a real number"),
        ((2**31, AT, X, 2.0, X), OverflowError, "`n` does not fit"),
        ((10, AT, X[::2], 2.0, X), ValueError, "`x` takes a C-contiguous array"),
        (
            (20, AT, X, 2.0, np.broadcast_to(X, 20)),
            ValueError,
            "`y` is written, but it is read-only",
        ),
        ((20, AT, None, 2.0, X.copy()), IndexError, "outside `x`"),
    ],
)
def test_wrong_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        ol.loads(GATHER).gather(*arguments)


def kernel(body):
    return f"@kernel void k(int *x) {{\n for (int g = 0; g < 4; ++g; @outer) {{\n{body}\n }}\n}}"


LANES = "for (int t = 0; t < 8; ++t; @inner)"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("x[0] = y;", "undeclared identifier 'y'"),
        ("@sharde int s[4];", "no attribute @sharde"),
        ("@inner while (1) {}", "belongs to a `for` loop"),
        ("for (int t = 1; t < 8; t *= 2; @inner) x[t] = 0;", "must count"),
        (f"{LANES} {{ @shared int s[4]; }}", "outside the @inner ones"),
        (f"@exclusive int r; {LANES} r = t; x[g] = r;", "`r` is @exclusive"),
        (f"int sum = 0; {LANES} sum += t; x[g] = sum;", "share `sum`"),
        (f"@shared int s[9]; {LANES} s[0] += t; x[g] = s[0];", "all lanes update one element"),
        (f"@shared int s[9]; {LANES} s[t + 1] = s[t]; x[g] = s[8];", "another lane writes"),
        (f"@shared int s[8]; {LANES} if (t > 0) s[t] += s[t - 1]; x[g] = s[7];", "another lane"),
        (f"{LANES} if (t == 0) x[0] += g;", "all groups update one element"),
        (f"{LANES} x[t] += g;", "all groups update one element"),
        (f"{LANES} if (x[t]) return; x[8 * g] = 1;", "leaves an inner loop early"),
        ("for (int i = 0; i < 8; ++i; @tile(4, @iner)) x[i] = 0;", "does not know `@iner`"),
        (f"{LANES} {{ if (x[t]) break; x[8 * g + t] = 1; }}", "leaves an inner loop early"),
        (f"{LANES} {{ if (t < 3) {{ @barrier; }} x[8 * g + t] = 1; }}", "reach a barrier"),
        (f"{LANES} {{ @atomic {{ x[0]++; x[1]++; }} }}", "one update"),
        (f"{LANES} {{ @atomic x[0] = x[0] * 2 + 1; }}", "with no `x` in `y`"),
        ("int *p @dim(2, 2) = x; p(1) = 0;", "`p` has 2 dimensions"),
        ("int *p = new int;", "cannot be in a kernel"),
    ],
)
def test_a_fault_in_a_kernel_names_its_line(tmp_path, body, words):
    (path := tmp_path / "faulty kernel.okl").write_text(kernel(body))
    with pytest.raises(ol.CompileError) as raised:
        ol.load(path).k(np.zeros(64, np.int32))
    message = str(raised.value)
    assert words in message and f"{path}:3" in message and body[:100] in message


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("x[g] = 1 / x[g];", ZeroDivisionError),
        ("assert(x[g]);", AssertionError),
        ("const int step = x[9]; for (int i = 0; i < 4; i += step) x[g] += i;", ValueError),
    ],
)
def test_faults_at_run_time(body, error):
    with pytest.raises(error, match="<string>:3"):
        ol.loads(kernel(body)).k(np.zeros(10, np.int32))


def test_too_much_shared_memory_is_refused_for_a_gpu():
    source = kernel(f"@shared int s[20000]; {LANES} s[x[t]] = t; {LANES} x[8 + 8 * g + t] = s[t];")
    with pytest.raises(ol.CompileError, match="80,000 bytes of local memory"):
        ol.loads(source).k.explain(np.zeros(64, np.int32), device="cuda")


def test_return_in_the_last_inner_loop_ends_a_lane(device):
    source = """
    @kernel void count(int n, int *x) {
      for (int b = 0; b < (n + 7) / 8; ++b; @outer)
        for (int t = 0; t < 8; ++t; @inner) {
          if (8 * b + t >= n) return;
          x[8 * b + t] = 8 * b + t;
        }
    }"""
    x = np.zeros(21, np.int32)
    ol.loads(source, device=device).count(len(x), x)
    assert x.tolist() == list(range(21))


def test_vectors_are_not_misread_or_truncated():
    source = "@kernel void k(TYPE *v) { for (int i = 0; i < 2; ++i; @outer) v[i] = v[i] * 0.5; }"
    with pytest.raises(TypeError, match="room of four"):
        ol.loads(source, {"TYPE": "float3"}).k(np.ones((4, 3), np.float32))
    with pytest.raises(ol.CompileError, match="deleted operator"):
        ol.loads(source, {"TYPE": "int2"})
