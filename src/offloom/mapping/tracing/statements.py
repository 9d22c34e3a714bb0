"""Trace statements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from offloom.frontend.c import syntax as c
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.ir.traverse import nodes
from offloom.mapping.storage import Value
from offloom.mapping.trace import Cycle
from offloom.mapping.tracing import constructs, containers, expressions, loops, objects
from offloom.mapping.tracing.tracer import Tracer
from offloom.support.diagnostics import CompileError

MOST_STEPS = 5_000_000


def run(t: Tracer, stmt: c.Stmt | None) -> None:
    if stmt is None or not t.is_reached:
        return
    t.steps += 1
    t.location, t.memory.site = stmt.location, (t.frame.context, stmt)
    if t.steps > MOST_STEPS:
        raise CompileError(
            f"with its calls expanded, the program has more than {MOST_STEPS:,} statements",
            stmt.location.span,
            "Give fewer files at a time.",
        )
    if stmt.before:
        t.body.append(t.point(stmt.before))
    _execute(t, stmt)
    t.location, t.memory.site = stmt.location, (t.frame.context, stmt)
    if stmt.after and t.is_reached:
        t.body.append(t.point(stmt.after))


def _execute(t: Tracer, stmt: c.Stmt) -> None:
    match stmt:
        case c.Evaluate():
            expressions.value(t, stmt.expression)
        case c.Declare():
            for variable in stmt.variables:
                objects.declare(t, variable)
        case c.Compound():
            with t.block():
                _sequence(t, stmt.body)
        case c.If():
            _if(t, stmt)
        case c.For():
            _loop(t, stmt)
        case c.ForEach():
            _for_each(t, stmt)
        case c.Switch():
            _switch(t, stmt)
        case c.Goto():
            if not (target := t.find_target(stmt.label)):
                raise CompileError(
                    "a `goto` that is computed, or that enters a block, cannot be followed",
                    stmt.location.span,
                )
            t.leave(target)
        case c.Return():
            _return(t, stmt)
        case c.Try():
            _try(t, stmt)
        case c.Pragma():
            constructs.trace(t, stmt)


def _if(t: Tracer, stmt: c.If) -> None:
    condition, was_probing = expressions.truth(t, stmt.condition), t.is_probing
    t.is_probing |= bool(stmt.otherwise and t.probes) and not t.probes.isdisjoint(nodes(condition))
    if t.is_reached:
        t.branch(condition, lambda: _arm(t, stmt.then), lambda: _arm(t, stmt.otherwise))
    t.is_probing = was_probing


def _arm(t: Tracer, stmt: c.Stmt | None) -> None:
    with t.block():
        run(t, stmt)


def last_value(t: Tracer, block: c.Compound) -> Value:
    last = block.body[-1] if block.body else None
    with t.block():
        _sequence(t, block.body[: -1 if isinstance(last, c.Evaluate) else None])
        is_value = isinstance(last, c.Evaluate) and t.is_reached
        return (
            expressions.value(t, last.expression)
            if isinstance(last, c.Evaluate) and is_value
            else None
        )


# --- Labels ---


@cache
def _jumps_to(stmt: c.Stmt) -> frozenset[str]:
    return frozenset(node.label for node in c.walk(stmt) if isinstance(node, c.Goto))


def _sequence(t: Tracer, body: Sequence[c.Stmt]) -> None:
    """A label ends a scope, for the jumps before it, and starts a loop, for those after it."""
    labels = [(n, s.name) for n, s in enumerate(body) if isinstance(s, c.Label)]
    for at, name in labels:
        if any(name in _jumps_to(stmt) for stmt in body[at + 1 :]):
            _sequence(t, body[: at + 1])
            _go_round(t, body[at], name, body[at + 1 :])
            return
    if labels:
        at, name = labels[-1]
        start = next((n for n, stmt in enumerate(body[:at]) if name in _jumps_to(stmt)), at)
        start = 0 if labels[0][0] < at else start
        _sequence(t, body[:start])
        with t.scope(name):
            _sequence(t, body[start:at])
        body = body[at + 1 :]
    for stmt in body:
        run(t, stmt)


def _go_round(t: Tracer, key: c.Stmt, label: str, body: Sequence[c.Stmt]) -> None:
    def iteration(_: Cycle) -> None:
        with t.scope(label):
            _sequence(t, body)
            if t.is_reached:
                t.leave(done)

    if t.is_reached:
        with t.scope("") as done:
            loops.repeat(t, key, iteration)


def _switch(t: Tracer, stmt: c.Switch) -> None:
    chosen, body = expressions.integer(t, stmt.value), stmt.body.body
    cases = [
        (n, s)
        for n, s in enumerate(body)
        if isinstance(s, c.Label) and s.name in ("case", "default")
    ]
    nested = (node for part in body for node in _own_labels(part) if node is not part)
    if misplaced := next(nested, None):
        raise CompileError("a `case` inside a block cannot be followed", misplaced.location.span)

    def dispatch() -> None:
        for at, label in cases:
            if label.name == "case" and t.is_reached:
                equal: Expr = t.numbers.flag()
                if label.value:
                    equal = t.numbers.compare("==", chosen, expressions.integer(t, label.value))
                t.branch(equal, lambda at=at: t.leave(t.find_target(f"case {at}")), lambda: None)  # type: ignore[misc]
        default = next((f"case {at}" for at, label in cases if label.name == "default"), "break")
        if t.is_reached:
            t.leave(t.find_target(default))

    def up_to(count: int, end: int) -> None:
        if not count:
            dispatch()
            return
        start = cases[count - 1][0]
        with t.scope(f"case {start}"):
            up_to(count - 1, start)
        _sequence(t, body[start + 1 : end])

    with t.scope("break"), t.block():
        up_to(len(cases), len(body))


def _own_labels(stmt: c.Stmt) -> list[c.Label]:
    inner = [node for node in c.walk(stmt) if isinstance(node, c.Switch)]
    theirs = {node for switch in inner for node in c.walk(switch)}
    labels = (node for node in c.walk(stmt) if isinstance(node, c.Label) and node not in theirs)
    return [label for label in labels if label.name in ("case", "default")]


# --- Loops ---


def _loop(t: Tracer, stmt: c.For) -> None:
    def test() -> Expr:
        t.location, t.memory.site = stmt.location, (t.frame.context, stmt)
        return expressions.truth(t, stmt.condition) if stmt.condition else make.TRUE

    def body(_: Cycle | None) -> None:
        with t.scope("continue"):
            _arm(t, stmt.body)
        if stmt.step and t.is_reached:
            t.location = stmt.location
            expressions.value(t, stmt.step)

    def body_then_test(cycle: Cycle) -> None:
        body(cycle)
        if t.is_reached:
            t.branch(test(), lambda: None, lambda: t.leave(done))

    condition = stmt.condition.operand if isinstance(stmt.condition, c.Cast) else stmt.condition
    with t.scope("break") as done:
        if not stmt.tests_last:
            loops.repeat(t, stmt, body, test)
        elif isinstance(condition, c.Literal) and not condition.value:
            body(None)
        else:
            loops.repeat(t, stmt, body_then_test)


def _for_each(t: Tracer, stmt: c.ForEach) -> None:
    declared = stmt.variable
    type = declared.type.target if declared.type.kind == "reference" else declared.type
    first, count, element = containers.elements(
        t, expressions.place(t, stmt.range), stmt.range.type
    )

    def body(cycle: Cycle) -> None:
        where = first
        if element:
            where = first.plus(make.mul(cycle.index, expressions.size_of(t, element)))
        with t.scope("continue"), t.block():
            if declared.type.kind != "reference":
                own = objects.local(t, declared)
                if type.is_aggregate:
                    objects.copy(t, own, where, type, "copy")
                else:
                    found = t.load(where, element or type)
                    t.store(own, type, expressions.converted(t, found, element or type, type))
                where = own
            objects.bind(t, declared, where)
            run(t, stmt.body)

    with t.scope("break"):
        loops.repeat(t, stmt, body, trips=count)


# --- Leaving ---


def _return(t: Tracer, stmt: c.Return) -> None:
    function, goal, expr = t.frame.function, t.results[-1], stmt.value
    found: Value = None
    if expr and function and function.result.kind == "reference":
        found = expressions.place(t, expr)
    elif expr and goal and expr.type.record:
        found = goal
        if elided := _returned_local(t, expr):
            objects.copy_bytes(t, goal, t.frame.places[elided], expr.type)
            t.memory.put(t.frame.places[elided].storage, None)
        else:
            objects.initialise(t, goal, expr.type, expr)
    elif expr:
        found = expressions.value(t, expr)
    if t.is_reached:
        t.leave(t.find_target("return"), found)


def _returned_local(t: Tracer, expr: c.Expr) -> c.Variable | None:
    """Compilers build such a variable in the result's place, and neither copy nor destroy it."""
    match expr:
        case c.Call(callee=c.Function(role="copy" | "move"), arguments=(c.Name(variable=v),)):
            is_own = v in t.frame.places and t.frame.places[v].storage.variable is v
            return v if is_own and v.type.kind == "record" else None
    return None


def _try(t: Tracer, stmt: c.Try) -> None:
    with t.scope("tried") as tried:
        with t.scope("throw") as thrown:
            t.branch(t.numbers.flag(), lambda: t.leave(thrown), lambda: None)
            run(t, stmt.body)
            if t.is_reached:
                t.branch(t.numbers.flag(), lambda: t.leave(thrown), lambda: t.leave(tried))

        def handle(handler: c.Stmt) -> None:
            run(t, handler)
            if t.is_reached:
                t.leave(tried)

        for handler in stmt.handlers:
            t.branch(t.numbers.flag(), lambda h=handler: handle(h), lambda: None)  # type: ignore[misc]
        t.leave(t.find_target("throw"))
