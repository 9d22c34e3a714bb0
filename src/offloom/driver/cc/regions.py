"""From one region to functions for the host that launch its kernels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from offloom.analysis.aliasing import written_in
from offloom.driver.compiler import C_PASSES, PASSES, dump
from offloom.frontend.c.regions.interface import Outcome, Region, Surroundings, flat_array
from offloom.frontend.c.regions.values import INT, Root, Unsupported
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Atomic,
    Block,
    Body,
    Call,
    Function,
    Loop,
    Repeat,
    Return,
    Stmt,
    Swap,
    Variable,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    clone,
    contains,
    free_in,
    has_loop,
    map_statements,
    nodes_in,
    used_in,
    walk,
)
from offloom.ir.types import F64, I64
from offloom.plan import loops
from offloom.plan.own_rows import inspect_rows
from offloom.plan.planner import Planner
from offloom.support import settings
from offloom.support.boundary import LARGEST_EXTENT, Options
from offloom.support.diagnostics import CompileError, DeviceError
from offloom.support.span import NOWHERE
from offloom.target.cpu import Cpu
from offloom.target.gpu import Gpu
from offloom.transform.dead_code import without_checks
from offloom.transform.delinearise import delinearise
from offloom.transform.exclusion import Log, with_lock, with_log
from offloom.transform.fission import Divergence, Room, split_teams
from offloom.transform.localise import with_first_values
from offloom.transform.simplify import simplify

DRAIN = Outcome("call", "offloom_drain")
_LARGEST_ANALYSED = 2500
"""In expression nodes. A larger region has only the parallel loops that it declares."""
_ORIGINS = -16, LARGEST_EXTENT
"""The indices in its block at which a pointer may stand."""
_PRIVATE_BYTES = 1 << 28
_THREADS_PER_CORE = 4


class Compiled(NamedTuple):
    number: int
    region: Region
    log: Log
    parameters: tuple[Variable, ...]
    written: set[Variable]
    versions: list[Function]
    """The first needs its roots `apart`, and may have guards. A second is right in any case."""
    apart: list[tuple[Root, Root]]
    remarks: list[str]


def compile_region(
    region: Region,
    surroundings: Surroundings,
    options: Options,
    cpu: Cpu,
    gpu: Gpu | None,
    number: int,
) -> Compiled:
    span = region.span
    too_much = surroundings.fault(span, "this prints more than a region's buffer of 8 MiB holds")
    log = Log(flat_array("log", I64), flat_array("log", F64), surroundings.number(DRAIN), too_much)
    no_memory = surroundings.fault(span, "there is no memory left for this region")
    body = with_log(_for_one_thread(region, gpu, no_memory), log)
    body = simplify(Function("", (), body if gpu else _for_the_cpu(body, region))).body
    body = with_first_values(body)
    parameters, written = tuple(free_in(body)), set[Variable](written_in(body))
    sure, possible = _overlaps(region, log, set(parameters), written)
    windows = (window for root in region.roots.values() for window in root.windows.values())
    origins = {window.array: window.origin for window in windows if window.array in parameters}
    ranges = dict.fromkeys(origins.values(), _ORIGINS)
    ranges |= dict.fromkeys(region.lengths.values(), (0, INT.highest))
    guards = tuple(
        guard
        for value, (low, high) in ranges.items()
        if value in parameters
        for guard in (make.at_most(make.const(low), value), make.at_most(value, make.const(high)))
    )
    general = Function(f"region_{number}", parameters, body, guards, out_of_memory=no_memory)
    if gpu is None:
        shaped = delinearise(replace(general, overlaps=frozenset(sure)), origins)
        only = _optimised(shaped, Planner(options, cpu))
        pairs = list(dict.fromkeys(possible.values()))
        return Compiled(number, region, log, parameters, written, [only], pairs, [])
    general = replace(general, resident=frozenset(_resident(region, parameters)))
    versions = [replace(general, overlaps=frozenset({*sure, *possible}))]
    is_analysed = len(nodes_in(body)) <= _LARGEST_ANALYSED and not contains(body, Swap)
    inner = (s.body for s in walk(body) if isinstance(s, Loop) and s.declared)
    apart = []
    if is_analysed and any(map(has_loop, inner)):
        own = replace(general, name=f"region_{number}_apart", overlaps=frozenset(sure))
        shaped = delinearise(replace(own, body=clone(body)), origins)
        if possible or shaped.guards != guards:
            versions.insert(0, shaped)
            apart = list(dict.fromkeys(possible.values()))
        else:
            versions = [shaped]
    lowered = [_lowered(own, Planner(options, cpu, gpu), is_analysed) for own in versions]
    return Compiled(
        number, region, log, parameters, written, lowered, apart, list(_remarks(region, body))
    )


def _for_one_thread(region: Region, gpu: Gpu | None, no_memory: int) -> Body:
    lanes = gpu.lanes_per_unit // 4 if gpu and not gpu.emulated else 0
    threads = gpu.units * (lanes or _THREADS_PER_CORE) if gpu else 1
    room = Room(threads, _PRIVATE_BYTES, bool(lanes), no_memory)
    try:
        body = split_teams(region.body, region.teamwork, room)
    except Divergence as divergence:
        raise Unsupported(divergence.refusal.span, divergence.refusal.reason) from None
    critical = region.teamwork.critical
    locked = next((s for s in walk(body) if isinstance(s, Block) and s.label in critical), None)
    if locked is None:
        return body
    if gpu and gpu.polls_atomically:
        raise Unsupported(locked.span, "OpenCL 1.2 has no lock that works between a GPU's groups")
    code = Sketch(region.span)
    lock = code.array("lock", INT, [make.ONE], "global", failure=no_memory)
    code.store(lock, [make.ZERO], make.const(0, INT))
    return (*code.body, *with_lock(body, critical, lock))


def _resident(region: Region, parameters: tuple[Variable, ...]) -> set[ArrayVar]:
    """An earlier region may have left any array on the device, but fetches the host's scalars."""
    roots = () if region.is_target else region.roots.values()
    scalars = (root for root in roots if not (root.path or root.variable.type.is_aggregate))
    on_host = {window.array for root in scalars for window in root.windows.values()}
    return {own for own in parameters if isinstance(own, ArrayVar)} - on_host


def _overlaps(
    region: Region, log: Log, used: set[Variable], written: set[Variable]
) -> tuple[set[frozenset[ArrayVar]], dict[frozenset[ArrayVar], tuple[Root, Root]]]:
    """The pairs of arrays that share memory in any case, and those that do if two blocks are one.

    C promises that memory is not used as two types, except as bytes or in a union.
    """
    arrays = [(w.array, root) for root in region.roots.values() for w in root.windows.values()]
    everything = [*arrays, *((array, None) for array in region.heaps.values())]
    sure: set[frozenset[ArrayVar]] = set()
    if used.issuperset(log[:2]):
        sure.add(frozenset((log.integers, log.floats)))
    possible = {}
    for (first, mine), (second, theirs) in combinations((e for e in everything if e[0] in used), 2):
        types, pair = (
            {first.type.element, second.type.element},
            frozenset[ArrayVar]((first, second)),
        )
        is_alike = len(types) == 1 or region.has_unions or any(type.bits == 8 for type in types)
        if pair.isdisjoint(written) or not is_alike:
            continue
        if mine is None or theirs is None or mine is theirs:
            sure.add(pair)
        elif mine.path or theirs.path:
            possible[pair] = mine, theirs
    return sure, possible


def _lowered(function: Function, planner: Planner, is_analysed: bool) -> Function:
    function = loops.keep_declared(function, planner)
    try:
        for run in (loops.find_parallel_loops, *C_PASSES) if is_analysed else C_PASSES:
            function = run(function, planner)
            if settings.dump_ir():
                dump(run.__name__, function)
    except DeviceError as error:
        raise Unsupported(
            function.body[0].span, str(error).partition("\n")[0].rstrip(".")
        ) from None
    for remark in planner.remarks:
        if remark.kind == "host" and (reason := remark.message.partition("one kernel, since ")[2]):
            raise Unsupported(remark.span, reason)
    return function


def _for_the_cpu(body: Body, region: Region) -> Body:
    """As `prange`s, which every pass knows. Like the C compiler's code, it checks nothing."""
    sizes = {team.size for team in region.teamwork.teams.values()}
    if (
        region.heaps
        or contains(body, Atomic | Swap | Call | Return)
        or not sizes.isdisjoint(used_in(body))
    ):
        raise Unsupported(region.span, "it is more than loops over arrays")

    def change(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Loop) and stmt.declared:
            is_once = stmt.stop is region.one
            stmt = Loop(
                stmt.index,
                stmt.start,
                make.ONE if is_once else stmt.stop,
                stmt.body,
                stmt.span,
                not is_once,
            )
        yield stmt

    return map_statements(without_checks(body), change)


def _optimised(function: Function, planner: Planner) -> Function:
    span = function.body[0].span if function.body else NOWHERE
    if len(nodes_in(function.body)) > _LARGEST_ANALYSED:
        raise Unsupported(span, "it is too large to analyse")
    try:
        # Rows are inspected within the extents of their arrays, which C does not give.
        for run in (own for own in PASSES if own is not inspect_rows):
            function = run(function, planner)
            if settings.dump_ir():
                dump(run.__name__, function)
            shared = (s for s in walk(function.body) if isinstance(s, Loop) and s.unordered)
            if run is loops.find_parallel_loops and not all(loop.parallel for loop in shared):
                raise Unsupported(span, "its iterations could not be shown to be independent")
    except CompileError as error:
        raise Unsupported(span, error.problem) from None
    return function


def _remarks(region: Region, body: Body) -> Iterator[str]:
    sizes = {team.size: team for team in region.teamwork.teams.values() if team.is_counted}
    for stmt in walk(body):
        is_team = isinstance(stmt, Loop) and stmt.declared and contains(stmt.body, Loop | Repeat)
        if is_team and sizes and stmt.stop is region.host_threads:  # type: ignore[union-attr]
            yield "this has only as many threads as the host, since it asks for their numbers"
            return
