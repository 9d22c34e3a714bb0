"""Bring the IR to the plain forms that the analyses recognise.

Jumps to the end of a block become branches, small branches become selections, repeated loads are
shared, and an update reads `place = place + term` again. Arithmetic is left to the C compiler.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from offloom.analysis.signs import Signs
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Atomic,
    Barrier,
    Block,
    Body,
    Call,
    Check,
    Const,
    Expr,
    Function,
    If,
    Leave,
    Let,
    Load,
    Loop,
    Op,
    Repeat,
    Source,
    Stmt,
    Store,
    Swap,
    Var,
    Variable,
)
from offloom.ir.operations import ROUNDED_FUNCTIONS
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    is_stable,
    map_bodies,
    map_statements,
    nodes,
    nodes_in,
    replacing,
    rewrite,
    rewrite_operands,
    substitute,
    used_in,
    variables,
    walk,
)
from offloom.transform.coalesce import coalesce
from offloom.transform.dead_code import remove_dead_code

_LARGEST_SPECULATED = 32
"""In expression nodes: the most that is computed although a branch might not need it."""
_LARGEST_INLINED = 60
_FARTHEST_INLINED = 24
_COSTLY = frozenset({*ROUNDED_FUNCTIONS, "pow", "fmod", "sqrt"})


def simplify(function: Function) -> Function:
    body = remove_dead_code(map_statements(function.body, _without_jumps))
    body = _Forward().run(_single_assignments(coalesce(body)))
    body = _single_assignments(remove_dead_code(body))
    return replace(function, body=_inline(body, Counter(used_in(body))))


# --- Jumps ---


def _without_jumps(stmt: Stmt) -> Iterator[Stmt]:
    yield replace(stmt, body=_tail(stmt.body, stmt.label, 0)) if isinstance(stmt, Block) else stmt


def _tail(body: Body, label: int, depth: int) -> Body:
    """Rewrites statements whose end is the end of the block."""

    def leaves(arm: Body) -> bool:
        return bool(arm) and isinstance(arm[-1], Leave) and arm[-1].label == label

    for at, stmt in enumerate(body):
        rest = body[at + 1 :]
        if (
            isinstance(stmt, If)
            and depth < 16
            and (not rest or leaves(stmt.then) or leaves(stmt.otherwise))
        ):
            arms = (arm if leaves(arm) else arm + rest for arm in (stmt.then, stmt.otherwise))
            then, otherwise = (_tail(arm, label, depth + 1) for arm in arms)
            return (*body[:at], If(stmt.condition, then, otherwise, stmt.span))
    return body[:-1] if leaves(body) else body


# --- Variables that are assigned once ---


def _single_assignments(body: Body) -> Body:
    """A mutable variable that gets one value, before any use, becomes immutable."""
    counts = Counter(stmt.variable for stmt in walk(body) if isinstance(stmt, Assign))
    renamed: dict[Any, Source] = {}

    def visit(body: Body) -> Body:
        waiting: dict[Variable, int] = {}
        result: list[Stmt | None] = []
        for stmt in body:
            if waiting:
                for variable in used_in([stmt]):
                    waiting.pop(variable, None)
            if isinstance(stmt, Let) and isinstance(stmt.variable, Var) and stmt.variable.mutable:
                if counts[stmt.variable] == 1:
                    waiting[stmt.variable] = len(result)
                elif not counts[stmt.variable] and stmt.value is not None:
                    renamed[stmt.variable] = Var(stmt.variable.name, stmt.variable.type)
            elif isinstance(stmt, Assign) and stmt.variable in waiting:
                assert isinstance(stmt.variable, Var)
                result[waiting.pop(stmt.variable)] = None
                renamed[stmt.variable] = Var(stmt.variable.name, stmt.variable.type)
                stmt = Let(stmt.variable, stmt.value, stmt.span)
            result.append(map_bodies(stmt, visit))
        return tuple(filter(None, result))

    body = visit(body)
    return substitute(body, renamed) if renamed else body


# --- Values that are known already ---


class _Forward:
    def __init__(self) -> None:
        self._aliases: dict[Any, Source] = {}
        self._copies: dict[Var, Var] = {}
        """Floats that still equal the mutable variable they were copied from."""
        self._loaded: dict[Load, Var] = {}
        self._computed: dict[Op, Var] = {}
        self._floats: dict[Var, Expr] = {}
        self._signs = Signs(self._floats)

    def _rule(self, node: Any) -> Any:
        kind = type(node)
        if kind is Var or kind is ArrayVar:
            node = self._aliases.get(node, node)
            return self._copies.get(node, node)
        if kind is Op and any(type(arg) is Const for arg in node.args) and node.name != "block":
            match node:
                case Op("lt", (value, Const(0.0))) if (
                    value.type.is_float and self._signs.is_never_negative(value)
                ):
                    return make.FALSE
                case Op("ne", (value, Const(0.0))) if (
                    value.type.is_float and self._signs.is_never_zero(value)
                ):
                    return make.TRUE
            folded = (
                make.cast(node.args[0], node.type)
                if node.name == "cast"
                else make.op(node.name, *node.args)
            )
            return node if folded == node else folded
        return self._loaded.get(node, node) if kind is Load else node

    def _invalidate(self, stmt: Stmt) -> None:
        for inner in walk([stmt]) if self._copies or self._loaded else ():
            if isinstance(inner, Store | Call | Atomic | Swap | Barrier):
                self._loaded = {}
            elif isinstance(inner, Assign):
                self._copies = {c: v for c, v in self._copies.items() if v is not inner.variable}

    def _nested(self, body: Body) -> Body:
        copies, loaded = self._copies, self._loaded
        self._copies, self._loaded = dict(copies), dict(loaded)
        known = len(self._computed)
        result = self.run(body)
        while len(self._computed) > known:
            self._computed.popitem()
        self._copies, self._loaded = copies, loaded
        return result

    def run(self, body: Body) -> Body:
        result: list[Stmt] = []
        for original in body:
            if isinstance(original, Store):
                indices = tuple(rewrite(index, self._rule) for index in original.indices)
                value = rewrite(original.value, self._rule)
                stmt: Stmt = Store(self._rule(original.array), indices, value, original.span)
            elif isinstance(original, Atomic | Swap):
                self._loaded = {}  # Its place must stay an element.
                stmt = rewrite_operands(original, self._rule)
            else:
                stmt = rewrite_operands(original, self._rule)
            if isinstance(stmt, Let) and not stmt.variable.mutable and self._remember(stmt):
                continue
            if isinstance(stmt, Loop | Repeat):
                self._invalidate(stmt)
            stmt = map_bodies(stmt, self._nested)
            self._invalidate(stmt)
            if isinstance(stmt, If):
                result += _without_branch(stmt)
            elif not (isinstance(stmt, Check) and stmt.condition == make.TRUE):
                result.append(stmt)
        return tuple(result)

    def _remember(self, let: Let) -> bool:
        """Whether the statement is no longer needed."""
        variable, value = let.variable, let.value
        if isinstance(value, Const) or (isinstance(value, Var | ArrayVar) and not value.mutable):
            if value.type == variable.type:
                self._aliases[variable] = value
                return True
        elif isinstance(variable, Var):
            if isinstance(value, Op) and value.type.is_float:
                self._floats[variable] = value
            if isinstance(value, Var) and value.type.is_float:
                self._copies[variable] = value
            elif isinstance(value, Load) and all(map(is_stable, (value.array, *value.indices))):
                self._loaded[value] = variable
            elif isinstance(value, Op) and is_stable(value):
                self._aliases[variable] = self._computed.setdefault(value, variable)
                return self._aliases[variable] is not variable
        return False


def _can_speculate(stmt: Stmt) -> bool:
    if isinstance(stmt, Let | Assign):
        return isinstance(stmt.variable, Var) and stmt.variable.mutable == isinstance(stmt, Assign)
    return isinstance(stmt, Check) and not stmt.values


def _is_costly(node: Source) -> bool:
    if isinstance(node, Op) and node.name in ("floordiv", "mod"):
        return make.integer_of(node.args[1]) is None
    return isinstance(node, Load) or (isinstance(node, Op) and node.name in _COSTLY)


def _without_branch(stmt: If) -> Body:
    """Replaces a branch that only picks the values of scalars by selections."""
    if isinstance(stmt.condition, Const):
        return stmt.then if stmt.condition.value else stmt.otherwise
    both = stmt.then + stmt.otherwise
    if not all(map(_can_speculate, both)) or (both and not assigned_in(both)):
        return (stmt,)
    parts = nodes_in(both)
    if len(parts) > _LARGEST_SPECULATED or any(map(_is_costly, parts)):
        return (stmt,)
    result: list[Stmt] = []
    arms: list[dict[Any, Source]] = [{}, {}]
    skipped = (make.negate(stmt.condition), stmt.condition)
    for values, arm, excused in zip(arms, (stmt.then, stmt.otherwise), skipped, strict=True):
        for inner in arm:
            if isinstance(inner, Check):
                holds = rewrite(inner.condition, replacing(values))
                result.append(replace(inner, condition=make.any_of(holds, excused)))
                continue
            assert isinstance(inner, Let | Assign) and inner.value is not None
            value = rewrite(inner.value, replacing(values))
            if isinstance(inner, Let):
                result.append(Let(inner.variable, value, inner.span))
            else:
                values[inner.variable] = value
    chosen: dict[Var, Expr] = {
        variable: make.select(stmt.condition, *(arm.get(variable, variable) for arm in arms))  # type: ignore[arg-type]
        for variable in arms[0] | arms[1]
    }
    read = {v for variable, value in chosen.items() for v in variables(value) if v is not variable}
    chosen = dict(sorted(chosen.items(), key=lambda item: item[0] in read))
    if len(read & chosen.keys()) > 1:
        # All are read before any is assigned.
        for variable, selected in chosen.items():
            chosen[variable] = new = Var(variable.name, variable.type)
            result.append(Let(new, selected, stmt.span))
    span = both[-1].span if both else stmt.span
    return (*result, *(Assign(variable, value, span) for variable, value in chosen.items()))


# --- Updates ---


def _inline(body: Body, uses: Counter[Variable]) -> Body:
    """Moves a load, or a read of a mutable variable, to the one place that uses it."""
    pending: dict[Any, tuple[int, Source, list[Source]]] = {}
    result: list[Stmt | None] = []
    for stmt in body:
        if pending and isinstance(stmt, Let | Assign | Store) and _is_scalar(stmt):
            assert stmt.value is not None
            movable = {v: pending.pop(v) for v in _value_operands(stmt.value) if v in pending}
            for place, _, _ in movable.values():
                result[place] = None
            if movable:
                rule = replacing({v: value for v, (_, value, _) in movable.items()})
                stmt = rewrite_operands(stmt, rule)
        if bodies(stmt) or isinstance(stmt, Call | Atomic | Swap | Barrier):
            pending.clear()
            stmt = map_bodies(stmt, lambda inner: _inline(inner, uses))
        elif isinstance(stmt, Assign | Store):
            pending = {v: entry for v, entry in pending.items() if not _changes(stmt, entry[2])}
        elif isinstance(stmt, Let) and _is_scalar(stmt) and not stmt.variable.mutable:
            assert stmt.value is not None
            if uses[stmt.variable] == 1 and not is_stable(stmt.value):
                if len(parts := nodes(stmt.value)) <= _LARGEST_INLINED:
                    pending[stmt.variable] = len(result), stmt.value, parts
                if len(pending) > _FARTHEST_INLINED:
                    del pending[next(iter(pending))]
        result.append(stmt)
    return tuple(filter(None, result))


def _is_scalar(stmt: Let | Assign | Store) -> bool:
    return isinstance(stmt, Store) or (isinstance(stmt.variable, Var) and stmt.value is not None)


def _value_operands(value: Source) -> list[Source]:
    """Its parts, apart from subscripts: those stay variables, which analyses can reason about."""
    found = [value]
    for node in found:
        if isinstance(node, Op):
            found += node.args
    return [node for node in found if isinstance(node, Var)]


def _changes(stmt: Assign | Store, parts: list[Source]) -> bool:
    if isinstance(stmt, Assign):
        return any(part is stmt.variable for part in parts)

    def is_other_element(load: Load) -> bool:
        pairs = zip(load.indices, stmt.indices, strict=False)
        is_pair = load.array is stmt.array and load.indices[:-1] == stmt.indices[:-1]
        return (
            is_pair
            and load.array.type.strides[-1:] == (1,)
            and any(isinstance(a, Const) and isinstance(b, Const) and a != b for a, b in pairs)
        )

    return any(isinstance(part, Load) and not is_other_element(part) for part in parts)
