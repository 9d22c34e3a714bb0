"""What this machine's CPU and C library can do, found without running a program."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import platform
from typing import Any

from offloom.runtime import support_library
from offloom.runtime.toolchain import find_toolchain
from offloom.target.cpu import Cpu

_UNARY = (
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp10 exp2 expm1 "
    "log log10 log1p log2 sin sinh tan tanh"
)
_BINARY = "atan2 hypot pow"

_IDENTIFYING_FIELDS = (
    "model name", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part",
)  # fmt: skip


def host_cpu() -> Cpu:
    """While the support library is still being built, it is taken to have threads."""
    toolchain = find_toolchain()
    support = support_library.prepare(toolchain)
    features = _features()
    vector_bytes = 64 if features.get("AVX512F") else 32 if features.get("AVX2") else 16
    cpu = Cpu(
        vector_bytes=vector_bytes,
        has_fma=bool(features.get("FMA3") or features.get("ASIMD")),
        vector_functions=_vector_functions(vector_bytes),
        compiler=toolchain.family,
        threaded=support is None or support.threaded,
        has_streaming_stores=platform.machine() == "x86_64",
    )
    return cpu._replace(**_caches())


@functools.cache
def _caches() -> dict[str, Any]:
    """Those sizes that Linux tells."""
    sizes = {}
    for field, index in (("core_cache_bytes", 2), ("shared_cache_bytes", 3)):
        path = f"/sys/devices/system/cpu/cpu0/cache/index{index}/size"
        with contextlib.suppress(OSError, ValueError), open(path) as file:
            sizes[field] = int(file.read().strip().removesuffix("K")) * 1024
    return sizes


def cpu_name() -> str:
    return _first_processor().get("model name") or platform.machine()


@functools.cache
def cpu_identity() -> str:
    """Differs between machines that share a cache folder but could not share its code."""
    described = [_first_processor().get(field) for field in _IDENTIFYING_FIELDS]
    features = sorted(name for name, present in _features().items() if present)
    return repr((platform.machine(), platform.libc_ver(), described, features))


def _features() -> dict[str, bool]:
    return dict(importlib.import_module("numpy._core._multiarray_umath").__cpu_features__)


@functools.cache
def _first_processor() -> dict[str, str]:
    fields = {}
    try:
        with open("/proc/cpuinfo", errors="replace") as file:
            while line := file.readline().strip():
                name, _, value = line.partition(":")
                fields[name.strip()] = value.strip()
    except OSError:
        pass
    return fields


@functools.cache
def _vector_functions(vector_bytes: int) -> frozenset[str]:
    try:
        library = ctypes.CDLL("libmvec.so.1")
    except OSError:
        return frozenset()
    # The letter by which the vector function ABI names the instruction set.
    isa = {16: "b", 32: "d", 64: "e"}[vector_bytes] if platform.machine() == "x86_64" else "n"
    return frozenset(
        name + suffix
        for names, parameters in ((_UNARY, "v"), (_BINARY, "vv"))
        for name in names.split()
        for suffix, size in (("", 8), ("f", 4))
        if hasattr(library, f"_ZGV{isa}N{vector_bytes // size}{parameters}_{name}{suffix}")
    )
