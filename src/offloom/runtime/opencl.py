"""OpenCL devices: pyopencl finds them and builds their kernels."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import re
import warnings
from collections.abc import Sequence
from typing import Any

from offloom.runtime.device import (
    GROUP_LANES,
    Connection,
    Device,
    Kernel,
    KernelUsage,
    build_error,
    immortal,
    kernel_names,
    missing_extra,
)
from offloom.support import settings
from offloom.support.diagnostics import DeviceError
from offloom.target.gpu import Gpu

_OUT_OF_MEMORY = (-4, -5, -6)


@functools.cache
def _pyopencl() -> Any:
    try:
        return importlib.import_module("pyopencl")
    except ImportError:
        raise missing_extra("pyopencl", "opencl") from None


def find_devices() -> list[Device]:
    """GPUs come first, and of those the ones with memory of their own."""
    cl = _pyopencl()
    found: list[Any] = []
    with contextlib.suppress(cl.Error):  # Having none is an error to OpenCL.
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                found += filter(_is_usable, platform.get_devices())
    if not found:
        raise DeviceError(
            "no driver for OpenCL 1.2 or later was found.\n  Install your GPU's, or one for the "
            "CPU: `apt install pocl-opencl-icd`."
        )
    found.sort(key=lambda device: (not device.type & cl.device_type.GPU, _is_unified(device)))
    return [OpenClDevice(number, immortal(device)) for number, device in enumerate(found)]


def _is_usable(device: Any) -> bool:
    version = re.match(r"OpenCL (\d+)\.(\d+)", device.version)
    return bool(
        version
        and (int(version[1]), int(version[2])) >= (1, 2)
        and device.available
        and device.compiler_available
        and device.endian_little
        and (device.profile == "FULL_PROFILE" or "cles_khr_int64" in device.extensions)
    )


def _is_unified(device: Any) -> bool:
    try:
        return bool(device.host_unified_memory)
    except _pyopencl().Error:  # OpenCL 2 deprecates the question.
        return False


class OpenClDevice(Device):
    most_groups = (2**31 - 1) // 1024
    """Keeps global ids within 31 bits, since some drivers compute them in an `int`."""

    def __init__(self, number: int, device: Any) -> None:
        cl = _pyopencl()
        self._device = device
        self._unified = _is_unified(device)
        is_cpu, is_gpu = (device.type & bit for bit in (cl.device_type.CPU, cl.device_type.GPU))
        # Separate buffers are the default on a CPU, whose use is to test code for GPUs.
        wanted = settings.share_memory()
        self._shares_memory = self._unified and (not is_cpu if wanted is None else wanted)
        config, floats = cl.device_fp_config, device.single_fp_config
        most_lanes = min(GROUP_LANES, device.max_work_group_size, *device.max_work_item_sizes[:2])
        extensions = set(device.extensions.split())
        gpu = Gpu(
            "opencl",
            units=device.max_compute_units,
            lanes_per_unit=1024 if self._unified else 2048,
            group_lanes=1 << (most_lanes.bit_length() - 1),
            local_bytes=device.local_mem_size,
            parameter_bytes=device.max_parameter_size,
            emulated=bool(is_cpu and not is_gpu),
            has_float64="cl_khr_fp64" in extensions,
            has_subnormals=bool(floats & config.DENORM),
            divides_exactly=bool(floats & config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
            has_long_atomics={"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"}
            <= extensions,
        )
        super().__init__(number, device.name.strip(), gpu, device.global_mem_size)
        self._context: Any = None

    def facts(self) -> dict[str, str]:
        arrays = "used in place" if self._shares_memory else "copied"
        driver = f"{self._device.platform.name.strip()} {self._device.driver_version}"
        return {"driver": driver, **super().facts(), "NumPy arrays": arrays}

    def _own_context(self) -> Any:
        with self._lock:
            self._context = self._context or immortal(_pyopencl().Context([self._device]))
            return self._context

    def connect(self) -> Connection:
        cl = _pyopencl()
        try:
            context = self._own_context()
            queue, side_queue = (immortal(cl.CommandQueue(context)).int_ptr for _ in range(2))
        except cl.Error as error:
            raise self.driver_error("starting", error.code) from None
        # A wheel brings an ICD loader of its own, which is reached through the extension.
        library = ctypes.CDLL(cl._cl.__file__)._handle
        return Connection(
            library, context.int_ptr, queue, side_queue, self._unified, self._shares_memory
        )

    def _build(self, source: str, wide: bool) -> dict[int, Any]:
        cl = _pyopencl()
        options = ["-cl-std=CL1.2", "-w", *["-DWIDE"] * wide]
        options += ["-cl-fp32-correctly-rounded-divide-sqrt"] * self.gpu.divides_exactly
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                program = immortal(cl.Program(self._own_context(), source).build(options))
                built = {kernel.function_name: immortal(kernel) for kernel in program.all_kernels()}
        except cl.Error as error:
            raise build_error(f"the OpenCL compiler of {self.title}", str(error)) from None
        return {number: built[name] for number, name in kernel_names(source).items()}

    def load_kernels(self, source: str, wide: bool) -> dict[int, Kernel]:
        query = _pyopencl().kernel_work_group_info.WORK_GROUP_SIZE
        return {
            number: Kernel(kernel.int_ptr, kernel.get_work_group_info(query, self._device))
            for number, kernel in self._build(source, wide).items()
        }

    def usage(self, source: str, lanes: Sequence[int]) -> list[KernelUsage]:
        query = _pyopencl().kernel_work_group_info.LOCAL_MEM_SIZE
        return [
            KernelUsage(
                name=kernel.function_name,
                shared_bytes=kernel.get_work_group_info(query, self._device),
            )
            for kernel in self._build(source, False).values()
        ]

    def describe_error(self, code: int) -> str:
        name = "CL_" + _pyopencl().status_code.to_string(code, "ERROR (%d)")
        advice = '\n  It may be out of memory: work on smaller pieces, or use "cpu".'
        return f"{name}.{advice if code in _OUT_OF_MEMORY else ''}"
