"""What C and its relatives print alike: names, expressions, variables and control flow.

An array variable becomes several C variables: its data, its extents and its strides.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from offloom.emit.dialect import Dialect
from offloom.ir import make
from offloom.ir.atomics import alone
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Atomic,
    Block,
    Body,
    Const,
    Expr,
    Extent,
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
    Stride,
    Swap,
    Var,
    Variable,
    View,
)
from offloom.ir.types import BOOL, INDEX, ScalarType


class Field(NamedTuple):
    """One C variable."""

    name: str
    type: str


@dataclass
class Unit:
    """One C function."""

    lines: list[str] = field(default_factory=list)
    name: str = ""
    depth: int = 1
    loops: int = 0
    has_streamed: bool = False
    declared: set[str] = field(default_factory=set)
    captured: dict[str, str] = field(default_factory=dict)
    """The types of the names that it uses but does not declare."""


class Printer:
    address_type = INDEX
    """In which the place of an element is worked out."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.unit = Unit()
        self.definitions: dict[str, str] = {}
        self.names: dict[object, str] = {}

    # --- Text and names ---

    def line(self, text: str) -> None:
        self.unit.lines.append("    " * min(self.unit.depth, 20) + text)

    @contextmanager
    def braces(self, opening: str) -> Iterator[None]:
        self.line(f"{opening} {{".lstrip())
        self.unit.depth += 1
        yield
        self.unit.depth -= 1
        self.line("}")

    def name(self, thing: Variable | int, hint: str) -> str:
        """The user's name, reduced to plain letters, and a number that no C keyword has."""
        if thing not in self.names:
            letters = re.sub("[^A-Za-z0-9]", "", hint).lstrip("0123456789")[:20] or "v"
            self.names[thing] = f"{letters}_{len(self.names)}"
        return self.names[thing]

    def use(self, name: str, type: str) -> str:
        if name not in self.unit.declared:
            self.unit.captured[name] = type
        return name

    def declare(self, name: str, type: str, value: str) -> None:
        self.unit.declared.add(name)
        self.line(f"{type}{'' if type.endswith('*') else ' '}{name} = {value};")

    def define(self, name: str, definition: str) -> str:
        self.definitions[name] = definition
        return name

    def scalar(self, variable: Var) -> Field:
        type = ScalarType.I32 if variable.mutable and variable.type is BOOL else variable.type
        return Field(self.name(variable, variable.name), self.dialect.types[type])

    def data(self, array: ArrayVar) -> Field:
        return Field(self.name(array, array.name), f"{self.dialect.stored(array.type.element)} *")

    def sizes(self, array: ArrayVar) -> list[Field]:
        """Its extents, and then its strides."""
        name, axes = self.name(array, array.name), range(array.type.ndim)
        return [Field(f"{name}_{kind}{axis}", "ol_index") for kind in "ns" for axis in axes]

    def fields(self, array: ArrayVar) -> list[Field]:
        return [self.data(array), *self.sizes(array)]

    # --- Expressions ---

    def expr(self, expr: Expr) -> str:
        match expr:
            case Var():
                name = self.use(*self.scalar(expr))
                return f"({name} != 0)" if expr.mutable and expr.type is BOOL else name
            case Op():
                return self.operation(expr, [self.expr(arg) for arg in expr.args])
            case Const():
                return self.literal(expr)
            case Load(array, indices):
                element = self.element(array, indices)
                return f"({element} != 0)" if expr.type is BOOL else element
            case Extent(array, axis):
                return self.use(*self.sizes(array)[axis])
            case Stride(array, axis):
                return self.use(*self.sizes(array)[array.type.ndim + axis])

    def literal(self, constant: Const) -> str:
        return self.dialect.literal(constant)

    def element(self, array: ArrayVar, indices: Sequence[Expr]) -> str:
        type = self.address_type
        terms = [
            make.mul(make.cast(index, type), make.cast(make.stride_of(array, axis), type))
            for axis, index in enumerate(indices)
        ]
        offset = " + ".join(self.expr(term) for term in terms if make.integer_of(term) != 0)
        return f"{self.use(*self.data(array))}[{offset or 0}]"

    def operation(self, op: Op, args: list[str]) -> str:
        if op.name == "cast":
            return f"(({self.dialect.types[op.type]}){args[0]})"
        if pattern := self.dialect.pattern(op.name, op.args[-1].type):
            return pattern.format(*args)
        operands = [arg.type for arg in op.args]
        if op.name == "pow_fits":
            self.define(*self.dialect.function("mul_fits", operands, BOOL))
        name = self.define(*self.dialect.function(op.name, operands, op.type))
        return f"{name}({', '.join(args)})"

    # --- Statements ---

    def body(self, body: Body) -> None:
        for stmt in body:
            self.statement(stmt)

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case Let(Var() as variable, value):
                start = make.const(0, variable.type) if value is None else cast(Expr, value)
                self.declare(*self.scalar(variable), self.expr(start))
            case Assign(Var() as variable, value):
                self.line(f"{self.use(*self.scalar(variable))} = {self.expr(cast(Expr, value))};")
            case Let(ArrayVar() as array, source):
                self.introduce(array, source)
            case Assign(ArrayVar() as array, source):
                self.introduce(new := ArrayVar("new", array.type, mutable=True), source)
                self.repoint(array, new)
            case Store(array, indices, value):
                self.line(f"{self.element(array, indices)} = {self.expr(value)};")
            # Unless a subclass knows better, no other thread can reach the element.
            case Atomic() | Swap():
                self.body(alone(stmt))
            case If(condition, then, otherwise):
                with self.braces(f"if ({self.expr(condition)})"):
                    self.body(then)
                if otherwise:
                    with self.braces("else"):
                        self.body(otherwise)
            case Loop():
                self.loop(stmt)
            case Repeat(body):
                with self.braces("for (;;)"):
                    self.body(body)
            case Block(label, body):
                with self.braces(""):
                    self.body(body)
                self.line(f"{self.name(label, 'after')}:;")
            case Leave(label):
                self.line(f"goto {self.name(label, 'after')};")
            case _:
                raise TypeError(f"{type(stmt).__name__} cannot be printed here")

    def call_atomic(self, stmt: Atomic, function: str) -> None:
        call = f"{function}(&{self.element(stmt.array, stmt.indices)}, {self.expr(stmt.value)})"
        if stmt.variable:
            self.declare(*self.scalar(stmt.variable), call)
        else:
            self.line(f"{call};")

    def updated(self, operator: str, type: ScalarType) -> str:
        """The new value of an element `a`, from the operand `b`."""
        operands = (make.const(0, type),) * 2
        return (
            "b"
            if operator == "exchange"
            else self.operation(Op(operator, operands, type), ["a", "b"])
        )

    def loop(self, loop: Loop) -> None:
        with self.braces(self.heading(loop, "")):
            self.body(loop.body)

    def heading(self, loop: Loop, pragma: str) -> str:
        index, type = self.scalar(loop.index)
        start, stop = self.expr(loop.start), self.expr(loop.stop)
        self.unit.declared.add(index)
        if not isinstance(loop.stop, Const):
            self.declare(f"{index}_stop", type, stop)
            stop = f"{index}_stop"
        if pragma:
            self.line(f"#pragma {pragma}")
        return f"for ({type} {index} = {start}; {index} < {stop}; {index}++)"

    def introduce(self, array: ArrayVar, source: Source | None) -> None:
        own = [self.data(array), *self.sizes(array)]
        if isinstance(source, Alloc):
            self.declare_sizes(array, source)
            self.unit.declared.add(name := own[0].name)
            length = self.expr(make.op("max", make.product(source.shape), make.ONE))
            self.line(f"{self.array_of(array)} {name}[{length}]{' = {0}' * source.zeroed};")
            return
        if isinstance(source, View):
            sizes = map(self.expr, (*source.shape, *source.strides))
            values = [f"&{self.element(source.base, source.origin)}", *sizes]
        elif isinstance(source, ArrayVar):
            values = [self.use(*theirs) for theirs in (self.data(source), *self.sizes(source))]
        else:
            values = ["0"] * len(own)
        for (name, type), value in zip(own, values, strict=True):
            self.declare(name, type, value)

    def array_of(self, array: ArrayVar) -> str:
        """What goes before the name of an array that lives in its scope."""
        return self.dialect.stored(array.type.element)

    def declare_sizes(self, array: ArrayVar, alloc: Alloc) -> None:
        values = (*alloc.shape, *make.dense_strides(alloc.shape))
        for (name, type), value in zip(self.sizes(array), values, strict=True):
            self.declare(name, type, self.expr(value))

    def repoint(self, array: ArrayVar, new: ArrayVar) -> None:
        for mine, theirs in zip(self.fields(array), self.fields(new), strict=True):
            self.line(f"{self.use(*mine)} = {theirs.name};")
