"""CUDA devices: finding them and loading their kernels.

The few calls that this takes go straight to the driver, whose very handle the device library then
binds. So a start that finds its cubins in the cache imports none of NVIDIA's packages.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from offloom.runtime import cublas, device_library, nvrtc
from offloom.runtime.device import Connection, Device, Kernel, KernelUsage, fork_error, kernel_names
from offloom.support.diagnostics import DeviceError
from offloom.support.kinds import Phantom

_NOT_INITIALIZED, _NO_DEVICE = 3, 100
_STICKY_ERRORS = (700, 702, 710, *range(714, 720))
_MULTIPROCESSORS, _THREADS_PER_MULTIPROCESSOR, _MAJOR, _MINOR = 16, 39, 75, 76
_MOST_THREADS_PER_BLOCK = 0
_POINTERS_DEVICE = 9
_NON_BLOCKING, _WITHOUT_TIMING = 1, 2
_LEGACY_STREAM = 1


class _Driver:
    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise DeviceError(
                "the NVIDIA driver was not found (libcuda.so.1).\n  Install it on a machine with "
                "an NVIDIA GPU; in a container, pass `--gpus all`."
            ) from None
        code = self.library.cuInit(0)
        if code == _NOT_INITIALIZED:  # Another library had started it in the parent.
            raise fork_error("cuda")
        if code not in (0, _NO_DEVICE):
            raise DeviceError(
                f"the NVIDIA driver did not start: {self.describe(code)}\n"
                "  See whether `nvidia-smi` works; after an update the machine must restart."
            )
        self.count = 0 if code else self.get(c_int, "cuDeviceGetCount")
        self.version = self.get(c_int, "cuDriverGetVersion")

    def describe(self, code: int) -> str:
        name, text = c_char_p(), c_char_p()
        self.library.cuGetErrorName(code, byref(name))
        self.library.cuGetErrorString(code, byref(text))
        return f"{(name.value or b'error %d' % code).decode()} ({(text.value or b'?').decode()})."

    def call(self, function: str, *arguments: Any) -> None:
        """Python's ints are passed as C's; anything wider must be wrapped."""
        if code := getattr(self.library, function)(*arguments):
            raise DeviceError(f"the NVIDIA driver failed in {function}: {self.describe(code)}")

    def get(self, result: Any, function: str, *arguments: Any) -> int:
        """For functions that give their result through the first parameter."""
        value = result()
        self.call(function, byref(value), *arguments)
        return int(value.value or 0)


def find_devices() -> list[Device]:
    driver = _Driver()
    if not driver.count:
        raise DeviceError(
            "the NVIDIA driver sees no GPU.\n  Look at `nvidia-smi` and at CUDA_VISIBLE_DEVICES."
        )
    nvrtc.require_installed()
    return [CudaDevice(driver, number) for number in range(driver.count)]


class CudaDevice(Device):
    most_groups = 2**31 - 1

    def __init__(self, driver: _Driver, number: int) -> None:
        self._driver = driver
        self._device = device = driver.get(c_int, "cuDeviceGet", number)
        self._context = c_void_p()
        self._blas: cublas.Blas | None = None
        units, lanes, major, minor = (
            driver.get(c_int, "cuDeviceGetAttribute", attribute, device)
            for attribute in (_MULTIPROCESSORS, _THREADS_PER_MULTIPROCESSOR, _MAJOR, _MINOR)
        )
        self.arch = f"sm_{major}{minor}"
        title = ctypes.create_string_buffer(256)
        driver.call("cuDeviceGetName", title, len(title), device)
        gpu = nvrtc.model_gpu(self.arch)._replace(
            units=units, lanes_per_unit=lanes, has_blas=cublas.is_installed(driver.version // 1000)
        )
        capacity = driver.get(c_size_t, "cuDeviceTotalMem_v2", device)
        super().__init__(number, title.value.decode(errors="replace"), gpu, capacity)

    def facts(self) -> dict[str, str]:
        major, rest = divmod(self._driver.version, 1000)
        blas = 'none, so `@` uses offloom\'s own kernel. `pip install ".[cublas]"` adds it.'
        return {
            "driver": f"CUDA {major}.{rest // 10}, {self.arch}",
            **super().facts(),
            "cuBLAS": "installed" if self.gpu.has_blas else blas,
        }

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        """Uses the primary context, and leaves the thread's own as it was."""
        with self._lock:
            if not self._context:
                self._driver.call("cuDevicePrimaryCtxRetain", byref(self._context), self._device)
        self._driver.call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self._driver.library.cuCtxPopCurrent_v2(byref(c_void_p()))

    def connect(self) -> Connection:
        with self._current():
            side_stream = self._driver.get(c_void_p, "cuStreamCreate", _NON_BLOCKING)
        return Connection(self._driver.library._handle, self._context.value or 0, 0, side_stream)

    def load_kernels(self, source: str, wide: bool) -> dict[int, Kernel]:
        driver, kernels = self._driver, {}
        cubin = nvrtc.cached_cubin(source, self.arch, wide, driver.version // 1000)
        with self._current():
            module = c_void_p(driver.get(c_void_p, "cuModuleLoadData", cubin))
            for number, name in kernel_names(source).items():
                handle = driver.get(c_void_p, "cuModuleGetFunction", module, name.encode())
                query = (_MOST_THREADS_PER_BLOCK, c_void_p(handle))
                kernels[number] = Kernel(handle, driver.get(c_int, "cuFuncGetAttribute", *query))
        return kernels

    def usage(self, source: str, lanes: Sequence[int]) -> list[KernelUsage]:
        return nvrtc.ModelGpu(self.arch).usage(source, lanes)

    def describe_error(self, code: int) -> str:
        advice = "\n  After this error CUDA is unusable until the process is restarted."
        return self._driver.describe(code) + (advice if code in _STICKY_ERRORS else "")

    def multiply(self, a: Phantom, b: Phantom, out: Phantom) -> None:
        with self._lock, self._current():
            self._blas = self._blas or cublas.Blas()
            self._blas.multiply(a, b, out)
        device_library.load().count_launch(self.handle)

    def number_of_owner(self, address: int) -> int:
        """Of the device whose memory this is. It may be any of the driver's."""
        query = (_POINTERS_DEVICE, c_uint64(address))
        try:
            return self._driver.get(c_int, "cuPointerGetAttribute", *query)
        except DeviceError:  # Some drivers answer only within a context.
            with self._current():
                return self._driver.get(c_int, "cuPointerGetAttribute", *query)

    def follow_stream(self, stream: int) -> None:
        """Makes all later work wait for what another library has put in a stream so far."""
        if stream == _LEGACY_STREAM:
            return
        driver = self._driver
        with self._current():
            event = c_void_p(driver.get(c_void_p, "cuEventCreate", _WITHOUT_TIMING))
            try:
                driver.call("cuEventRecord", event, c_void_p(stream))
                driver.call("cuStreamWaitEvent", None, event, 0)
            finally:
                driver.call("cuEventDestroy_v2", event)
