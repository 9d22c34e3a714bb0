"""The test double of the driver is as strict, and as asynchronous, as the real one may be."""

import ctypes
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests import cuda_double

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, INVALID_CONTEXT = 1, 2, 3, 201
NO_BINARY_FOR_GPU, INVALID_HANDLE, NOT_READY = 209, 400, 600
NON_BLOCKING = 1


def in_a_child(script, **settings):
    environment = os.environ | cuda_double.environment(**settings)
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_cuda_core_and_pathfinder_find_it():
    script = """if True:
        from cuda.core import Device
        from cuda.pathfinder import load_nvidia_dynamic_lib
        Device(0).set_current()
        print(len(Device.get_all_devices()), Device(0).arch)
        print(load_nvidia_dynamic_lib("cublas").abs_path)"""
    output = in_a_child(script, cublas=True, devices=1, capability=86).stdout
    assert output.startswith("1 86\n")


def test_a_forked_child_has_no_driver_and_the_host_cannot_touch_device_memory():
    script = """if True:
        import os
        from ctypes import *
        driver, context, address = CDLL("libcuda.so.1"), c_void_p(), c_void_p()
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(byref(context), 0)
        driver.cuCtxSetCurrent(context)
        driver.cuMemAlloc_v2(byref(address), c_size_t(8))
        if not os.fork():
            os._exit(driver.cuInit(0) & driver.cuCtxSynchronize())
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        string_at(address, 8)"""
    child = in_a_child(script)
    assert (int(child.stdout), child.returncode) == (NOT_INITIALIZED, -signal.SIGSEGV)


def test_each_thread_needs_a_context(gpu):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(gpu.status, "cuCtxSynchronize").result() == INVALID_CONTEXT


def test_memory_is_limited_and_starts_as_garbage(gpu, monkeypatch):
    monkeypatch.setenv("CUDA_DOUBLE_MEMORY", "100")
    address = gpu.make("cuMemAlloc_v2", 64)
    assert (gpu.fetch(address, np.zeros(8)) > 1e100).all()
    assert gpu.status("cuMemAlloc_v2", np.zeros(1), 64) == OUT_OF_MEMORY
    assert gpu.status("cuMemcpyHtoD_v2", address + 8, np.zeros(8), 64) == INVALID_VALUE
    assert [gpu.status("cuMemFree_v2", address) for _ in range(2)] == [0, INVALID_VALUE]


def test_rectangles_are_copied_counted_and_checked(gpu):
    source, result = np.arange(20.0).reshape(4, 5), np.zeros((3, 2))
    address = gpu.send(source)

    def copy(pitch, rows):
        sides = [8, 1, 2, 0, address, 0, pitch], [0, 0, 1, result.ctypes.data, 0, 0, 16]
        return gpu.status("cuMemcpy2D_v2", np.array([*sides[0], *sides[1], 16, rows]))

    before = cuda_double.counts()
    assert copy(40, 3) == 0
    assert (result == source[1:, 1:3]).all()
    assert (cuda_double.counts() - before)["bytes_to_host"] == result.nbytes
    assert copy(8, 3) == copy(40, 4) == copy(2**31, 1) == INVALID_VALUE


def test_a_copy_overtakes_a_kernel_but_not_the_work_of_its_own_stream(gpu):
    kernel = gpu.kernel("KERNEL(volatile long *x) { while (!*x) {} }")
    flag, result = gpu.send(np.zeros(1)), gpu.send(np.zeros(1))
    gpu.call("cuCtxSynchronize")
    busy, other = (gpu.make("cuStreamCreate", NON_BLOCKING) for _ in range(2))
    pinned = gpu.make("cuMemAllocHost_v2", 8)
    assert gpu.launch(kernel, 2, 32, flag, stream=busy) == 0
    gpu.call("cuMemcpyHtoDAsync_v2", result, pinned, 8, busy)
    assert gpu.status("cuStreamQuery", busy) == NOT_READY
    ctypes.c_double.from_address(pinned).value = 5
    gpu.call("cuMemcpyHtoDAsync_v2", flag, np.ones(1), 8, other)
    event = gpu.make("cuEventCreate", 0)
    gpu.call("cuEventRecord", event, busy)
    gpu.call("cuStreamWaitEvent", 0, event, 0)
    assert gpu.fetch(result, np.zeros(1)) == 5
    gpu.call("cuStreamDestroy_v2", busy)
    assert gpu.status("cuStreamQuery", busy) == INVALID_HANDLE


def test_launches_keep_to_their_limits(gpu):
    kernel = gpu.kernel('extern "C" __global__ void __launch_bounds__(64) kernel() {}')
    assert gpu.launch(kernel, 1, 64) == 0
    for blocks, threads in (1, 65), (0, 1), (2**31, 1):
        assert gpu.launch(kernel, blocks, threads) == INVALID_VALUE
    image = b".version 9.0\n.target sm_100\n"
    assert gpu.status("cuModuleLoadData", np.zeros(1), image) == NO_BINARY_FOR_GPU


def test_a_failure_can_be_arranged(gpu):
    cuda_double.fail_next("cuCtxSynchronize", 999)
    assert [gpu.status("cuCtxSynchronize") for _ in range(2)] == [999, 0]


def test_cublas_multiplies_by_columns():
    script = """if True:
        from ctypes import *
        import numpy as np
        from cuda.bindings import driver
        driver.cuInit(0)
        driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
        def send(array):
            address = int(driver.cuMemAlloc(array.nbytes)[1])
            driver.cuMemcpyHtoD(address, array.T.copy(), array.nbytes)
            return c_void_p(address)
        blas, handle = CDLL("libcublas.so.13"), c_void_p()
        blas.cublasCreate_v2(byref(handle))
        a, b = np.arange(8).reshape(4, 2) + 1j, np.arange(12).reshape(4, 3) - 2j
        c, two, zero = send(np.full((2, 3), np.nan, complex)), np.array(2 + 0j), np.array(0j)
        for leading in 3, 4:
            print(blas.cublasZgemm_v2(handle, 2, 0, 2, 3, 4, two.ctypes, send(a), leading,
                                      send(b), 4, zero.ctypes, c, 2))
        result = np.empty((3, 2), complex)
        driver.cuMemcpyDtoH(result, c.value, result.nbytes)
        print((result.T == 2 * a.conj().T @ b).all())"""
    assert in_a_child(script, cublas=True).stdout.split() == ["7", "0", "True"]
