"""Print a loop that has a `width`: all its iterations at once, each in a lane of explicit vectors.

What the lanes share is printed as usual. Where they part, both ways run, each under a mask.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

from offloom.emit.printer import Printer
from offloom.emit.vector_library import VectorLibrary
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Block,
    Body,
    Check,
    Expr,
    If,
    Let,
    Load,
    Loop,
    Op,
    Repeat,
    Return,
    Stmt,
    Store,
    Var,
    Variable,
    next_serial,
)
from offloom.ir.traverse import variables
from offloom.ir.types import BOOL, INDEX, U8, ScalarType
from offloom.target.cpu import Cpu

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
_RELATIONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_BY_A_CONSTANT = {"divide": "/", "quotient": "/", "fmod": "%", "remainder": "%"}
_MOST_UNROLLED = 16


class _Mask(NamedTuple):
    name: str
    first_lanes: int | None
    """How many lanes it has, if they are known to be the first ones."""


class VectorPrinter:
    def __init__(self, printer: Printer, loop: Loop, cpu: Cpu) -> None:
        self.printer, self.loop, self.cpu, self.lanes = printer, loop, cpu, Lanes(loop)
        self.library = VectorLibrary(printer, loop.width, cpu.vector_bytes)
        self.masks: dict[Variable, _Mask] = {}
        """Under which each variable was introduced."""

    def print(self) -> None:
        loop = self.loop
        with self.printer.braces(""):
            mask = self._named(BOOL, self._vector(make.less(loop.index, loop.stop)))
            self.mask = _Mask(mask, make.integer_of(loop.stop))
            self._body(loop.body)

    def _named(self, type: ScalarType, value: str) -> str:
        name = self.printer.name(next_serial(), "mask" if type is BOOL else "lanes")
        self.printer.declare(name, self.library.type(type), value)
        return name

    @property
    def _is_full(self) -> bool:
        return self.mask.first_lanes == self.loop.width

    def _needs_no_mask(self, array: ArrayVar) -> bool:
        is_whole = self.loop.width * array.type.element.bits == self.cpu.vector_bytes * 8
        return self._is_full or (array.type.padded and is_whole and bool(self.mask.first_lanes))

    # --- Statements ---

    def _body(self, body: Body) -> None:
        for stmt in body:
            self._statement(stmt)

    def _statement(self, stmt: Stmt) -> None:
        printer, library, varies = self.printer, self.library, self.lanes.varies
        match stmt:
            case Let(Var() as variable, value) if varies(variable):
                self.masks[variable] = self.mask
                start = self._vector(cast(Expr, value or make.const(0, variable.type)))
                printer.declare(printer.scalar(variable).name, library.type(variable.type), start)
            case Let(ArrayVar() as array, Alloc() as alloc):
                self.masks[array] = self.mask
                printer.declare_sizes(array, alloc)
                printer.unit.declared.add(name := printer.data(array).name)
                length, type = printer.expr(make.product(alloc.shape)), array.type.element
                printer.line(f"{library.type(type)} {name}[{length}] = {{0}};")
            case Assign(Var() as variable, value) if varies(variable):
                self._assign(variable, printer.scalar(variable).name, cast(Expr, value))
            case Store(array, indices, value) if varies(array):
                self._assign(array, printer.element(array, indices), value)
            case Store(array, indices, value) if varies(value, *indices):
                self._store(Load(array, indices), value)
            case Check(condition, _, values) if varies(condition, *values):
                self._check(stmt)
            case If(condition, then, otherwise) if varies(condition):
                holds = self._named(BOOL, self._vector(condition))
                for test, arm in ((holds, then), (f"~{holds}", otherwise)):
                    if arm:
                        with self._under(test):
                            self._body(arm)
            case If(condition, then, otherwise):
                with printer.braces(f"if ({printer.expr(condition)})"):
                    self._body(then)
                if otherwise:
                    with printer.braces("else"):
                        self._body(otherwise)
            case Loop():
                count = make.integer_of(make.sub(stmt.stop, stmt.start)) or 0
                pragma = f"GCC unroll {count}" if 0 < count <= _MOST_UNROLLED else ""
                with printer.braces(printer.heading(stmt, pragma)):
                    self._body(stmt.body)
            case Repeat(body):
                with printer.braces("for (;;)"):
                    self._body(body)
            case Block(label, body):
                with printer.braces(""):
                    self._body(body)
                printer.line(f"{printer.name(label, 'after')}:;")
            case _:
                printer.statement(stmt)

    @contextmanager
    def _under(self, test: str) -> Iterator[None]:
        """Some lane is always on, so what the lanes share is safe to run."""
        outer = self.mask
        self.mask = _Mask(self._named(BOOL, f"{outer.name} & {test}"), None)
        with self.printer.braces(f"if ({self.library.bits()}({self.mask.name}))"):
            yield
        self.mask = outer

    def _assign(self, variable: Variable, place: str, value: Expr) -> None:
        new = self._vector(value)
        if self.masks[variable] != self.mask:
            new = f"{self.library.select(value.type)}({self.mask.name}, {new}, {place})"
        self.printer.line(f"{place} = {new};")

    def _check(self, check: Check) -> None:
        """It reports the first lane that fails."""
        printer, bits = self.printer, self.library.bits()
        failed = self._named(BOOL, f"{self.mask.name} & ~{self._vector(check.condition)}")
        with printer.braces(f"if (__builtin_expect({bits}({failed}) != 0, 0))"):
            shown = [Var("shown", cast(Expr, value).type) for value in check.values]
            for variable, value in zip(shown, check.values, strict=True):
                own = f"{self._vector(cast(Expr, value))}[__builtin_ctz({bits}({failed}))]"
                printer.declare(*printer.scalar(variable), own)
            printer.statement(Return(check.outcome, tuple(shown), check.span, error=True))

    # --- Memory ---

    def _address(self, place: Load) -> tuple[str, Expr]:
        """What the lanes share of it, and each one's offset in elements."""
        shared, own = zip(*map(self.lanes.parts, place.indices), strict=True)
        offset = make.ZERO
        for axis, index in enumerate(own):
            offset = make.add(offset, make.mul(index, make.stride_of(place.array, axis)))
        return f"&{self.printer.element(place.array, shared)}", offset

    def _load(self, load: Load) -> str:
        library, mask, type = self.library, self.mask, U8 if load.type is BOOL else load.type
        start, offset = self._address(load)
        if offset is self.loop.index and self._needs_no_mask(load.array):
            value = library.in_memory(type, start)
        elif offset is self.loop.index:
            value = f"{library.load(type)}({mask.name}, {start})"
        elif (mask.first_lanes is None or variables(offset) != [self.loop.index]) and (
            gather := library.masked_gather(type, _narrowest(offset).type)
        ):
            value = f"{gather}({mask.name}, {start}, {self._vector(_narrowest(offset))})"
        else:
            offset = _narrowest(offset)
            at = self._vector(offset)
            if mask.first_lanes is None:  # The lanes that are off repeat one that is on.
                at = self._named(offset.type, at)
                first = f"__builtin_ctz({library.bits()}({mask.name}))"
                safe = f"{library.splat(offset.type)}({at}[{first}])"
                at = f"{library.select(offset.type)}({mask.name}, {at}, {safe})"
            gather = library.gather(type, offset.type, mask.first_lanes or self.loop.width)
            value = f"{gather}({start}, {at})"
        return self._compared("!=", value, "0", type) if load.type is BOOL else value

    def _store(self, place: Load, value: Expr) -> None:
        library, type = self.library, U8 if place.type is BOOL else place.type
        (start, offset), new = self._address(place), self._vector(make.cast(value, type))
        if offset is self.loop.index and self._needs_no_mask(place.array):
            self.printer.line(f"{library.in_memory(type, start)} = {new};")
        elif offset is self.loop.index:
            self.printer.line(f"{library.store(type)}({self.mask.name}, {start}, {new});")
        else:
            offset = _narrowest(offset)
            scatter, at = (
                library.scatter(type, offset.type, self.mask.first_lanes),
                self._vector(offset),
            )
            self.printer.line(f"{scatter}({self.mask.name}, {start}, {at}, {new});")

    # --- Expressions ---

    def _vector(self, value: Expr) -> str:
        printer, library = self.printer, self.library
        if not self.lanes.varies(value):
            return f"{library.splat(value.type)}({'-' * (value.type is BOOL)}{printer.expr(value)})"
        if value is self.loop.index:
            return library.of(INDEX, range(self.loop.width))
        if isinstance(value, Var):
            return printer.scalar(value).name
        if isinstance(value, Load):
            is_own = self.lanes.varies(value.array)
            return printer.element(value.array, value.indices) if is_own else self._load(value)
        assert isinstance(value, Op)
        return self._operation(value)

    def _compared(self, relation: str, left: str, right: str, type: ScalarType) -> str:
        whole = self.library.integers(type)
        test = f"(({self.library.type(whole)})({left} {relation} {right}))"
        return self.library.converted(test, whole, self.library.mask)

    def _place_among_lanes(self, side: Expr) -> str:
        """A side of a comparison of the lane's number, in the integers of a mask."""
        mask, width = self.library.mask, make.const(self.loop.width)
        if side is self.loop.index:
            return self.library.of(mask, range(self.loop.width))
        near = make.op("min", make.op("max", side, make.const(-1)), width)
        return self._vector(make.cast(near, mask))

    def _operation(self, op: Op) -> str:
        library, name, type = self.library, op.name, op.args[-1].type
        own = [arg for arg in op.args if self.lanes.varies(arg)]
        if name in _RELATIONS and own == [self.loop.index]:
            left, right = map(self._place_among_lanes, op.args)
            return self._compared(_RELATIONS[name], left, right, BOOL)
        args = [self._vector(arg) for arg in op.args]
        if name in _INFIX and (type is not BOOL or name in ("and", "or", "xor")):
            return f"({args[0]} {_INFIX[name]} {args[1]})"
        if name in _RELATIONS and (type is not BOOL or name in ("eq", "ne")):
            return self._compared(_RELATIONS[name], args[0], args[1], type)
        if name in ("neg", "not"):
            return f"({'-' if name == 'neg' else '~'}{args[0]})"
        if name == "select":
            return f"{library.select(type)}({', '.join(args)})"
        if name in _BY_A_CONSTANT and (make.integer_of(op.args[1]) or 0) > 0:
            return f"({args[0]} {_BY_A_CONSTANT[name]} {args[1]})"
        if name == "cast" and op.type is not BOOL and type.is_float <= op.type.is_float:
            value, source = (f"(-{args[0]})", library.mask) if type is BOOL else (args[0], type)
            return library.converted(value, source, op.type)
        if type.is_float and (text := library.instruction(name, type, args, self.cpu.has_fma)):
            return text
        types = [arg.type for arg in op.args]
        function = library.elementwise(
            name, op.type, types, lambda on: self.printer.operation(op, on)
        )
        return f"{function}({', '.join(args)})"


def _narrowest(offset: Expr) -> Expr:
    match offset:
        case Op("cast", (inner,)) if inner.type is ScalarType.I32:
            return inner
    return offset
