"""From the sources of a whole program to its host code, its regions and their kernels."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from offloom.driver.cc.host import spliced
from offloom.driver.cc.launchers import regions_file
from offloom.driver.cc.objects import Carried
from offloom.driver.cc.regions import Compiled, compile_region
from offloom.driver.cc.survey import Survey
from offloom.emit.c import emit_functions
from offloom.frontend.c.commands import Command
from offloom.frontend.c.program import Program
from offloom.frontend.c.regions.interface import Surroundings
from offloom.frontend.c.regions.values import Unsupported
from offloom.frontend.c.syntax import Pragma
from offloom.runtime import discovery, nvrtc
from offloom.runtime.host import host_cpu
from offloom.support import settings
from offloom.support.boundary import Options
from offloom.support.diagnostics import DeviceError
from offloom.support.span import Span
from offloom.target.cpu import Cpu
from offloom.target.gpu import Gpu

_ANY_CPU = Cpu(16, False, frozenset(), "gcc", threaded=False)
_ANY_OPENCL = Gpu("opencl", 32, 2048, 128, 32 << 10, 1024)
_GCC_TYPES = {"_Float32": "float", "_Float64": "double", "_Float32x": "double"} | dict.fromkeys(
    ("_Float64x", "_Float128"), "long double"
)
_LOOSE_MATH = {"-ffast-math", "-Ofast", "-fassociative-math"}


class Remark(NamedTuple):
    span: Span
    message: str
    is_on_host: bool


class Generated(NamedTuple):
    hosts: list[bytes]
    regions: bytes
    files: dict[str, bytes]
    """For people to read."""
    remarks: list[Remark]


def generate(
    units: Sequence[Carried], device: str | None, folder: Path, with_lines: bool
) -> Generated:
    gpu, arch = (None, None) if device == "cpu" else _describe(device)
    cpu = _ANY_CPU if gpu else host_cpu()._replace(threaded=True)
    survey = Survey(_read(units, folder))
    surroundings = Surroundings(survey.threadprivate, survey.mapped_scalars)
    is_loose = all(_LOOSE_MATH.intersection(unit.flags) for unit in units)
    options = Options(exact=bool(gpu) and not is_loose, fma=is_loose)
    compiled: dict[Pragma, Compiled] = {}
    remarks: list[Remark] = []
    for pragma in survey.regions:
        span = pragma.location.span
        try:
            survey.check(pragma)
            compiled[pragma] = own = compile_region(
                pragma, surroundings, options, cpu, gpu, len(compiled)
            )
            remarks += (Remark(span, message, False) for message in own.remarks)
        except Unsupported as refusal:
            where = "" if refusal.span[:2] == span[:2] else f" ({refusal.span})"
            if gpu:
                remarks.append(
                    Remark(span, f"this runs on the host: {refusal.reason}{where}", True)
                )
    versions = [version for own in compiled.values() for version in own.versions]
    emitted = emit_functions(versions, cpu, gpu, with_lines)
    code, cubin = emitted.kernels.encode(), b""
    if gpu and gpu.dialect == "cuda" and code:
        code = nvrtc.build_ptx(emitted.kernels)
        cubin = nvrtc.build_cubin(emitted.kernels, arch, wide=True) if arch else b""
    paths = [folder / "kernels", folder / "cubin" if cubin else None]
    for path, data in zip(paths, (code, cubin), strict=True):
        if path:
            path.write_bytes(data)
    caches = itertools.count()
    hosts = [spliced(unit, survey, compiled, caches, not gpu) for unit in survey.program.units]
    launchers = [*compiled.values()], surroundings, survey
    regions = regions_file(emitted, *launchers, next(caches), gpu, *paths)
    files = {"regions.c": regions}
    if gpu:
        suffix = "cu" if gpu.dialect == "cuda" else "cl"
        files[f"kernels.{suffix}"] = b"#define WIDE\n" + emitted.kernels.encode()
    for number, (unit, text) in enumerate(zip(units, hosts, strict=True)):
        name = f"{Path(unit.name).stem}.host.i"
        files[f"{number}-{name}" if name in files else name] = text
    return Generated(hosts, regions, files, remarks)


def _read(units: Sequence[Carried], folder: Path) -> Program:
    commands, texts = [], {}
    for number, unit in enumerate(units):
        texts[path := str(folder.resolve() / f"unit{number}.i")] = unit.text
        own = (
            flag
            for flag in unit.flags
            if flag.startswith(("-std=", "-ansi", "-fsigned", "-funsigned", "-fshort", "-fpack"))
        )
        types = (
            f"-D{name}={type}"
            for name, type in _GCC_TYPES.items()
            if f" {name};".encode() not in unit.text
        )
        commands.append(Command(path, unit.name, (*own, *types, "-undef")))
    return Program(commands, texts)


def _describe(device: str | None) -> tuple[Gpu, str | None]:
    """This machine's if it has one, and then a CUDA device's architecture too."""
    wanted = settings.device() or ""
    name = wanted if wanted.startswith(device or ("cuda", "opencl")) else device
    for own in [name] if name else discovery.FAMILIES:
        try:
            found = discovery.find(discovery.canonical(own))
        except DeviceError:
            continue
        assert found is not None
        return found.gpu, getattr(found, "arch", None)
    if not name:
        raise DeviceError("no device was found. Choose one with --device cuda, opencl or cpu.")
    return nvrtc.model_gpu("sm_80") if name.startswith("cuda") else _ANY_OPENCL, None
