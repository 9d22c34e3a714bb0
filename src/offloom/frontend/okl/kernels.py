"""Translate a kernel: its `@outer` and `@inner` loops, and the variables that lie between them.

An `@exclusive` variable becomes an array whose last axis has a place for each lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple, TypeAlias

from offloom.frontend.c import syntax
from offloom.frontend.c.regions import usage
from offloom.frontend.c.regions.counting import counting
from offloom.frontend.c.regions.interface import Region, Surroundings
from offloom.frontend.c.regions.values import (
    Fixed,
    Linear,
    Local,
    Place,
    Pointer,
    Register,
    Unsupported,
    Value,
    Window,
    parts_of,
)
from offloom.frontend.c.syntax import Function, Variable
from offloom.frontend.okl.attributes import Attribute
from offloom.frontend.okl.files import OklFile, numbers_in, read
from offloom.frontend.okl.language import Language
from offloom.frontend.okl.pointers import PointerLessons
from offloom.ir import make
from offloom.ir.lanes import Box, box_around
from offloom.ir.make import ZERO, const
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Barrier,
    Body,
    Expr,
    Let,
    Level,
    Load,
    Loop,
    Stmt,
    Store,
    Var,
)
from offloom.ir.traverse import written_arrays
from offloom.ir.types import INDEX, ScalarType
from offloom.support.diagnostics import CompileError
from offloom.support.okl import OklKernel
from offloom.support.span import Span

MOST_LANES = 1024
"""With `@exclusive` variables, when the inner loops' lengths are not constants."""

Argument: TypeAlias = Window | Sequence[Expr] | None
"""Memory, the numbers of a scalar or a struct, or a null pointer."""


@dataclass
class _Lessons(PointerLessons):
    boxes: dict[tuple[syntax.Stmt, int], Box] = field(default_factory=dict)
    """For each outer loop and depth."""
    changes: int = 0

    @property
    def count(self) -> int:
        return super().count + self.changes


class _Axis(NamedTuple):
    number: int | None
    place: Expr
    length: Expr


def translate(
    kernel: OklKernel,
    arguments: Sequence[Argument],
    surroundings: Surroundings,
    may_share: Callable[[ArrayVar, ArrayVar], bool],
) -> Body:
    file, lessons = read(kernel.text), _Lessons()
    function = file.kernels[kernel.signature.name]
    while True:
        count, translator = lessons.count, _Kernel(file, function, surroundings, lessons)
        translator.contracts, translator.may_share = kernel.fma, may_share
        try:
            translator.run(arguments)
        except Unsupported as refusal:
            if lessons.count == count:
                problem = f"this cannot be in a kernel: {refusal.reason}"
                raise CompileError(problem, refusal.span) from None
        if lessons.count == count:
            return tuple(translator.scopes[0].body)


class _Kernel(Language):
    lessons: _Lessons
    may_share: Callable[[ArrayVar, ArrayVar], bool]

    def __init__(
        self, file: OklFile, function: Function, surroundings: Surroundings, lessons: _Lessons
    ) -> None:
        assert function.definition is not None
        self.file, self.definition = file, function.definition
        span = self.definition.body.location.span
        super().__init__(Region(span, is_target=True), surroundings, lessons)
        self.forks, self.functions = 1, [function]
        self.constants = {}
        self.group: syntax.Stmt | None = None
        """The innermost outer loop."""
        self.axes: list[_Axis] = []
        self.lane: Expr | None = None
        self.exclusive: dict[Variable, Pointer] = {}
        self.per_lane: set[ArrayVar] = set()
        self.bases: dict[Variable, Local] = {}
        """What the exclusive pointers point into."""

    @property
    def is_in_lanes(self) -> bool:
        return bool(self.axes)

    def run(self, arguments: Sequence[Argument]) -> None:
        parameters, body = self.definition.parameters, self.definition.body
        self.define_tables(body)
        values = [self._passed(*pair) for pair in zip(parameters, arguments, strict=True)]
        self.enter(self.definition, values, ())
        with self.block("return"):
            self.statement(body)

    def _passed(self, parameter: Variable, argument: Argument) -> Value | Place:
        is_reference = parameter.type.kind == "reference"
        type, name = parameter.type.target if is_reference else parameter.type, parameter.name
        value: Value
        if argument is None:
            value = self.allocate(
                name, type.target if type.target.kind != "void" else type, Linear()
            )
            assert isinstance(value.base, Local)
            self.nowhere.add(value.base)
        elif isinstance(argument, Window):
            held = argument.array.type.element
            stored = held if held.is_float else ScalarType[f"I{held.bits}"]
            value = self.piece(name, {stored: argument})
        elif type.record:
            value = self.allocate(name, type)
            for (offset, part), number in zip(numbers_in(type), argument, strict=True):
                self.store(value.plus(offset), part, make.cast(number, self.number_type(part)))
            return value
        else:
            value = self.let(make.cast(argument[0], self.number_type(type)), name)
            if argument[0].type is INDEX and type.is_signed and type.kind == "integer":
                self.linears[value] = Linear.of(argument[0])
        return Fixed(value, parameter) if is_reference else value

    def span_of(self, stmt: syntax.Stmt) -> Span:
        is_users = stmt.location.source is self.file.source
        return stmt.location.span if is_users else self.span

    def may_change(self, read: set[ArrayVar], body: Sequence[Stmt]) -> bool:
        return any(self.may_share(a, b) for a in read for b in written_arrays(body))

    def _attributes(self, stmt: syntax.Stmt) -> list[Attribute]:
        """A loop starts where the block does that holds its first clause."""
        source, offset, _ = stmt.location
        is_loop_block = isinstance(stmt, syntax.Compound) and source.data[offset] != ord("{")
        if source is not self.file.source or is_loop_block:
            return []
        return self.file.attributes.get(offset, [])

    def _has_inner_loop(self, body: syntax.Stmt) -> bool:
        loops = (node for node in usage.with_callees(body) if isinstance(node, syntax.For))
        return any("inner" in _levels(self._attributes(loop)) for loop in loops)

    def statement(self, stmt: syntax.Stmt) -> None:
        attributes = self._attributes(stmt)
        if not attributes:
            super().statement(stmt)
            return
        outer, self.span = self.span, self.span_of(stmt)
        names = {attribute.name for attribute in attributes}
        if "barrier" in names:
            self.emit(Barrier(self.span))
        if isinstance(stmt, syntax.Declare):
            for variable in stmt.variables:
                own = {a.name for a in attributes if a.variable in (None, variable.name)}
                self._declare(variable, own)
        elif names & {"shared", "exclusive"}:
            self.refuse("only a variable can be @shared or @exclusive")
        elif "atomic" in names:
            self._atomically(stmt)
        elif isinstance(stmt, syntax.For) and names - {"barrier"}:
            self._loop(stmt, attributes)
        else:
            super().statement(stmt)
        self.span = outer

    def _atomically(self, stmt: syntax.Stmt) -> None:
        while isinstance(stmt, syntax.Compound) and len(stmt.body) == 1:
            stmt = stmt.body[0]
        if not (isinstance(stmt, syntax.Evaluate) and usage.changed_by(stmt.expression)):
            self.refuse("@atomic takes one update, such as `x += y`, since GPUs have no locks")
        update, contracts, self.contracts = stmt.expression, self.contracts, False
        target = usage.changed_by(update) or update
        if isinstance(update, syntax.Assign) and not update.operator and _captures(update):
            self.capture([update])
        elif _reads_itself_within(update, target):
            self.refuse("an @atomic update must be `x op= y` or `x = x op y`, with no `x` in `y`")
        else:
            self.update(update, is_captured=False)
        self.contracts = contracts

    # --- Variables ---

    def _declare(self, variable: Variable, names: set[str]) -> None:
        for name in names & {"shared", "exclusive"}:
            if self.group is None or self.axes:
                self.refuse(f"@{name} belongs inside an @outer loop and outside the @inner ones")
            if not variable.type.size:
                self.refuse(f"the size of an @{name} array must be a constant")
        if "shared" in names:
            self.addressed.add(variable)
        if "exclusive" not in names:
            self.define(variable)
            return
        type = syntax.INTEGER if variable.type.kind == "pointer" else variable.type
        windows, lanes = {}, const(self._capacity())
        for element in dict.fromkeys(map(self.element_type, parts_of(type))):
            shape = const(type.size * 8 // element.bits), lanes
            array = ArrayVar(variable.name, make.dense_type(element, shape))
            failure = self.surroundings.fault(self.span, "there is no memory left", MemoryError)
            self.emit(Let(array, Alloc(shape, False, failure), self.span))
            windows[element] = Window(array, ZERO, shape[0])
            self.per_lane.add(array)
        self.exclusive[variable] = self.piece(variable.name, windows)
        if variable.initial and not self.leaves_unset(variable.initial, variable.type):
            index = Var("lane", INDEX)
            with self.nested(index) as body, self._in_lane(index, {variable}, {variable}):
                self.initialise(self.frame[variable], variable.type, variable.initial)
            self.emit(Loop(index, ZERO, lanes, tuple(body), self.span, level="inner"))

    def _capacity(self) -> int:
        boxes = [box for (group, _), box in self.lessons.boxes.items() if group is self.group]
        return max([1, *(prod(box) if box else MOST_LANES for box in boxes)])

    def place_of(self, variable: Variable) -> Place:
        if variable in self.exclusive and variable not in self.frame:
            self.refuse(f"`{variable}` is @exclusive, so only the innermost @inner loop can use it")
        return super().place_of(variable)

    def element(self, pointer: Pointer, type: ScalarType) -> tuple[Load, Window, Expr]:
        load, window, index = super().element(pointer, type)
        if load.array in self.per_lane:
            lane = self.lane or self.refuse(f"`{load.array.name}` is used outside an @inner loop")
            load = Load(load.array, (*load.indices, lane))
        return load, window, index

    @contextmanager
    def _in_lane(self, lane: Expr, named: set[Variable], changed: set[Variable]) -> Iterator[None]:
        """The exclusive scalars are in registers meanwhile."""
        self.lane, frame, registers = lane, self.frame, {}
        self.frame = dict(frame)
        for variable in (own for own in self.exclusive if own in named):
            self.frame[variable] = home = self.exclusive[variable]
            in_memory = variable in self.addressed or variable in self.lessons.in_memory
            if variable.type.kind == "pointer" or not (variable.type.is_aggregate or in_memory):
                self.frame[variable] = register = self.register(
                    variable, variable.name, variable.type
                )
                register.base, part = self.bases.get(variable), register.parts[0]
                assert isinstance(home.base, Local)
                cell = Load(next(iter(home.base.windows.values())).array, (ZERO, lane))
                self.emit(Assign(part, make.cast(cell, part.type), self.span))
                registers[variable] = register, cell
        yield
        for variable, (register, cell) in registers.items():
            if isinstance(register.base, Local):
                self.bases[variable] = register.base
            if variable in changed:
                value = make.cast(register.parts[0], cell.type)
                self.emit(Store(cell.array, cell.indices, value, self.span))
        self.lane, self.frame = None, frame

    def _lane(self) -> Expr:
        """The place of this iteration of an inner nest among the lanes."""
        assert self.group is not None
        axes = self.axes
        if all(axis.number is not None for axis in axes):
            axes = sorted(axes, key=lambda axis: -(axis.number or 0))
        key, lessons = (self.group, len(axes)), self.lessons
        box = box_around([axis.length for axis in axes], lessons.boxes.get(key, ()))
        lessons.changes += bool(self.exclusive) and box != lessons.boxes.get(key, ())
        lessons.boxes[key] = box
        sizes = [const(size) for size in box] if box else [axis.length for axis in axes]
        if self.exclusive and not box:
            message = f"with @exclusive variables, a group has at most {MOST_LANES} lanes"
            self.check(make.at_most(make.product(sizes), const(MOST_LANES)), message, ValueError)
        lane = ZERO
        for axis, size in zip(axes, sizes, strict=True):
            lane = make.add(make.mul(lane, size), axis.place)
        return lane

    # --- Loops ---

    def _loop(self, loop: syntax.For, attributes: list[Attribute]) -> None:
        tile = next((own for own in attributes if own.name == "tile"), None)
        size = None
        if tile and isinstance(loop.step, syntax.Binary):
            size = self.let(self.linear(self.number(loop.step.right)).expr, "size")
            self.check(make.less(ZERO, size), "a tile's size must be positive", ValueError)
            loop = replace(loop, step=loop.step.left)
        found = counting(loop)
        place = found and self.frame.get(found.variable)
        if not (found and isinstance(place, Register) and self.keeps_count(found, is_trusted=True)):
            self.refuse("such a loop must count, as `for (int i = a; i < b; i += c)` does")
        type = found.variable.type
        steps = self.steps(found, self.read(place, type), is_trusted=True)
        assert steps is not None
        count = self.let(
            _count(self.linear(steps.stop).plus(self.linear(steps.start), -1)), "count"
        )
        levels = _levels(attributes)
        if tile and size and "check=false" in tile.arguments:
            count = make.mul(make.pieces(count, size), size)

        def iteration(at: Expr) -> None:
            self.count(place, type, steps, Linear.of(at).plus(self.linear(steps.start)).expr)
            if not self.axes or self.lane or self._has_inner_loop(loop.body):
                with self.leavable("continue", loop.body):
                    self.statement(loop.body)
                return
            named, changed = set(usage.named_in(loop.body)), usage.assigned_in(loop.body)
            ends = self.block("return") if self._is_last(loop) else nullcontext()
            with (
                self._in_lane(self._lane(), named, changed),
                ends,
                self.leavable("continue", loop.body),
            ):
                self.statement(loop.body)

        self.forget_assigned(loop)
        with self.leavable("break", loop.body):
            if size is None or None not in levels or not any(levels):
                number = next(
                    (int(a) for own in attributes for a in own.arguments if a.isdigit()), None
                )
                with self._level(levels[0], count, loop, number) as at:
                    iteration(at)
                return
            with (
                self._level(levels[0], make.pieces(count, size), loop, None) as block,
                self._level(levels[1], size, loop, None) as within,
            ):
                position = make.add(make.mul(block, size), within)
                with self.when(make.less(position, count)):
                    iteration(position)

    def _is_last(self, loop: syntax.For) -> bool:
        """Whether a lane has nothing to do after it, so that `return` only ends that lane."""
        stmt = self.group
        while stmt is not loop.body:
            if isinstance(stmt, syntax.Compound) and stmt.body:
                stmt = stmt.body[-1]
            elif isinstance(stmt, syntax.For) and all(_levels(self._attributes(stmt))):
                stmt = stmt.body
            else:
                return False
        return any(isinstance(node, syntax.Return) for node in usage.nodes_of(loop.body))

    @contextmanager
    def _level(
        self, level: Level | None, count: Expr, loop: syntax.For, number: int | None
    ) -> Iterator[Var]:
        if level == "inner" and self.group is None:
            self.refuse("an @inner loop must be inside an @outer one")
        if level == "outer" and self.axes:
            self.refuse("an @outer loop cannot be inside an @inner one")
        before, index = (self.group, self.axes, self.exclusive), Var(level or "i", INDEX)
        if level == "outer" and not self.exclusive:
            self.group, self.exclusive = loop.body, {}
        elif level == "inner":
            self.axes = [*self.axes, _Axis(number, index, count)]
        if (length := make.integer_of(count)) is not None:
            self.ranges[index] = 0, max(length - 1, 0)
        with self.nested(index) as body:
            yield index
        self.group, self.axes, self.exclusive = before
        self.emit(Loop(index, ZERO, count, tuple(body), self.span, level=level))


def _count(distance: Linear) -> Expr:
    return make.op("max", distance.expr, ZERO)


def _levels(attributes: list[Attribute]) -> list[Level | None]:
    """One, or those of the two loops that a tile makes."""
    words = [own.name for own in attributes if own.name in ("outer", "inner")]
    for own in (own for own in attributes if own.name == "tile"):
        given = [part.lstrip("@").partition("(")[0] for part in own.arguments if "=" not in part]
        words = [*words, *given, "", ""][:2]
    named: Mapping[str, Level] = {"outer": "outer", "inner": "inner"}
    return [named.get(word) for word in words] or [None]


def _captures(update: syntax.Assign) -> bool:
    return usage.changed_by(usage.without_casts(update.value)) is not None


def _reads_itself_within(update: syntax.Expr, target: syntax.Expr) -> bool:
    """Otherwise than as an operand of the last operation."""
    if not isinstance(update, syntax.Assign):
        return False
    value = usage.without_casts(update.value)
    parts: list[syntax.Expr] = [value]
    if not update.operator and isinstance(value, syntax.Binary):
        sides = [value.left, value.right]
        parts = [side for side in sides if not usage.is_same(side, target)] or sides
    inner = (node for part in parts for node in usage.nodes_of(part))
    return any(isinstance(node, syntax.Expr) and usage.is_same(node, target) for node in inner)
