"""The test double computes what a GPU would, and reports the kernels that a GPU could not run."""

import math

import numpy as np
import pytest

ILLEGAL_ADDRESS, MISALIGNED_ADDRESS, LAUNCH_FAILED = 700, 716, 719


def evaluate(gpu, c_type, expressions, x, y):
    """A row for each expression of `x` and `y`, which have a row for each too."""
    steps = "".join(
        f"x = xs[i], y = ys[i]; xs[i] = {expression}; i += gridDim.x * 64;\n"
        for expression in expressions
    )
    source = f"""typedef {c_type} T; typedef unsigned long long U;
        KERNEL(T *xs, T *ys) {{ int i = blockIdx.x * 64 + threadIdx.x; T x, y; {steps} }}"""
    return gpu.run(source, x.shape[1] // 64, 64, x, y)[0]


@pytest.mark.parametrize(("c_type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_the_math_library_is_as_accurate_as_documented(gpu, c_type, dtype):
    widest = np.finfo(dtype).maxexp - 1
    cases = {  # the reference, the largest binary exponent to try, and the error in ULPs
        "sin(x)": (lambda x, y: np.sin(x), widest, 2),
        "exp(x)": (lambda x, y: np.exp(x), 6, 2),
        "log(fabs(x))": (lambda x, y: np.log(abs(x)), widest, 1),
        "pow(fabs(x), y)": (lambda x, y: abs(x) ** y, 4, 4),
        "atan2(x, y)": (np.arctan2, 30, 3),
        "cbrt(x)": (lambda x, y: np.cbrt(x), widest, 1),
        "fmod(x, y)": (np.fmod, widest, 0),
        "erf(x)": (lambda x, y: np.vectorize(math.erf)(x), 3, 3),
        "tgamma(x)": (lambda x, y: np.vectorize(math.gamma)(x), 4, 12),
    }
    random = np.random.default_rng(0)
    exponents = np.array([[exponent] for _, exponent, _ in cases.values()])
    shape = 2, len(cases), 1024
    magnitudes = 2 ** (random.uniform(-1, 1, shape) * exponents)
    xs, ys = (random.choice([-1, 1], shape) * magnitudes).astype(dtype)
    results = evaluate(gpu, c_type, cases, xs, ys)
    for name, result, x, y in zip(cases, results, xs, ys, strict=True):
        reference, _, ulps = cases[name]
        exact = reference(x.astype(np.longdouble), y.astype(np.longdouble)).astype(dtype)
        assert (abs(result - exact) <= ulps * np.spacing(abs(exact))).all(), name


def test_integer_arithmetic_is_exact(gpu):
    def signed(value, bits):
        return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)

    cases = {
        "x / (y | 1)": lambda x, y: abs(x) // abs(y | 1) * (1 if (x < 0) == (y < 0) else -1),
        "(unsigned)x % (unsigned)(y | 1)": lambda x, y: x % 2**32 % ((y | 1) % 2**32),
        "__mul64hi(x, y)": lambda x, y: x * y >> 64,
        "__umul64hi(x, y)": lambda x, y: (x % 2**64) * (y % 2**64) >> 64,
        "(T)(int)x * (int)y": lambda x, y: signed(x, 32) * signed(y, 32),
        "(short)x >> (y & 15)": lambda x, y: signed(x, 16) >> (y & 15),
        "(signed char)(x >> 9)": lambda x, y: signed(x >> 9, 8),
        "__clzll(x) + __popcll(y)": lambda x, y: (
            64 - (x % 2**64).bit_length() + (y % 2**64).bit_count()
        ),
        "((__int128)x * y + x) >> 40": lambda x, y: (x * y + x) >> 40,
        "__byte_perm(x, y, 0x4321)": lambda x, y: x % 2**32 >> 8 | (y & 255) << 24,
        "__funnelshift_r(x, y, 8)": lambda x, y: x % 2**32 >> 8 | (y & 255) << 24,
        "__double2int_rd(x / 4.0)": lambda x, y: min(max(x // 4, -(2**31)), 2**31 - 1),
        "__ll2float_rd(x) <= __ll2float_ru(x) && (T)__ll2float_rd(x) <= x": lambda x, y: 1,
    }
    random = np.random.default_rng(0)
    shape = 2, len(cases), 256
    xs, ys = random.integers(-(2**63), 2**63, shape) >> random.integers(0, 64, shape)
    results = evaluate(gpu, "long long", cases, xs, ys)
    for name, result, x, y in zip(cases, results, xs.tolist(), ys.tolist(), strict=True):
        assert result.tolist() == [signed(n, 64) for n in map(cases[name], x, y)], name


def test_threads_cooperate(gpu):
    source = """KERNEL(int *x, int *total) {
        __shared__ int sums[4];
        int lane = threadIdx.x % 32, *mine = x + blockIdx.x * 128 + threadIdx.x, sum = *mine;
        for (int step = 1; step < 32; step *= 2) {
            int before = __shfl_up_sync(~0u, sum, step);
            if (lane >= step) sum += before;
        }
        if (lane == 31) sums[threadIdx.x / 32] = sum;
        int odd = __syncthreads_count(*mine & 1), even = __popc(__ballot_sync(~0u, ~*mine & 1));
        for (int warp = 0; warp < threadIdx.x / 32; warp++) sum += sums[warp];
        *mine = sum;
        if (threadIdx.x == 0) atomicAdd(total, odd);
        if (lane == 0) atomicAdd(total, even);
    }"""
    x = np.random.default_rng(0).integers(0, 99, (7, 128), np.int32)
    sums, total = gpu.run(source, 7, 128, x, np.zeros(1, np.int32))
    assert (sums == x.cumsum(axis=1)).all()
    assert total == x.size


def test_a_missing_barrier_shows(gpu):
    source = """KERNEL(int *x) {
        __shared__ volatile int word;
        if (threadIdx.x == 0) word = 1;
        x[threadIdx.x] = word;
    }"""
    assert (gpu.run(source, 1, 64, np.zeros(64, np.int32))[0] != 1).any()


def test_spinning_threads_do_not_starve_the_one_they_wait_for(gpu):
    source = """KERNEL(volatile int *flag) {
        if (blockIdx.x == 5 && threadIdx.x == 9) *flag = 1;
        while (!*flag) {}
    }"""
    assert gpu.run(source, 8, 32, np.zeros(1, np.int32))[0] == 1


def test_atomic_sums_flush_subnormals(gpu):
    source = "KERNEL(float *x) { atomicAdd(x, x[1]); x[2] += x[1]; }"
    x = np.full(3, 1e-40, np.float32)
    assert gpu.run(source, 1, 1, x)[0].tolist() == [0, x[0], 2 * x[0]]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("x[threadIdx.x + 1] = 0;", ILLEGAL_ADDRESS),
        ("__shared__ volatile int s[64]; x[0] = s[threadIdx.x + 1];", ILLEGAL_ADDRESS),
        ("*(int *)((char *)x + threadIdx.x) = 0;", MISALIGNED_ADDRESS),
        (
            "if (threadIdx.x < 32) __syncthreads(); else x[0] = __syncthreads_or(x[1]);",
            LAUNCH_FAILED,
        ),
        ("x[0] = __shfl_down_sync(1, x[1], 1);", LAUNCH_FAILED),
    ],
)
def test_a_fault_sticks(gpu, capfd, body, error):
    kernel = gpu.kernel(f"KERNEL(int *x) {{ {body} }}")
    assert gpu.launch(kernel, 1, 64, gpu.send(np.zeros(64, np.int32))) == 0
    assert gpu.status("cuCtxSynchronize") == error
    assert gpu.status("cuMemAlloc_v2", np.zeros(1), 8) == error
    assert f"fault {error} in kernel" in capfd.readouterr().err


def test_an_unknown_instruction_is_refused(gpu, capfd):
    with pytest.raises(AssertionError):
        gpu.kernel('KERNEL() { asm volatile("pmevent 1;"); }')
    assert "not emulated: pmevent" in capfd.readouterr().err
