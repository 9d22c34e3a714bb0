"""`f.explain(...)`: what the compiler did with each line, and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from types import FunctionType
from typing import Any, get_args

from offloom.driver.compiler import compile_function
from offloom.support.boundary import Options, Speculation
from offloom.support.remarks import Remark, RemarkKind
from offloom.target.cpu import Cpu


@dataclass(frozen=True, repr=False)
class Report:
    function: str
    device: str
    source: str
    """The generated code."""
    remarks: tuple[Remark, ...]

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
        }

    def __repr__(self) -> str:
        lines = [f"{self.function} on {self.device}"]
        for file, in_file in groupby(self.remarks, lambda remark: remark.span.file):
            lines.append(file)
            for (line, text), remarks in groupby(in_file, lambda r: (r.span.line, r.span.text)):
                lines.append(f"{line:>5} | {text.strip()}")
                lines += (f"{'':>5} |     {kind}: {message}" for _, kind, message in remarks)
        return "\n".join(lines if self.remarks else [*lines, "no loops and no checks"])


def explain(function: FunctionType, arguments: Sequence[Any], options: Options, cpu: Cpu) -> Report:
    compilation = compile_function(function, arguments, options, cpu, Speculation.EXTENTS)
    kinds, home = get_args(RemarkKind), function.__code__.co_filename
    distinct = {
        (span.file != home, span.file, span.line, kinds.index(kind), message): Remark(
            span, kind, message
        )
        for span, kind, message in compilation.remarks
    }
    remarks = tuple(distinct[key] for key in sorted(distinct))
    return Report(function.__name__, "cpu", compilation.source, remarks)
