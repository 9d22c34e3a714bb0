"""Building CUDA kernels, and what they need of a GPU. None of this takes a driver."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import io
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from offloom.runtime import cache
from offloom.runtime.device import (
    GROUP_LANES,
    KernelUsage,
    build_error,
    kernel_names,
    missing_extra,
)
from offloom.support.diagnostics import DeviceError
from offloom.target.gpu import Gpu

_OPTIONS = {"fma": False, "prec_div": True, "prec_sqrt": True, "ftz": False, "lineinfo": True}
_importing = threading.Lock()
"""`cuda.core` swaps its own module while it loads, so another thread could get half of it."""
_USE_CUDA_12 = 'run `pip install ".[cuda12]"` in offloom\'s folder'

_WARP = 32
_REGISTERS_PER_QUARTER = 16384
"""A multiprocessor has four schedulers, and a warp's registers all lie in one's share."""


class _Multiprocessor(NamedTuple):
    warps: int
    groups: int
    shared_kib: int
    per_gpu: int
    """In a well-known GPU of its kind."""


_MULTIPROCESSORS = {
    50: _Multiprocessor(64, 32, 64, 24),
    70: _Multiprocessor(64, 32, 96, 80),
    75: _Multiprocessor(32, 16, 64, 40),
    80: _Multiprocessor(64, 32, 164, 108),
    86: _Multiprocessor(48, 16, 100, 82),
    89: _Multiprocessor(48, 24, 100, 128),
    90: _Multiprocessor(64, 32, 228, 132),
    120: _Multiprocessor(48, 24, 100, 170),
}
"""By the first compute capability that has them."""


def model_gpu(arch: str) -> Gpu:
    """A typical GPU of that architecture: an A100 for "sm_80", an H100 for "sm_90"."""
    unit = _multiprocessor(arch)
    return Gpu(
        "cuda",
        units=unit.per_gpu,
        lanes_per_unit=unit.warps * _WARP,
        group_lanes=GROUP_LANES,
        local_bytes=48 << 10,
        parameter_bytes=4096,
    )


def require_installed() -> None:
    with contextlib.suppress(ImportError):  # There is no package `cuda` to look in.
        if importlib.util.find_spec("cuda.core"):
            return
    raise missing_extra("cuda-core", "cuda")


def build_cubin(source: str, arch: str, wide: bool = False) -> bytes:
    return _build(source, arch, wide)[0]


def build_ptx(source: str) -> bytes:
    """With 64-bit offsets, for the oldest architecture that NVRTC has. Any later GPU runs it."""
    require_installed()
    nvrtc = _bindings()
    oldest = min(arch for arch in nvrtc.nvrtcGetSupportedArchs()[1] if arch >= 60)
    options = [f"-arch=compute_{oldest}".encode(), b"-DWIDE", b"-fmad=false", b"-w"]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    has_failed = int(nvrtc.nvrtcCompileProgram(program, len(options), options)[0])
    what = "ProgramLog" if has_failed else "PTX"
    text = b" " * getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1]
    getattr(nvrtc, f"nvrtcGet{what}")(program, text)
    nvrtc.nvrtcDestroyProgram(program)
    if has_failed:
        raise build_error("NVRTC", text.decode(errors="replace"))
    return bytes(text)


def cached_cubin(source: str, arch: str, wide: bool, driver_major: int) -> bytes:
    """Whichever NVRTC built it, it stays good for drivers of that major version."""
    shelf = cache.Shelf(source, arch, wide, _OPTIONS, driver_major)
    for entry in shelf.entries():
        if cubin := cache.contents(entry.library):
            return cubin
    if (major := _version()[0]) > driver_major:
        raise DeviceError(
            f"the NVIDIA driver is for CUDA {driver_major}, which is too old for NVRTC {major}.\n"
            f"  Update the driver, or with one for CUDA 12 {_USE_CUDA_12}."
        )
    cubin = build_cubin(source, arch, wide)
    shelf.add(None, cubin)
    return cubin


class ModelGpu:
    def __init__(self, arch: str) -> None:
        self._arch = arch
        self.gpu = model_gpu(arch)

    def usage(self, source: str, lanes: Sequence[int]) -> list[KernelUsage]:
        _, log = _build(source, self._arch, False)
        parts = re.split(r"Compiling entry function '(\w+)'", log)
        reports = dict(zip(parts[1::2], parts[2::2], strict=True))
        names = kernel_names(source).items()
        return [self._usage(name, reports[name], lanes[number]) for number, name in names]

    def _usage(self, name: str, report: str, lanes: int) -> KernelUsage:
        registers, shared, spilled = (
            int(found[1]) if (found := re.search(rf"(\d+) {what}", report)) else 0
            for what in ("registers", "bytes smem", "bytes spill stores")
        )
        return KernelUsage(
            name=name,
            registers=registers,
            shared_bytes=shared,
            spill_bytes=spilled,
            occupancy=occupancy(self._arch, lanes, registers, shared),
        )


def occupancy(arch: str, lanes: int, registers: int, shared_bytes: int) -> float:
    """The share of a multiprocessor's warps that groups of a kernel can fill."""
    unit, warps = _multiprocessor(arch), _round_up(lanes, _WARP) // _WARP
    reserved = 1024 if _capability(arch) >= 80 else 0
    groups = min(
        unit.groups,
        unit.warps // warps,
        4 * (_REGISTERS_PER_QUARTER // _round_up(registers * _WARP, 256)) // warps,
        unit.shared_kib * 1024 // _round_up(shared_bytes + reserved, 128),
    )
    return groups * warps / unit.warps


def _round_up(value: int, unit: int) -> int:
    return max(-(-value // unit), 1) * unit


def _capability(arch: str) -> int:
    return int(arch.removeprefix("sm_"))


def _multiprocessor(arch: str) -> _Multiprocessor:
    known = (first for first in _MULTIPROCESSORS if first <= _capability(arch))
    return _MULTIPROCESSORS[max(known, default=min(_MULTIPROCESSORS))]


def _bindings() -> Any:
    try:
        bindings = importlib.import_module("cuda.bindings.nvrtc")
        bindings.nvrtcVersion()  # The library is loaded only now.
    except (ImportError, RuntimeError, OSError):
        raise missing_extra("NVRTC", "cuda") from None
    return bindings


def _version() -> tuple[int, ...]:
    return tuple(_bindings().nvrtcVersion()[1:])


def _build(source: str, arch: str, wide: bool) -> tuple[bytes, str]:
    """The cubin, and the assembler's report."""
    require_installed()
    if _capability(arch) not in _bindings().nvrtcGetSupportedArchs()[1]:
        raise DeviceError(
            f"NVRTC {_version()[0]}.{_version()[1]} does not build code for {arch}.\n"
            f"  For a GPU before Turing, {_USE_CUDA_12}; for a new one, upgrade NVRTC."
        )
    with _importing:
        core = importlib.import_module("cuda.core")
    options = core.ProgramOptions(
        arch=arch,
        define_macro="WIDE" if wide else None,
        ptxas_options=["-v"],
        disable_warnings=True,
        # NVRTC's own cache would start the driver, and leave the report out.
        no_cache=_version() >= (12, 9) or None,
        **_OPTIONS,
    )
    log = io.StringIO()
    try:
        cubin = core.Program(source, "c++", options).compile("cubin", logs=log).code
    except Exception as error:  # cuda-core does not export the class.
        raise build_error("NVRTC", str(error)) from None
    return bytes(cubin), log.getvalue()
