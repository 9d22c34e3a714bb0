"""The compiler, as a straight list of passes."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, combinations
from types import FunctionType
from typing import Any, NamedTuple

from offloom.analysis.aliasing import with_sources, written_in
from offloom.analysis.facts import Facts
from offloom.emit.c import emit_c
from offloom.frontend.python.calls import CallsExactFunction
from offloom.frontend.python.source import definition_of
from offloom.frontend.python.translate import Translation, translate
from offloom.ir.nodes import Call, Check, Enqueue, Fail, Function
from offloom.ir.traverse import walk
from offloom.lower.arithmetic import lower_arithmetic
from offloom.lower.explicit import expand_kernels
from offloom.lower.kernels import lower_kernels
from offloom.lower.memory import insert_releases, place_scratch_arrays
from offloom.lower.outer_loops import jam_outer_loops
from offloom.lower.polls import insert_polls
from offloom.lower.threads import share_among_threads
from offloom.lower.vectors import lower_vectors
from offloom.plan import device_loops, locality, loops, order, overlap, unordered
from offloom.plan.batches import isolate_batches
from offloom.plan.contractions import block_contractions
from offloom.plan.distribution import share_among_ranks
from offloom.plan.explicit import isolate_kernels
from offloom.plan.offload import offload
from offloom.plan.own_rows import inspect_rows
from offloom.plan.placement import place_data
from offloom.plan.planner import Planner
from offloom.plan.recursion import lower_recursion
from offloom.plan.stores import align_vectors, choose_streaming_stores
from offloom.plan.vectors import choose_vector_loops
from offloom.support import settings
from offloom.support.boundary import Manifest, NumberKind, Options, Speculation
from offloom.support.diagnostics import CompileError, NotShared
from offloom.support.okl import STAND_IN
from offloom.support.remarks import Remark
from offloom.support.span import Span
from offloom.target.cpu import Cpu
from offloom.target.gpu import Gpu
from offloom.transform.privatize import privatize
from offloom.transform.simplify import simplify

Pass = Callable[[Function, Planner], Function]
Observer = Callable[[str, Function], None]


def _always(transform: Callable[[Function], Function]) -> Pass:
    def run(function: Function, planner: Planner) -> Function:
        return transform(function)

    run.__name__ = transform.__name__
    return run


_ISOLATING: tuple[Pass, ...] = (lower_recursion, isolate_kernels, unordered.isolate_unordered)
_ANALYSING: tuple[Pass, ...] = (
    loops.unroll_short_loops,
    _always(simplify),
    loops.expose_reductions,
    loops.hoist_checks,
    loops.find_parallel_loops,
)
_FUSING: tuple[Pass, ...] = (
    loops.fuse_loops,
    loops.contract_temporaries,
    _always(simplify),
    _always(privatize),
)
_FOR_DEVICES: tuple[Pass, ...] = (
    loops.find_parallel_loops,
    device_loops.bring_parallel_loops_out,
    loops.promote_elements,
    loops.find_parallel_loops,
    order.split_at_pivots,
    device_loops.perfect_nests,
    device_loops.find_scans,
    device_loops.search_in_kernels,
    unordered.open_for_the_device,
    device_loops.allocate_in_kernels,
    offload,
    place_data,
    lower_kernels,
    unordered.leave_to_the_host,
)
_FOR_THE_HOST: tuple[Pass, ...] = (
    isolate_batches,
    order.order_loops,
    loops.promote_elements,
    loops.find_parallel_loops,
    block_contractions,
    locality.tile_time_loops,
    locality.buffer_lines,
    locality.tile_transpositions,
    order.pack_columns,
    order.split_at_pivots,
    overlap.form_wavefronts,
    loops.speed_up_searches,
    loops.flatten_nests,
    loops.peel_boundaries,
    loops.keep_in_registers,
    choose_vector_loops,
    share_among_threads,
    overlap.interleave_rows,
    overlap.spread_histograms,
    jam_outer_loops,
    insert_polls,
    lower_vectors,
    expand_kernels,
    lower_arithmetic,
    place_scratch_arrays,
    insert_releases,
    align_vectors,
    choose_streaming_stores,
)
_FOR_RANKS = (*_ISOLATING, *_ANALYSING, *_FUSING, share_among_ranks)
PASSES = (*_ISOLATING, *_ANALYSING, *_FUSING, inspect_rows, *_FOR_THE_HOST)
DEVICE_PASSES = (
    *_ISOLATING,
    *_ANALYSING,
    device_loops.recompute_temporaries,
    *_FUSING,
    inspect_rows,
    *_FOR_DEVICES,
    *_FOR_THE_HOST,
)

C_PASSES = (
    offload,
    place_data,
    lower_kernels,
    lower_arithmetic,
    place_scratch_arrays,
    insert_releases,
)
"""For an OpenMP region, whose parallel loops are marked already."""

_PYTHON_FRAMES = 12_000
"""Room for expressions of about 1,000 operators, and for as many `elif`s as Python allows."""
_compiling = threading.RLock()


class Compilation(NamedTuple):
    manifest: Manifest
    source: str
    remarks: tuple[Remark, ...]
    kernel_lanes: tuple[int, ...]
    """For each kernel in the manifest's module, the most lanes that a group of it has."""


def lowered(
    function: FunctionType,
    arguments: Sequence[Any],
    options: Options,
    cpu: Cpu,
    speculation: Speculation,
    observe: Observer | None = None,
    gpu: Gpu | None = None,
    explains: bool = False,
) -> tuple[Translation, Planner, Function]:
    observe = observe or (dump if settings.dump_ir() else lambda name, function: None)

    def translated(options: Options) -> Translation:
        return translate(
            function, arguments, options, speculation, lambda: Facts(bool(speculation)), gpu
        )

    with deep_recursion(lambda: heading(function)):
        try:
            translation = translated(options)
        except CallsExactFunction:
            translation = translated(options := options._replace(exact=True, fma=False))
        planner = Planner(options, cpu, gpu, samples=translation.samples if speculation else {})
        planner.arguments = translation.arguments if explains else {}
        planner.outcomes = list(translation.outcomes)
        observe("frontend", code := translation.function)
        planner.has_ranks = options.shared or bool(code.blocks)
        passes = DEVICE_PASSES if gpu else PASSES
        if planner.has_ranks:
            planner.number_arguments = tuple(
                register
                for register, step in enumerate(translation.steps)
                if step.route == "argument" and isinstance(step.kind, NumberKind)
            )
            passes = (*_FOR_RANKS, *(_FOR_DEVICES if gpu else ()), *_FOR_THE_HOST)
        for run in passes:
            try:
                code = run(code, planner)
            except NotShared as refusal:
                if refusal.argument is not None:  # The pass knows only its register.
                    refusal.argument = int(translation.steps[refusal.argument].key)
                raise
            observe(run.__name__, code)
    return translation, planner, code


def compile_function(
    function: FunctionType,
    arguments: Sequence[Any],
    options: Options,
    cpu: Cpu,
    speculation: Speculation,
    observe: Observer | None = None,
    gpu: Gpu | None = None,
    explains: bool = False,
) -> Compilation:
    translation, planner, code = lowered(
        function, arguments, options, cpu, speculation, observe, gpu, explains
    )
    with deep_recursion(lambda: heading(function)):
        emitted = emit_c(code, cpu, gpu)
    kernels = (stmt.kernel.body for stmt in walk(code.body) if isinstance(stmt, Enqueue))
    for stmt in walk(chain(code.body, *kernels)):
        if isinstance(stmt, Call) and stmt.label and stmt.native not in ("give", "keep", "take"):
            where = ", on the host" if gpu and stmt.effect != "device" else ""
            how = "directly" if stmt.native else "in Python"
            planner.remark(stmt.span, "library", f"calls {stmt.label} {how}{where}")
        elif isinstance(stmt, Check | Fail):
            planner.remark(stmt.span, "check", f"`{stmt.span.excerpt}` is checked at run time")
    manifest = manifest_of(translation, emitted.kernels)._replace(
        outcomes=tuple(planner.outcomes),
        protocol=planner.protocol,
        fixes_operators=translation.fixes_operators,
    )
    return Compilation(manifest, emitted.host, tuple(planner.remarks), emitted.kernel_lanes)


def manifest_of(translation: Translation, kernels: str) -> Manifest:
    code, registers = translation.function, translation.registers
    written = with_sources(written_in(code.body), code.body)
    disjoint = tuple(
        (registers[first], registers[second])
        for first, second in combinations(registers, 2)
        if (first in written or second in written)
        and frozenset((first, second)) not in code.overlaps
    )
    changed = tuple(register for array, register in registers.items() if array in written)
    return Manifest(
        translation.steps, translation.outcomes, disjoint, changed, kernels, translation.is_pinned
    )


def heading(function: FunctionType) -> Span:
    if kernel := function.__globals__.get(STAND_IN):
        return Span(kernel.signature.file, kernel.signature.line, 0, 0, function.__name__, "")
    definition = definition_of(function)
    return definition.span(definition.node)


@contextmanager
def deep_recursion(where: Callable[[], Span | None]) -> Iterator[None]:
    with _compiling:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _PYTHON_FRAMES))
        try:
            yield
        except RecursionError:
            raise CompileError(
                "the function's expressions or statements are nested too deeply",
                where(),
                "Split long expressions into several statements.",
            ) from None
        finally:
            sys.setrecursionlimit(limit)


def dump(name: str, function: Function) -> None:
    from offloom.ir.printer import show
    from offloom.ir.verifier import verify

    print(f"--- after {name} ---\n{show(function)}", file=sys.stderr)
    verify(function)
