"""What CUDA and OpenCL devices have in common: their record in the device library, their modules
of kernels, and the wording of their errors."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, NotRequired, Protocol, TypedDict, TypeVar

import numpy as np

from offloom.runtime import device_library
from offloom.runtime.discovery import device_name
from offloom.support import settings
from offloom.support.diagnostics import DeviceError, DeviceMemoryError
from offloom.support.kinds import Phantom, phantom_type
from offloom.target.gpu import Gpu

T = TypeVar("T")

GROUP_LANES = 256
_MOST_LINES_QUOTED = 8


class KernelUsage(TypedDict):
    """OpenCL drivers tell only the name and the shared memory."""

    name: str
    registers: NotRequired[int]
    shared_bytes: int
    spill_bytes: NotRequired[int]
    occupancy: NotRequired[float]


class Model(Protocol):
    """Enough of a device to explain how a function would run on it."""

    gpu: Gpu

    def usage(self, source: str, lanes: Sequence[int]) -> list[KernelUsage]:
        """`lanes[n]` is the size of a group of kernel `n`."""


class Connection(NamedTuple):
    """The driver's handles, and how to use them, as `native/device/backend.h` has it."""

    library: int
    context: int
    queue: int
    side_queue: int
    unified: bool = False
    shares_memory: bool = False


class Kernel(NamedTuple):
    handle: int
    most_lanes: int


class Device(ABC):
    """One that is present. Finding it takes nothing on it: that waits until `handle` is needed."""

    most_groups: int
    """In one launch. The device library splits a larger one."""

    def __init__(self, number: int, title: str, gpu: Gpu, capacity: int) -> None:
        self.name = device_name(gpu.dialect, number)
        self.title = title
        self.gpu = gpu
        self.capacity = capacity
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._handle = ctypes.c_void_p()
        self._modules: dict[str, Module] = {}

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def load_kernels(self, source: str, wide: bool) -> dict[int, Kernel]:
        """By their numbers. They are never unloaded, since any thread may be using them."""

    @abstractmethod
    def usage(self, source: str, lanes: Sequence[int]) -> list[KernelUsage]: ...

    @abstractmethod
    def describe_error(self, code: int) -> str: ...

    def multiply(self, a: Phantom, b: Phantom, out: Phantom) -> None:
        raise DeviceError(f"{self.name} has no BLAS")

    def facts(self) -> dict[str, str]:
        """For `offloom devices`."""
        return {
            "memory": size_text(self.capacity),
            "compute units": str(self.gpu.units),
            "float64": "yes" if self.gpu.has_float64 else "no",
        }

    @property
    def handle(self) -> int:
        """The address of its record in the device library."""
        if self._process != os.getpid():
            raise self.fork_error()
        with self._lock:
            return self._handle.value or self._open()

    @property
    def is_open(self) -> bool:
        return bool(self._handle.value)

    def _open(self) -> int:
        library, connection = device_library.load(), self.connect()
        # The pool leaves most of the memory to other libraries, or to the host if it is the host's.
        most_kept = 0 if settings.no_pool() else self.capacity // (16 if connection.unified else 4)
        description = (ctypes.c_uint64 * 11)(
            id(immortal(self)), id(phantom_type(self.name)), *connection,
            self.capacity, most_kept, self.most_groups,
        )  # fmt: skip
        backend = library.backend(self.gpu.dialect)
        if lacking := library.open(backend, description, ctypes.byref(self._handle)):
            raise DeviceError(
                f"the driver of {self.name} lacks {lacking.decode()}.\n  Install a newer driver."
            )
        if not self._handle.value:
            raise MemoryError
        atexit.register(self._finish)
        return self._handle.value

    def _finish(self) -> None:
        """An interrupted call may have left work behind, and drivers crash if they end amid it."""
        if self._process == os.getpid():
            with contextlib.suppress(DeviceError):
                self.wait()

    def wait(self, lent: Phantom | None = None) -> None:
        device_library.load().wait(self.handle, lent)

    def module(self, source: str) -> Module:
        return self._modules.setdefault(source, Module(self, source))

    # --- The device library asks these for the exceptions that it raises. ---

    def driver_error(self, task: str, code: int) -> DeviceError:
        return DeviceError(f"{self.name} failed while {task}: {self.describe_error(code)}")

    def memory_error(self, wanted: int, held: int) -> Exception:
        try:
            np.empty(wanted, np.uint8)  # It takes no memory until it is touched.
        except MemoryError:
            return MemoryError(f"Unable to allocate {size_text(wanted)} for an array")
        return DeviceMemoryError(
            f"{self.name} is out of memory: it has no room for {size_text(wanted)} beside the "
            f"{size_text(held)} that offloom holds, of {size_text(self.capacity)}.\n"
            '  Delete device arrays that are not needed, work on smaller pieces, or use "cpu".'
        )

    def group_error(self, lanes: int, most_lanes: int) -> DeviceError:
        return DeviceError(
            f"a kernel needs groups of {lanes} lanes, but {self.name} can run it with only "
            f'{most_lanes}.\n  Split the loop into simpler ones, or use "cpu".'
        )

    def fork_error(self) -> DeviceError:
        return fork_error(self.gpu.dialect)

    def internal_error(self, problem: str) -> RuntimeError:
        return RuntimeError(f"internal error in offloom: {problem}")


class Module:
    """The kernels of one source. Each variant is built at the first launch that needs it."""

    def __init__(self, device: Device, source: str) -> None:
        self._device = device
        self._source = source
        self._lock = threading.RLock()
        self._tables: dict[bool, np.ndarray] = {}
        self._record = (ctypes.c_uint64 * 3)(id(self))
        self.address = ctypes.addressof(self._record)

    def load(self, wide: bool) -> int:
        with self._lock:
            if wide not in self._tables:
                kernels = self._device.load_kernels(self._source, wide)
                rows = [kernels.get(number, (0, 0)) for number in range(max(kernels) + 1)]
                self._tables[wide] = np.array(rows, np.uint64)
            return self._tables[wide].ctypes.data


def kernel_names(source: str) -> dict[int, str]:
    found = re.findall(r"\b(kernel_(\d+)\w*)\s*\(", source)
    return dict(sorted((int(number), name) for name, number in found))


def immortal(obj: T) -> T:
    """Its destructor never runs: not at exit, when the driver may be gone, and not after a fork."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(obj))
    return obj


def size_text(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} EiB"


def missing_extra(package: str, extra: str) -> DeviceError:
    return DeviceError(
        f'{package} is not installed.\n  Run `pip install ".[{extra}]"` in offloom\'s folder.'
    )


def fork_error(family: str) -> DeviceError:
    return DeviceError(
        f"{family} was in use before this process was forked, and its driver does not survive that."
        '\n  Start processes with "spawn", as in multiprocessing.get_context("spawn").'
    )


def build_error(compiler: str, log: str) -> DeviceError:
    lines = [line for line in log.splitlines() if line.strip()]
    quoted = "".join(f"      {line[:200]}\n" for line in lines[:_MOST_LINES_QUOTED])
    return DeviceError(
        f"{compiler} did not build a function's kernels:\n{quoted}"
        '  The fault may be offloom\'s; `explain(...).source` has the code. "cpu" does not need it.'
    )
