"""What a kernel needs of a GPU, found without one."""

import pytest

from offloom.runtime import nvrtc

SOURCE = """
extern "C" __global__ void kernel_0(float *a) { a[threadIdx.x] = 1; }
extern "C" __global__ void __launch_bounds__(1024, 2) kernel_1(double *a) {
    __shared__ double tile[512];
    double kept[40];
    for (int n = 0; n < 40; n++) kept[n] = a[n * threadIdx.x];
    tile[threadIdx.x] = a[0];
    __syncthreads();
    for (int n = 0; n < 40; n++) a[n + threadIdx.x] = kept[n] * tile[n];
}
"""


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_usage_comes_from_the_assembler(arch):
    plain, heavy = nvrtc.ModelGpu(arch).usage(SOURCE, [256, 1024])
    assert (plain["name"], plain["shared_bytes"], plain["spill_bytes"]) == ("kernel_0", 0, 0)
    assert 0 < plain["registers"] < heavy["registers"] == 32
    assert heavy["shared_bytes"] == 4096
    assert heavy["spill_bytes"] > 0
    assert plain["occupancy"] == 1


@pytest.mark.parametrize(
    ("lanes", "registers", "shared_bytes", "expected"),
    [
        (256, 32, 0, 1),
        (256, 33, 0, 0.75),
        (256, 128, 0, 0.25),
        (32, 16, 0, 0.5),
        (256, 16, 48 << 10, 0.5),
    ],
)
def test_occupancy_meets_each_limit(lanes, registers, shared_bytes, expected):
    assert nvrtc.occupancy("sm_90", lanes, registers, shared_bytes) == expected
