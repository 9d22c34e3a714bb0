"""Trace a whole program: from `main`, and from each function that offloads and is not called."""

from __future__ import annotations

from typing import NamedTuple

from offloom.frontend.c import syntax as c
from offloom.frontend.c.program import Program
from offloom.frontend.c.syntax import Function, Type
from offloom.ir import make
from offloom.mapping.storage import ELSEWHERE, Pointer, Storage, Value, reach
from offloom.mapping.trace import (
    Access,
    Cycle,
    Jump,
    Kernel,
    Nest,
    Node,
    Point,
    Transfer,
    link,
    walk,
)
from offloom.mapping.tracing import calls, libc, objects
from offloom.mapping.tracing.summaries import descendants, launch_sites, offloads
from offloom.mapping.tracing.tracer import Tracer
from offloom.support.diagnostics import CompileError

_MOST_LAUNCH_SITES = 10_000


class Traced(NamedTuple):
    tracer: Tracer
    root: Node
    nodes: list[Node]


def trace_program(program: Program) -> Traced:
    t = Tracer(program)
    root = Nest(t.location)
    with t.within(root.body), t.block():
        for variable in program.globals:
            objects.static(t, variable)
        for variable in program.globals:
            if variable.initial:
                # A device's copy starts with the same value.
                with t.within([] if variable.is_on_device else t.body):
                    objects.initialise(t, t.statics[variable], variable.type, variable.initial)
        mains = program.functions("main")
        for main in mains:
            _alternative(t, main)
        if not mains or any(
            d.words[:1] == ("target",) and d not in t.seen for d, _ in program.parser.directives
        ):
            others = [f for f in program.functions() if not t.calls[f] and offloads(f)]
            called = {callee for f in (*mains, *others) for callee in descendants(f) - {f}}
            for function in others:
                is_in_cycle = all(
                    f in descendants(function) for f in others if function in descendants(f)
                )
                if function not in called or (is_in_cycle and not mains and not t.calls[function]):
                    _alternative(t, function)
    _fold_row_loops(root)
    t.numbers.assume_counts()
    return Traced(t, root, link(root))


def _alternative(t: Tracer, function: Function) -> None:
    """Each root is a program of its own."""

    if launch_sites(function) > _MOST_LAUNCH_SITES and function.definition:
        raise CompileError(
            f"with its calls expanded, `{function.name}` offloads in over "
            f"{_MOST_LAUNCH_SITES:,} places",
            function.definition.body.location.span,
        )

    def run() -> None:
        (_main if function.name == "main" else _library)(t, function)
        if t.is_reached:
            libc.end_program(t, runs_handlers=True)

    t.memory.site = function
    t.branch(t.numbers.flag(), run, lambda: None)


def _main(t: Tracer, function: Function) -> None:
    text = Pointer(Storage("argv", "outside", origins={"argv"}))
    calls.enter(t, function, [t.numbers.between(1), text, text], key="main")


def _library(t: Tracer, function: Function) -> None:
    """Its callers may have done anything to the globals, and may read all that it leaves."""
    assert function.definition
    t.location = function.definition.body.location
    statics = [place.storage for variable, place in t.statics.items() if not variable.type.is_const]
    for storage in statics:
        t.clobber(Pointer(storage))
        t.memory.escaped.add(storage)
        storage.is_open = True
    arguments = [
        _argument(t, p.name, p.type, p.declared_size) for p in function.definition.parameters
    ]
    this = (
        _argument(t, "this", c.Type("reference", 8, "", element=function.owner))
        if function.owner
        else None
    )
    assert this is None or isinstance(this, Pointer)
    goal = (
        t.allocate(function, "result", "variable", make.const(function.result.size))
        if function.result.record
        else None
    )
    result = calls.enter(t, function, arguments, this, goal, key="root")
    left = [value.storage for value in (*arguments, this, result) if isinstance(value, Pointer)]
    for storage in (
        reach(*left, *statics, *(p.storage for p in t.statics.values())) if t.is_reached else ()
    ):
        t.touch(Pointer(storage), None, "read", is_guess=True)


def _argument(t: Tracer, name: str, type: Type, size: int = 0) -> Value:
    if not (type.element or type.record):
        return t.unknown(type, name)
    storage = Storage(
        name, "outside", t.location, element=type.element, is_argument=True, is_open=True
    )
    if type.kind in ("reference", "record"):
        size = (type.element or type).size
    storage.extent = make.const(size) if size else None
    storage.origins = {name} if type.is_restrict or type.record else {ELSEWHERE}
    if ELSEWHERE in storage.origins:
        exported = (v for v in t.statics if v.is_exported and v.type.is_aggregate)
        storage.origins.update(t.statics[variable].storage for variable in exported)
    t.memory.escaped.add(storage)
    return Pointer(storage)


def _fold_row_loops(root: Node) -> None:
    """A loop that only maps or moves the rows of a table is one directive for all of them."""
    for node in reversed(list(walk([root]))):
        for body in node.bodies():
            if any(isinstance(child, Cycle) for child in body):
                body[:] = [part for child in body for part in _folded(child)]


def _folded(node: Node) -> list[Node]:
    if not isinstance(node, Cycle) or node.trips is None:
        return [node]
    transfers = [child for child in node.body if isinstance(child, Transfer)]
    if not transfers or not all(
        item.cell or item.first.rows for one in transfers for item in one.items
    ):
        return [node]
    rest = [child for child in node.body if not isinstance(child, Transfer)]
    is_idle = all(
        not isinstance(n, Transfer | Kernel | Jump)
        and not (
            isinstance(n, Access) and n.mode != "read" and n.pointer.storage.kind != "variable"
        )
        for n in walk(rest)
    )
    if not is_idle or len({one.phase for one in transfers}) > 1:
        return [node]
    for item in (item for one in transfers for item in one.items):
        item.loops = (node, *item.loops)
    for point in (n for n in walk(rest) if isinstance(n, Point)):
        point.is_usable = False
    node.body = rest
    return [node, *transfers]
