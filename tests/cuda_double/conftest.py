"""A device of the test double that its own tests may wreck."""

import ctypes
import functools
import os

import numpy as np
import pytest

from tests import cuda_double

# No other test has so many devices, so none minds that this one is reset.
ORDINAL = 7


class Gpu:
    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")

    def status(self, call, *arguments):
        """Integers are passed as 64 bits, and arrays as their addresses."""
        return getattr(self.driver, call)(*map(as_argument, arguments))

    def call(self, call, *arguments):
        assert self.status(call, *arguments) == 0

    def make(self, call, *arguments):
        """The result of a call that returns it through its first parameter."""
        result = np.zeros(1, np.uint64)
        self.call(call, result, *arguments)
        return int(result[0])

    def send(self, array):
        address = self.make("cuMemAlloc_v2", array.nbytes)
        self.call("cuMemcpyHtoD_v2", address, array, array.nbytes)
        return address

    def fetch(self, address, like):
        array = np.empty_like(like)
        self.call("cuMemcpyDtoH_v2", array, address, array.nbytes)
        return array

    def kernel(self, source):
        """The function named `kernel` in the source, where KERNEL stands for its preamble."""
        module = self.make("cuModuleLoadData", cubin(source))
        return self.make("cuModuleGetFunction", module, b"kernel")

    def launch(self, kernel, blocks, threads, *words, stream=0):
        values = np.array(words, np.uint64)
        pointers = values.ctypes.data + 8 * np.arange(len(words))
        shape = blocks, 1, 1, threads, 1, 1
        return self.status("cuLaunchKernel", kernel, *shape, 0, stream, pointers, 0)

    def run(self, source, blocks, threads, *arrays):
        """The arrays as the kernel leaves them."""
        addresses = [self.send(array) for array in arrays]
        assert self.launch(self.kernel(source), blocks, threads, *addresses) == 0
        return [self.fetch(*pair) for pair in zip(addresses, arrays, strict=True)]


def as_argument(value):
    if isinstance(value, np.ndarray):
        return value.ctypes
    return ctypes.c_uint64(value) if isinstance(value, int) else value


@functools.cache
def cubin(source):
    from cuda.core import Program, ProgramOptions

    source = source.replace("KERNEL", 'extern "C" __global__ void kernel')
    options = ProgramOptions(arch="sm_90", lineinfo=True, device_int128=True)
    return bytes(Program(source, "c++", options).compile("cubin").code)


@pytest.fixture
def gpu(monkeypatch):
    if os.path.exists("/dev/nvidiactl"):
        pytest.skip("the test double would hide the real GPU from later tests")
    cuda_double.install()
    monkeypatch.setenv("CUDA_DOUBLE_DEVICES", str(ORDINAL + 1))
    gpu = Gpu()
    gpu.call("cuInit", 0)
    gpu.call("cuCtxPushCurrent_v2", gpu.make("cuDevicePrimaryCtxRetain", ORDINAL))
    yield gpu
    gpu.make("cuCtxPopCurrent_v2")
    gpu.call("cuDevicePrimaryCtxRelease_v2", ORDINAL)
