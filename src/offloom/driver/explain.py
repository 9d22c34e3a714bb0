"""`f.explain(...)`: what the compiler did with each line, and why."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from types import FunctionType
from typing import Any, get_args

from offloom.driver.compiler import compile_function
from offloom.runtime import discovery, nvrtc
from offloom.runtime.device import KernelUsage, Model
from offloom.runtime.programs import Programs
from offloom.runtime.toolchain import find_toolchain
from offloom.support.boundary import Options, Speculation
from offloom.support.diagnostics import DeviceError, NotShared
from offloom.support.kinds import homes
from offloom.support.remarks import IN_ORDER, Remark, RemarkKind
from offloom.support.schedule import Schedule
from offloom.target.cpu import Cpu

_VERDICTS = ("parallel", "serial", "vector", "tiled")
_FACTS = {
    "registers": "{} registers",
    "shared_bytes": "{} bytes of shared memory",
    "spill_bytes": "{} bytes spilled",
    "occupancy": "{:.0%} occupancy",
}


@dataclass(frozen=True, repr=False)
class Report:
    function: str
    device: str
    source: str
    """The generated code: the kernels, if there are any, and then the host's."""
    remarks: tuple[Remark, ...]
    kernels: list[KernelUsage]
    homes: list[str]
    """Where the resident arrays that it reaches live."""
    tuned: dict[str, Any] | None
    """The settings that `f.tune` changed, or None if it has stored nothing."""
    alone: str = ""
    """Why the devices of a list do not share the call."""

    def not_shared(self, refusal: NotShared) -> Report:
        return replace(self, alone=refusal.problem + (f" ({refusal.span})" if refusal.span else ""))

    def to_dict(self) -> dict[str, Any]:
        remarks = [
            {"file": span.file, "line": span.line, "kind": kind, "message": message}
            for span, kind, message in self.remarks
        ]
        return {
            "function": self.function,
            "device": self.device,
            "source": self.source,
            "remarks": remarks,
            "kernels": [dict(kernel) for kernel in self.kernels],
            "tuned": self.tuned,
            "alone": self.alone,
        }

    def __repr__(self) -> str:
        lines = [f"{self.function} on {self.device}"]
        if self.alone:
            lines.append(f"not shared among the devices: {self.alone}")
        if self.tuned is not None:
            lines.append(f"tuned: {spelled(self.tuned) or 'the default schedule'}")
        for file, in_file in groupby(self.remarks, lambda remark: remark.span.file):
            lines.append(file)
            for (line, text), remarks in groupby(in_file, lambda r: (r.span.line, r.span.text)):
                lines.append(f"{line:>5} | {text.strip()}")
                lines += (f"{'':>5} |     {kind}: {message}" for _, kind, message in remarks)
        if not self.remarks:
            lines.append("no loops and no checks")
        return "\n".join([*lines, *map(_describe, self.kernels)])


def settings_of(schedule: Schedule) -> dict[str, Any]:
    """Those that are not the cost model's."""
    usual = Schedule()._asdict()
    return {name: value for name, value in schedule._asdict().items() if value != usual[name]}


def spelled(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _describe(kernel: KernelUsage) -> str:
    facts = (_FACTS[key].format(value) for key, value in kernel.items() if key != "name")
    return f"{kernel['name']}: {', '.join(facts)}"


def _model(device: str) -> Model | None:
    try:
        return discovery.find(device)
    except DeviceError:
        if device.startswith("cuda"):
            return nvrtc.ModelGpu("sm_90")
        raise


def explain(
    function: FunctionType,
    arguments: Sequence[Any],
    options: Options,
    cpu: Cpu,
    device: str = "cpu",
) -> Report:
    model = _model(device)
    gpu = model.gpu if model else None
    stored = None
    with contextlib.suppress(DeviceError):  # Nothing was tuned without a C compiler or a cache.
        programs = Programs(function, tuple(arguments), options, find_toolchain(), gpu)
        options = programs.under(stored := programs.stored_schedule()).options
    compilation = compile_function(
        function, arguments, options, cpu, Speculation.EXTENTS, gpu=gpu, explains=True
    )
    kinds, home = get_args(RemarkKind), function.__code__.co_filename
    explained = {
        (r.span.file, r.span.line)
        for r in compilation.remarks
        if r.kind in _VERDICTS and r.message != IN_ORDER
    }
    distinct = {
        (span.file != home, span.file, span.line, kinds.index(kind), message): Remark(
            span, kind, message
        )
        for span, kind, message in compilation.remarks
        if message != IN_ORDER or (span.file, span.line) not in explained
    }
    remarks = tuple(distinct[key] for key in sorted(distinct))
    kernels = compilation.manifest.kernels
    return Report(
        function.__name__,
        device,
        f"{kernels}\n{compilation.source}" if kernels else compilation.source,
        remarks,
        model.usage(kernels, compilation.kernel_lanes) if model and kernels else [],
        homes(compilation.manifest),
        settings_of(stored) if stored else None,
    )
