"""Emitting a region's statements, and what is known of its values meanwhile.

Every expression that the translation holds is stable: loads and mutable variables are copied first.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn

from offloom.frontend.c.regions.interface import Region, Surroundings
from offloom.frontend.c.regions.values import INT, Linear, Register, Unsupported, Value
from offloom.ir import make
from offloom.ir.nodes import Check, Const, Expr, If, Let, Op, Stmt, Store, Var, Variable
from offloom.ir.traverse import assigned_in, bodies, variables
from offloom.ir.types import INDEX

MOST_STATEMENTS = 200_000
_MOST_TERMS = 8


@dataclass
class Lessons:
    """What a translation finds out too late. It is repeated until it learns nothing more."""

    in_memory: set[object] = field(default_factory=set)
    """Scalars that threads share and change."""
    wandering: set[object] = field(default_factory=set)
    """Pointers that do not stay within one known block."""
    irregular: set[object] = field(default_factory=set)
    """Loops that may change their own bounds."""
    stores_pointers: bool = False

    @property
    def count(self) -> int:
        sets = self.in_memory, self.wandering, self.irregular
        return sum(map(len, sets)) + self.stores_pointers


@dataclass
class Scope:
    body: list[Stmt]
    floor: int
    """The depth of the outermost scope that a definition may be moved out to."""
    shared: dict[Expr, Expr] = field(default_factory=dict)
    checked: dict[object, tuple[int, int]] = field(default_factory=dict)
    """The constant offsets from an index that are known to be in range."""
    open_checks: dict[object, int] = field(default_factory=dict)
    """The positions of those checks that all the code since has been sure to follow."""


class Scopes:
    def __init__(self, region: Region, surroundings: Surroundings, lessons: Lessons) -> None:
        self.region, self.surroundings, self.lessons = region, surroundings, lessons
        self.span = region.span
        self.scopes = [Scope([], 0)]
        self.known: dict[Register, Value] = {}
        self.registers: dict[Variable, Register] = {}
        self.linears: dict[Expr, Linear] = {}
        self.ranges: dict[Expr, tuple[int, int]] = {}
        self._definitions: dict[Expr, Expr] = {}
        self._depths: dict[Variable, int] = {}
        self._emitted = 0

    def refuse(self, reason: str) -> NoReturn:
        raise Unsupported(self.span, reason)

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    def emit(self, stmt: Stmt) -> None:
        scope = self.scopes[-1]
        scope.body.append(stmt)
        if not isinstance(stmt, Let | Store | Check):
            if bodies(stmt) or not assigned_in([stmt]):
                scope.open_checks.clear()
            for variable in assigned_in([stmt]) & self.registers.keys():
                self.known.pop(self.registers[variable], None)
        self._emitted += 1
        if self._emitted > MOST_STATEMENTS:
            self.refuse(f"with its calls expanded it has over {MOST_STATEMENTS:,} operations")

    @contextmanager
    def nested(self, *indices: Var, is_floor: bool = False) -> Iterator[list[Stmt]]:
        known, span = dict(self.known), self.span
        self.scopes.append(Scope([], self.depth + 1 if is_floor else self.scopes[-1].floor))
        self._depths |= dict.fromkeys(indices, self.depth)
        yield self.scopes[-1].body
        self.scopes.pop()
        self.known, self.span = known, span

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self.nested() as body:
            yield
        self.emit(If(condition, tuple(body), (), self.span))

    def let(self, value: Expr, name: str = "t") -> Expr:
        if isinstance(value, Const) or (isinstance(value, Var) and not value.mutable):
            return value
        variable = self.introduce(Var(name, value.type))
        self.emit(Let(variable, value, self.span))
        if isinstance(value, Op):
            self._definitions[variable] = value
        return variable

    def introduce(self, variable: Var) -> Var:
        self._depths[variable] = self.depth
        return variable

    def lower_depths(self, moved: Iterable[Variable]) -> None:
        """For variables whose definitions have come out of a nested scope."""
        self._depths |= dict.fromkeys(moved, self.depth)

    def hoisted(self, value: Expr, name: str = "t") -> Expr:
        """Like `let`, once and as early as can be. It must be safe and the same anywhere."""
        if isinstance(value, Const | Var):
            return value
        needed = (self._depths.get(variable, 0) for variable in variables(value))
        depth = max([self.scopes[-1].floor, *needed])
        scope = self.scopes[depth]
        if value not in scope.shared:
            scope.shared[value] = variable = Var(name, value.type)
            self._depths[variable] = depth
            scope.body.append(Let(variable, value, self.span))
        return scope.shared[value]

    def check(self, condition: Expr, message: str, error: type[Exception] = IndexError) -> None:
        if condition != make.TRUE:
            outcome = self.surroundings.fault(self.span, message, error)
            self.emit(Check(condition, outcome, (), self.span))

    def linear(self, value: Expr) -> Linear:
        """C promises that signed arithmetic does not overflow, so it can be done in indices."""
        if value not in self.linears:
            found = self._expanded(self._definitions.get(value, value))
            is_small = found and len(found.terms) <= _MOST_TERMS
            self.linears[value] = (
                found if found and is_small else Linear.of(make.cast(value, INDEX))
            )
        return self.linears[value]

    def _expanded(self, value: Expr) -> Linear | None:
        if not isinstance(value, Op) or value.type.is_float:
            return None
        if value.type is not INT and value.type.bits < 64:
            return None
        match value.name, value.args:
            case "cast", (inner,) if inner.type.is_integer and inner.type.bits < value.type.bits:
                return self.linear(inner)
            case "cast", (inner,) if inner.type.is_integer and inner.type.bits == 64:
                return self.linear(inner) if value.type.bits == 64 else None
            case "add" | "sub", (left, right):
                return self.linear(left).plus(self.linear(right), 1 if value.name == "add" else -1)
            case "mul", (left, right):
                return self.linear(left).times(self.linear(right))
            case "neg", (inner,):
                return self.linear(inner).times(-1)
        return None
