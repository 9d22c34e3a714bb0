"""From the sources of a whole program to its host code, its regions and their kernels."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
from offloom.frontend.c.regions.constructs import translate
from offloom.frontend.c.regions.interface import Region, Surroundings
from offloom.frontend.c.regions.values import Unsupported
from offloom.frontend.c.syntax import Pragma
from offloom.runtime import discovery, nvrtc
from offloom.runtime.host import host_cpu
from offloom.support.boundary import Options
from offloom.support.span import Span
from offloom.target.cpu import Cpu

_ANY_CPU = Cpu(16, False, frozenset(), "gcc", threaded=False)
_GCC_TYPES = {"_Float32": "float", "_Float64": "double", "_Float32x": "double"} | dict.fromkeys(
    ("_Float64x", "_Float128"), "long double"
)
_LOOSE_MATH = {"-ffast-math", "-Ofast", "-fassociative-math"}


class Remark(NamedTuple):
    span: Span
    message: str
    is_on_host: bool


class Generator:
    """The host's code comes first, so that it can be compiled while the kernels are made."""

    def __init__(self, units: Sequence[Carried], device: str | None, folder: Path) -> None:
        self.units, self.folder = units, folder
        self.gpu, self.arch = discovery.describe(device)
        self.survey = survey = Survey(_read(units, folder))
        self.surroundings = Surroundings(survey.threadprivate, survey.mapped_scalars)
        self.remarks: list[Remark] = []
        self.files: dict[str, bytes] = {}
        """For people to read."""
        self._caches = itertools.count()
        self._regions: dict[Pragma, Region] = {}
        for pragma in survey.regions:
            with self._remarking(pragma.location.span):
                survey.check(pragma)
                self._regions[pragma] = translate(pragma, self.surroundings)

    @contextmanager
    def _remarking(self, span: Span) -> Iterator[None]:
        try:
            yield
        except Unsupported as refusal:
            where = "" if refusal.span[:2] == span[:2] else f" ({refusal.span})"
            if self.gpu:
                message = f"this runs on the host: {refusal.reason}{where}"
                self.remarks.append(Remark(span, message, True))

    def hosts(self) -> Iterator[bytes]:
        for number, unit in enumerate(self.survey.program.units):
            text = spliced(unit, self.survey, self._regions, self._caches, not self.gpu)
            name = f"{Path(self.units[number].name).stem}.host.i"
            self.files[f"{number}-{name}" if name in self.files else name] = text
            yield text

    def regions(self, with_lines: bool) -> bytes:
        gpu, cpu = self.gpu, _ANY_CPU if self.gpu else host_cpu()._replace(threaded=True)
        is_loose = all(_LOOSE_MATH.intersection(unit.flags) for unit in self.units)
        options = Options(exact=bool(gpu) and not is_loose, fma=is_loose)
        compiled: list[Compiled | None] = [None] * len(self._regions)
        for number, region in enumerate(self._regions.values()):
            with self._remarking(region.span):
                own = compile_region(region, self.surroundings, options, cpu, gpu, number)
                self.remarks += (Remark(region.span, message, False) for message in own.remarks)
                compiled[number] = own
        versions = [version for own in compiled if own for version in own.versions]
        emitted = emit_functions(versions, cpu, gpu, with_lines)
        paths = self._write_kernels(emitted.kernels)
        launchers = compiled, self.surroundings, self.survey, next(self._caches)
        self.files["regions.c"] = regions_file(emitted, *launchers, gpu, *paths)
        return self.files["regions.c"]

    def _write_kernels(self, source: str) -> tuple[Path, Path | None]:
        """Their code, and a cubin if there is a GPU to build one for."""
        code, cubin = self.folder / "kernels", self.folder / "cubin"
        is_cuda = bool(source and self.gpu and self.gpu.dialect == "cuda")
        code.write_bytes(nvrtc.build_ptx(source) if is_cuda else source.encode())
        if self.gpu:
            suffix = "cu" if self.gpu.dialect == "cuda" else "cl"
            self.files[f"kernels.{suffix}"] = f"#define WIDE\n{source}".encode()
        if not (is_cuda and self.arch):
            return code, None
        cubin.write_bytes(nvrtc.build_cubin(source, self.arch, wide=True))
        return code, cubin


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
