"""Control flow: branches, blocks that can be left, and loops, with the merging of variables."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NoReturn

from offloom.frontend.python import arrays, mixtures, windows
from offloom.frontend.python.context import Context, Unreachable
from offloom.frontend.python.scopes import Cell, Names
from offloom.frontend.python.slots import Form, Slot, is_outer, keys_of
from offloom.frontend.python.values import (
    NONE,
    UNBOUND,
    Array,
    Deferred,
    Generator,
    Mixed,
    Product,
    Scalar,
    Stream,
    Value,
    cases_of,
    integers,
    sources_of,
)
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Block,
    Check,
    Expr,
    If,
    Leave,
    Op,
    Return,
    Stmt,
    next_serial,
)
from offloom.ir.operations import COMPARISONS
from offloom.ir.traverse import assigned_in, is_stable, map_statements, nodes, variables, walk

_MOST_ATTEMPTS = 40
_LARGEST_BLEND = 120


def current(ctx: Context, cell: Cell, variables: dict[Cell, Value] | None = None) -> Value:
    value = (ctx.variables if variables is None else variables).get(cell)
    return ctx.fields.get(cell, UNBOUND) if value is None else value


def assign(ctx: Context, cell: Cell, value: Value, born: int | None = None) -> None:
    """For a variable of another frame, `born` says since when that frame has existed."""
    for carrier in ctx.carriers:
        if born is not None and born < carrier.mark and cell not in carrier.cells:
            carrier.notes.discovered.add(cell)
            carrier.stale = True
    slot = ctx.pinned.get(cell)
    if slot is None:
        ctx.variables[cell] = arrays.settle(ctx, value, cell.name)
        return
    value = slot.write(arrays.settle(ctx, value))
    if (
        isinstance(value, Scalar)
        and all(map(is_stable, sources_of(value)))
        and value.expr.type.is_integer
    ):
        ctx.variables[cell] = arrays.settle(ctx, value, cell.name)
    elif isinstance(value, Array):
        ctx.variables[cell] = value
    else:
        ctx.variables[cell] = slot.read(keys_of(value))


def bind_name(ctx: Context, name: str, value: Value) -> None:
    owner = ctx.frame.owner_of(name)
    if owner is None:
        ctx.refuse(
            f"'{name}' belongs to code outside the compiled function, and cannot be assigned",
            "Return the new value, or keep it in an array.",
        )
    if isinstance(value, Stream | Generator | Product) and not ctx.frame.in_library:
        ctx.refuse(f"an iterator cannot be kept in '{name}'", "Write it where it is looped over.")
    if isinstance(value, Deferred) and any(
        isinstance(s, ArrayVar) for s in sources_of(arrays.settle(ctx, value))
    ):
        ctx.refuse(
            f"text that shows an array cannot be kept in '{name}'", "Print or raise it at once."
        )
    assign(ctx, Cell(owner.key, name), value, None if owner is ctx.frame else owner.serial)


# --- Merging paths ---


@dataclass
class _Edge:
    """One path into a point where paths meet. `body` takes statements that end the path."""

    body: list[Stmt]
    variables: dict[Cell, Value]
    value: Value


class _Merge:
    def __init__(self, ctx: Context, edges: Sequence[_Edge], mark: int, test: Expr | None) -> None:
        self.ctx, self.edges, self.mark, self.test = ctx, edges, mark, test
        self.declarations: list[Stmt] = []
        self._kept: dict[Cell, Value] = {}
        self._pending: list[tuple[Cell | None, Callable[[], Value]]] = []

    def plan(self, before: dict[Cell, Value], live: Names | None) -> None:
        """Adds to the edges what each must store."""
        ctx, first = self.ctx, self.edges[0].variables
        frame, captured = ctx.frame, ctx.frame.scope.captured
        for cell in dict.fromkeys(cell for edge in self.edges for cell in edge.variables):
            old = before.get(cell)
            if first.get(cell) is old and all(
                edge.variables.get(cell) is old for edge in self.edges
            ):
                assert old is not None
                self._kept[cell] = old
            elif (
                live is None
                or cell.owner != frame.key
                or cell.name in live
                or cell.name in captured
            ):
                values = [current(ctx, cell, edge.variables) for edge in self.edges]
                self._pending.append((cell, self._join(cell.name, values, ctx.pinned.get(cell))))
        self._pending.append(
            (None, self._join("result", [edge.value for edge in self.edges], None))
        )

    def finish(self) -> Value:
        """Sets the variables as they are after the paths have met, and gives the merged value."""
        self.ctx.variables = self._kept
        for cell, read in self._pending[:-1]:
            assert cell is not None
            value = read()
            frozen = cell not in self.ctx.pinned
            self._kept[cell] = arrays.settle(self.ctx, value, cell.name) if frozen else value
        return self._pending[-1][1]()

    def _join(self, name: str, values: list[Value], pinned: Slot | None) -> Callable[[], Value]:
        ctx = self.ctx
        outer = all(is_outer(ctx, value, self.mark) for value in values)
        if outer and all(value == values[0] for value in values):
            return lambda: values[0]
        if pinned is not None:
            return lambda: pinned.read(set().union(*map(keys_of, values)))
        if outer and self.test is not None and (blended := mixtures.blend(self.test, *values)):
            # Unless it is named, each operation on a mixture multiplies its size.
            is_large = len(nodes(*sources_of(blended))) > _LARGEST_BLEND
            return lambda: arrays.settle(ctx, blended, name) if is_large else blended
        if ctx.recursions and (places := windows.differences(*values)) is not None:
            # A recursive function then needs no array variable, which only the host can save.
            fixed = windows.moved(values[0], places, integers([make.ZERO] * len(places)))
            if places and is_outer(ctx, fixed, self.mark):
                read = self._join(name, [windows.numbers(value, places) for value in values], None)
                return lambda: windows.moved(fixed, places, read())
        form = Form()
        while True:
            slot = Slot(ctx, name, form, self.mark, in_loop=False)
            stores = []
            for value in values:
                with ctx.nested() as body:
                    slot.write(value)
                stores.append(body)
            if not slot.stale:
                break
        for edge, body in zip(self.edges, stores, strict=True):
            edge.body += body
        self.declarations += slot.declarations()
        return lambda: arrays.settle(ctx, slot.read(), name)


def choose(
    ctx: Context,
    condition: Expr,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    live: Names | None = None,
) -> Value:
    """Branches. `live` names the current frame's variables that matter afterwards."""
    opposite = make.negate(condition)
    if ctx.oracle.proves(condition):
        return then()
    if ctx.oracle.proves(opposite):
        return otherwise()
    mark, before, span = next_serial(), ctx.variables, ctx.span
    bodies, edges = [], []
    for holds, arm in ((condition, then), (opposite, otherwise)):
        ctx.variables = dict(before)
        with ctx.nested() as body, suppress(Unreachable):
            ctx.oracle.learn(holds)
            bodies.append(body)
            value = arrays.settle(ctx, arm())
            edges.append(_Edge(body, ctx.variables, value))
        ctx.span = span
    if len(edges) == 1:
        went_on = edges[0].body is bodies[0]
        _go_on_if(ctx, condition if went_on else opposite, bodies[went_on], edges[0])
        return edges[0].value
    if not edges:
        ctx.emit(If(condition, tuple(bodies[0]), tuple(bodies[1]), span))
        raise Unreachable
    changes = not is_stable(condition) and assigned_in(bodies[0] + bodies[1])
    merge = _Merge(
        ctx, edges, mark, None if changes and changes & {*variables(condition)} else condition
    )
    merge.plan(before, live)
    ctx.emit(*merge.declarations)
    if bodies[0] or bodies[1]:
        ctx.emit(If(condition, tuple(bodies[0]), tuple(bodies[1]), span))
    return merge.finish()


def _go_on_if(ctx: Context, condition: Expr, dead_end: list[Stmt], survivor: _Edge) -> None:
    match dead_end:
        case [Return(outcome, values, span, error=True)]:
            ctx.emit(
                Check(condition, outcome, values, span, not values and _tests_floats(condition))
            )
        case _:
            ctx.emit(If(make.negate(condition), tuple(dead_end), (), ctx.span))
    if not survivor.body or is_stable(condition):
        ctx.oracle.learn(condition)
    ctx.emit(*survivor.body)
    ctx.variables = survivor.variables


def _tests_floats(condition: Expr) -> bool:
    """Then it gives no fact about integers, which later code might rely on."""
    if not isinstance(condition, Op):
        return False
    if condition.name in COMPARISONS:
        return condition.args[0].type.is_float
    return condition.name in ("and", "or", "not") and all(map(_tests_floats, condition.args))


def by_case(ctx: Context, use: Callable[..., Value], *values: Value) -> Value:
    """Calls `use` with one case of each value, for every combination of their cases."""
    position = next((at for at, value in enumerate(values) if isinstance(value, Mixed)), None)
    if position is None:
        return use(*values)
    cases = cases_of(values[position])

    def from_case(number: int) -> Value:
        def this() -> Value:
            with ctx.within(number):
                return by_case(
                    ctx, use, *values[:position], cases[number][1], *values[position + 1 :]
                )

        if number == len(cases) - 1:
            return this()
        return choose(ctx, cases[number][0], this, lambda: from_case(number + 1))

    return from_case(0)


def scalar_by_case(ctx: Context, use: Callable[..., Scalar], *values: Value) -> Scalar:
    """For a `use` whose result has one kind."""
    result = by_case(ctx, use, *values)
    assert isinstance(result, Scalar)
    return result


# --- Blocks ---


@dataclass
class Exit:
    label: int = field(default_factory=next_serial)
    edges: dict[Stmt, _Edge] = field(default_factory=dict)
    body: list[Stmt] = field(default_factory=list)
    last: Value | None = None
    """The value of a `leave` that is the block's last statement, and so needs no jump."""


def leave(ctx: Context, exit: Exit, value: Value = NONE) -> NoReturn:
    if ctx.body is exit.body:
        exit.last = value
        raise Unreachable
    stmt = Leave(exit.label, ctx.span)
    exit.edges[stmt] = _Edge([], dict(ctx.variables), arrays.settle(ctx, value))
    ctx.emit(stmt)
    raise Unreachable


def block(ctx: Context, build: Callable[[Exit], Value], live: Names | None) -> Value:
    """Builds statements that `leave` can jump out of."""
    exit, before, span = Exit(), ctx.variables, ctx.span
    ctx.variables = dict(before)
    edges = []
    with ctx.nested(exit.body) as body:
        with suppress(Unreachable):
            exit.last = build(exit)
        if exit.last is not None:
            value = arrays.settle(ctx, exit.last) if exit.edges else exit.last
            edges.append(_Edge(body, ctx.variables, value))
    ctx.span = span
    # Abandoned attempts at loops leave edges behind.
    leaves = {s: exit.edges[s] for s in walk(body) if s in exit.edges} if exit.edges else {}
    if not leaves:
        ctx.emit(*body)
        ctx.known.extend_scope()
        if not edges:
            raise Unreachable
        return edges[0].value
    merge = _Merge(ctx, [*leaves.values(), *edges], exit.label, None)
    merge.plan(before, live)
    patched = map_statements(tuple(body), lambda s: (*leaves[s].body, s) if s in leaves else (s,))
    ctx.emit(*merge.declarations, Block(exit.label, patched, span))
    return merge.finish()


# --- Loops ---


@dataclass
class _LoopNotes:
    forms: dict[Cell, Form] = field(default_factory=dict)
    heads: dict[tuple[Hashable, Cell], set[Hashable]] = field(default_factory=dict)
    discovered: set[Cell] = field(default_factory=set)
    """Variables of other frames, and fields, that the loop turned out to assign."""


@dataclass
class Carried:
    """The variables whose values go from one iteration of a loop to the next."""

    cells: list[Cell]
    scratch: list[Cell]
    """Assigned in the loop, but never read by a later iteration or after it."""
    notes: _LoopNotes
    mark: int
    stale: bool = False


def carrying(
    ctx: Context, place: Hashable, assigned: Names, live: Names, build: Callable[[Carried], object]
) -> None:
    """Builds a loop statement again and again, until the types of its variables have settled."""
    notes = ctx.memory.recall((ctx.path, place), _LoopNotes)
    frame, before, span = ctx.frame, ctx.variables, ctx.span
    own = sorted(assigned & frame.scope.locals)
    needed = live | frame.scope.captured
    for _ in range(_MOST_ATTEMPTS):
        cells = [Cell(frame.key, name) for name in own if name in needed] + sorted(notes.discovered)
        scratch = [Cell(frame.key, name) for name in own if name not in needed]
        carried = Carried(cells, scratch, notes, next_serial())
        slots = {
            cell: Slot(ctx, cell.name, notes.forms.setdefault(cell, Form()), carried.mark, True)
            for cell in cells
            if cell not in ctx.pinned
        }
        ctx.variables, ctx.span, ends = dict(before), span, False
        with ctx.nested() as body, _pinning(ctx, carried, slots), suppress(Unreachable):
            for cell, slot in slots.items():
                ctx.variables[cell] = slot.write(current(ctx, cell), entering=True)
            build(carried)
            ends = True
        ctx.span = span
        if not (carried.stale or any(slot.stale for slot in slots.values())):
            break
    else:
        ctx.refuse(
            "the types of this loop's variables keep changing",
            "Give each variable one type, and each array one number of dimensions.",
        )
    ctx.emit(*(stmt for slot in slots.values() for stmt in slot.declarations()), *body)
    if not ends:
        raise Unreachable
    for cell in (cell for cell in slots if cell in ctx.variables):
        ctx.variables[cell] = arrays.settle(ctx, ctx.variables[cell], cell.name)


@contextmanager
def _pinning(ctx: Context, carried: Carried, slots: dict[Cell, Slot]) -> Iterator[None]:
    outer, ctx.pinned = ctx.pinned, ctx.pinned | slots
    ctx.carriers.append(carried)
    try:
        yield
    finally:
        ctx.pinned = outer
        ctx.carriers.pop()


def cycle(
    ctx: Context, carried: Carried, iteration: Callable[[], object], close: Callable[..., Stmt]
) -> None:
    """Emits one IR loop, which `close` makes of its body."""
    heads = {
        cell: carried.notes.heads.setdefault((ctx.path, cell), set()) for cell in carried.cells
    }
    for cell, keys in heads.items():
        keys |= keys_of(current(ctx, cell))
    for cell in carried.scratch:
        ctx.variables.pop(cell, None)
    before, span = ctx.variables, ctx.span

    def at_head() -> None:
        ctx.variables = before | {cell: ctx.pinned[cell].read(keys) for cell, keys in heads.items()}

    with ctx.repeated() as body, suppress(Unreachable):
        at_head()
        iteration()
        for cell, keys in heads.items():
            if cell in ctx.variables and (new := keys_of(ctx.variables[cell]) - keys):
                keys |= new
                ctx.pinned[cell].invalidate()
    ctx.span = span
    ctx.emit(close(tuple(body)))
    at_head()
