"""Compile a function ahead of time: for calls like the sample, and then for any other."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any

from offloom.driver.compiler import deep_recursion, heading, lowered, manifest_of
from offloom.driver.export import files
from offloom.driver.export.inputs import Reach
from offloom.driver.export.wrapper import Version, Wrapper
from offloom.emit.c import emit_functions
from offloom.emit.dialect import EXPORTED
from offloom.ir.nodes import Call
from offloom.ir.traverse import walk
from offloom.runtime import discovery
from offloom.support.boundary import Options, Speculation
from offloom.support.diagnostics import CompileError
from offloom.target.processors import PROCESSORS


def exported(
    function: FunctionType,
    arguments: Sequence[Any],
    options: Options,
    name: str,
    device: str,
    target: str,
    is_sample: bool,
) -> tuple[str, str]:
    """The header and the source. Unless `is_sample`, only the arguments' types mean anything."""
    files.require_c_name(name)
    if target not in PROCESSORS:
        raise ValueError(f"target must be one of {', '.join(PROCESSORS)}, not {target!r}")
    processor, span = PROCESSORS[target], heading(function)
    gpu, _ = discovery.describe(device)
    gpu = gpu and gpu._replace(has_blas=False)
    options = options._replace(standalone=True)

    def version(label: str, speculation: Speculation) -> Version:
        translation, _, code = lowered(
            function, arguments, options, processor.cpu, speculation, gpu=gpu
        )
        for stmt in walk(code.body):
            if isinstance(stmt, Call) and not stmt.native:
                raise CompileError(
                    f"this needs Python, for {stmt.label.strip('_')}, so it cannot be exported",
                    stmt.span,
                    "Write it as loops, or do it outside and pass the result in.",
                )
        if translation.is_pinned and not is_sample:
            raise CompileError(
                "this kernel's code depends on its arguments", span, "Give a sample of them."
            )
        if code.blocks or (gpu and code.overlaps):
            what = "distributed arrays" if code.blocks else "arrays that overlap, on a device,"
            raise CompileError(
                f"a function of {what} cannot be exported", span, "Pass plain, separate arrays."
            )
        reach = Reach(manifest_of(translation, ""), function, arguments, span)
        return Version(replace(code, name=f"{label}_version"), reach)

    versions = [version("first", Speculation.EXTENTS if is_sample else Speculation.NONE)]
    if is_sample and versions[0].code.guards:
        # Without it, other sizes are refused with a code.
        with suppress(CompileError):
            Wrapper(
                [*versions, general := version("general", Speculation.NONE)],
                function.__code__.co_varnames,
                False,
            )
            versions.append(general)
    wrapper = Wrapper(versions, function.__code__.co_varnames, bool(gpu))
    with deep_recursion(lambda: span):
        emitted = emit_functions([v.code for v in versions], processor.cpu, gpu, language=EXPORTED)
    return (
        files.header(name, wrapper, target, processor),
        files.source(name, wrapper, emitted, processor, gpu),
    )
