"""Time arrays that a kernel's iterations make and free, beside CUDA's `malloc`."""

import numpy as np

import offloom as ol
from benchmarks.graphs.contenders import fastest

WITH_MALLOC = """
extern "C" __global__ void scribble(long n, const long *sizes, long *out) {
    for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        volatile long *block = (long *)malloc(sizes[i] * sizeof(long));
        if (!block) { out[i] = -1; continue; }
        block[i % sizes[i]] = i;
        block[(i + 1) % sizes[i]] = 1;
        out[i] = block[i % sizes[i]];
        free((void *)block);
    }
}"""


def scribble(sizes, out):
    for i in range(len(sizes)):
        block = np.empty(sizes[i], np.int64)
        block[i % len(block)] = i
        block[(i + 1) % len(block)] = 1
        out[i] = block[i % len(block)]


def allocation(options) -> None:
    """Blocks of 16 to 1,016 bytes. CuPy builds and launches the kernel with `malloc`."""
    n = 2**options.scale
    sizes = np.random.default_rng(0).integers(2, 128, n)
    given, compiled = (ol.asarray(sizes), ol.zeros(n, np.int64)), ol.jit(scribble)
    compiled(*given)
    seconds = fastest(lambda: (compiled(*given), given[1][0]))[0]
    assert (given[1].numpy() == np.arange(n)).all()
    print(f"offloom's heap: {n / seconds / 1e6:.1f} million blocks a second", flush=True)
    if not options.device.startswith("cuda"):
        return
    import cupy

    runtime = cupy.cuda.runtime
    runtime.deviceSetLimit(runtime.cudaLimitMallocHeapSize, 2**30)
    kernel, out = cupy.RawKernel(WITH_MALLOC, "scribble"), cupy.zeros(n, np.int64)
    arguments = (np.int64(n), cupy.asarray(sizes), out)
    theirs = fastest(lambda: (kernel((256,), (256,), arguments), runtime.deviceSynchronize()), 2)[0]
    assert (out.get() == np.arange(n)).all()
    print(f"malloc: {n / theirs / 1e6:.1f} million, so {theirs / seconds:.0f}x (target: 100x)")
