"""C's statements, and the bodies of the functions that are called."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from offloom.frontend.c import syntax
from offloom.frontend.c.regions import usage
from offloom.frontend.c.regions.calls import Calls
from offloom.frontend.c.regions.counting import Counting, counting
from offloom.frontend.c.regions.expressions import NOTHING
from offloom.frontend.c.regions.interface import Region, Surroundings
from offloom.frontend.c.regions.scopes import Lessons
from offloom.frontend.c.regions.values import INT, Fixed, Linear, Place, Pointer, Register, Value
from offloom.frontend.c.syntax import Function, Type, Variable
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import (
    ArrayVar,
    Block,
    Const,
    Expr,
    If,
    Leave,
    Load,
    Loop,
    Repeat,
    Stmt,
    Var,
    next_serial,
)
from offloom.ir.traverse import nodes_in, written_arrays
from offloom.ir.types import INDEX
from offloom.support.span import Span

_MOST_CALLS = 64


class Steps(NamedTuple):
    """The values of a counter: `first + step * index`, for the indices from `start` to `stop`."""

    start: Expr
    stop: Expr
    first: Value
    step: Linear


class Statements(Calls):
    def __init__(self, region: Region, surroundings: Surroundings, lessons: Lessons) -> None:
        super().__init__(region, surroundings, lessons)
        self.labels: dict[str, int] = {}
        """Of the blocks that a jump can leave, by what C calls their ends."""
        self.functions: list[Function] = []
        self.result: Place | None = None
        self.uncounted_loops = 0

    def construct(self, pragma: syntax.Pragma) -> None:
        raise NotImplementedError

    def span_of(self, stmt: syntax.Stmt) -> Span:
        return stmt.location.span

    def statement(self, stmt: syntax.Stmt) -> None:
        outer, self.span = self.span, self.span_of(stmt)
        match stmt:
            case syntax.Evaluate():
                self.effects(stmt.expression)
            case syntax.Compound():
                self._sequence(stmt.body)
            case syntax.Declare():
                for variable in stmt.variables:
                    self.define(variable)
            case syntax.If():
                self._if(stmt)
            case syntax.For():
                with self.leavable("break", stmt.body):
                    if not self._counted(stmt):
                        self._repeat(stmt)
            case syntax.Switch():
                self._switch(stmt)
            case syntax.Goto():
                if stmt.label not in self.labels:
                    self.refuse("a `goto` jumps backwards or into a block")
                self.emit(Leave(self.labels[stmt.label], self.span))
            case syntax.Return():
                if stmt.value and self.result:
                    type = self.functions[-1].result
                    self.write(self.result, type, self.converted(self.value(stmt.value), type))
                elif stmt.value:
                    self.effects(stmt.value)
                self.emit(Leave(self.labels["return"], self.span))
            case syntax.Pragma():
                self.construct(stmt)
            case syntax.ForEach() | syntax.Try():
                self.refuse("it has a `try`, or a `for` over a range")
            case _:
                self.refuse("a `case` is inside another statement")
        self.span = outer

    @contextmanager
    def block(self, name: str) -> Iterator[None]:
        outer, self.labels = self.labels, self.labels | {name: (label := next_serial())}
        with self.nested() as body:
            yield
        self.labels = outer
        self.emit(Block(label, tuple(body), self.span))

    @contextmanager
    def leavable(self, jump: str, body: syntax.Stmt) -> Iterator[None]:
        if has_jump(body, jump):
            with self.block(jump):
                yield
        else:
            yield

    def _sequence(
        self, body: Sequence[syntax.Stmt], start: Callable[[], None] | None = None
    ) -> None:
        """Each label ends a block that holds all that comes before it."""
        labels = [at for at, stmt in enumerate(body) if isinstance(stmt, syntax.Label)]
        if not labels:
            for stmt in body:
                self.statement(stmt)
            return
        for stmt in body[: labels[-1]]:
            for variable in stmt.variables if isinstance(stmt, syntax.Declare) else ():
                if not variable.is_exported:
                    self.frame[variable] = self.declare(variable)

        def up_to(count: int) -> None:
            if count:
                label = body[labels[count - 1]]
                assert isinstance(label, syntax.Label)
                with self.block(_name_of(label)):
                    up_to(count - 1)
            elif start:
                start()
            for stmt in body[labels[count - 1] + 1 if count else 0 : [*labels, None][count]]:
                if isinstance(stmt, syntax.Declare) and count < len(labels):
                    for variable in stmt.variables:
                        self.define(variable, is_declared=True)
                else:
                    self.statement(stmt)

        up_to(len(labels))

    def define(self, variable: Variable, is_declared: bool = False) -> None:
        type, initial = variable.type, variable.initial
        if variable.is_static:
            if variable.is_exported:
                return
            if not (initial and type.is_constant):
                self.refuse(f"`{variable}` is a static variable of a function")
        elif variable.cleanup:
            self.refuse(f"`{variable}` has a cleanup function")
        self._measure_type(type)
        place = self.frame[variable] if is_declared else self.declare(variable)
        self.frame[variable] = place
        if initial:
            self.initialise(place, type, initial)

    def _measure_type(self, type: Type) -> None:
        if type.element:
            self._measure_type(type.element)
        if type.kind == "array" and not type.size and type.length:
            length = self.linear(self.let(self.number(type.length)))
            self.lengths[type] = length.times(self.size_of(type.target))

    def _if(self, stmt: syntax.If) -> None:
        condition = self.truth(self.value(stmt.condition))

        def arm(body: syntax.Stmt | None) -> Callable[[], object]:
            return lambda: body and self.statement(body)  # type: ignore[func-returns-value]

        if isinstance(condition, Const):
            arm(stmt.then if condition.value else stmt.otherwise)()
        else:
            self.branch(condition, arm(stmt.then), arm(stmt.otherwise))

    def _switch(self, stmt: syntax.Switch) -> None:
        value = self.let(self.number(stmt.value))
        labels = [part for part in stmt.body.body if isinstance(part, syntax.Label)]

        def choose() -> None:
            for label in (label for label in labels if label.name == "case"):
                case = self.number(label.value or self.refuse("a `case` has a range"))
                leave = Leave(self.labels[_name_of(label)], self.span)
                self.emit(
                    If(make.equal(value, make.cast(case, value.type)), (leave,), (), self.span)
                )
            default = (_name_of(label) for label in labels if label.name == "default")
            self.emit(Leave(self.labels[next(default, "break")], self.span))

        with self.block("break"):
            if labels:
                self._sequence(stmt.body.body, choose)

    # --- Loops ---

    def forget_assigned(self, *roots: syntax.Expr | syntax.Stmt | None) -> None:
        for variable in usage.assigned_in(*roots):
            if isinstance(place := self.frame.get(variable), Register):
                self.known.pop(place, None)

    def _repeat(self, loop: syntax.For) -> None:
        self.forget_assigned(loop)
        end = next_serial()

        def test() -> None:
            if loop.condition:
                fails = make.negate(self.truth(self.value(loop.condition)))
                self.emit(If(fails, (Leave(end, self.span),), (), self.span))

        self.uncounted_loops += 1
        with self.nested() as body:
            if not loop.tests_last:
                test()
            with self.leavable("continue", loop.body):
                self.statement(loop.body)
            if loop.step:
                self.effects(loop.step)
            if loop.tests_last:
                test()
        self.uncounted_loops -= 1
        is_once = loop.tests_last and isinstance(loop.condition, syntax.Literal)
        is_once = is_once and not getattr(loop.condition, "value", True)
        whole = tuple(body) if is_once else (Repeat(tuple(body), self.span),)
        self.emit(Block(end, whole, self.span))

    def _counted(self, loop: syntax.For) -> bool:
        found = None if loop in self.lessons.irregular else counting(loop)
        place = found and self.frame.get(found.variable)
        if not (found and isinstance(place, Register) and self.keeps_count(found)):
            return False
        with self.nested() as trial:
            steps = self.steps(found, self.read(place, found.variable.type))
        if steps is None:
            return False
        read = {node.array for node in nodes_in(trial) if isinstance(node, Load)}
        steps = self.steps(found, self.read(place, found.variable.type))
        assert steps is not None
        self.forget_assigned(loop)
        with self.nested(index := Var(found.variable.name, INDEX)) as body:
            self.count(place, found.variable.type, steps, index)
            with self.leavable("continue", loop.body):
                self.statement(loop.body)
        if self.may_change(read, body):
            self.lessons.irregular.add(loop)
        self.emit(Loop(index, steps.start, steps.stop, tuple(body), self.span))
        self.count(place, found.variable.type, steps, make.op("max", steps.start, steps.stop))
        return True

    def keeps_count(self, loop: Counting, is_trusted: bool = False) -> bool:
        type, changed = loop.variable.type, usage.assigned_in(loop.body)
        parts = [*usage.nodes_of(loop.bound), *usage.nodes_of(loop.step)]
        named = {part.variable for part in parts if isinstance(part, syntax.Name)}
        is_upward = loop.relation in ("<", "<=")
        # A loop that is left early may have a bound such as SIZE_MAX, which is no index.
        jumps = (isinstance(n, syntax.Goto | syntax.Return) for n in usage.nodes_of(loop.body))
        if loop.bound.type.size == 8 and not loop.bound.type.is_signed and any(jumps):
            return False
        return (
            type.kind == loop.bound.type.kind == "integer"
            and (is_trusted or (type.size >= 4 and (type.is_signed or is_upward)))
            and loop.relation != "!="
            and loop.variable not in changed | named
            and changed.isdisjoint(named)
            and not any(map(usage.changed_by, parts))
            and (is_trusted or not any(isinstance(part, syntax.Call) for part in parts))
        )

    def may_change(self, read: set[ArrayVar], body: Sequence[Stmt]) -> bool:
        written = {array.type.element for array in written_arrays(body)} if read else set()
        return any(
            type.bits == 8 or type is array.type.element for array in read for type in written
        )

    def steps(self, loop: Counting, first: Value, is_trusted: bool = False) -> Steps | None:
        """None unless the step is a constant that goes the right way, or OpenMP promises that."""
        step = self.linear(self.let(self.number(loop.step))).times(loop.sign)
        if loop.step.type.size == 4 and not step.terms:
            step = Linear((), INT.wrap(step.constant))
        bound = self.value(loop.bound)
        if isinstance(first, Pointer):
            distance = self.operate("-", bound, first, loop.variable.type)
            assert not isinstance(distance, Pointer)
            start, end = Linear(), self.linear(self.let(distance))
        else:
            assert not isinstance(bound, Pointer)
            start, end = self.linear(first), self.linear(self.let(bound))
            is_mixed = loop.variable.type.is_signed and not loop.bound.type.is_signed
            if is_mixed and not is_trusted and (start.terms or start.constant < 0):
                return None
        way = (1 if step.constant > 0 else -1) if loop.relation == "!=" else 0
        way = way or (1 if "<" in loop.relation else -1)
        if not is_trusted and (step.terms or step.constant * way <= 0):
            return None
        end = end.plus(way * (loop.relation in ("<=", ">=")))
        if step == Linear((), 1) and not isinstance(first, Pointer):
            return Steps(start.expr, end.expr, make.cast(ZERO, first.type), step)
        length = make.op("max", end.plus(start, -1).times(way).expr, ZERO)
        stride = make.op("max", step.times(way).expr, ONE)
        return Steps(ZERO, self.let(make.pieces(length, stride), "count"), first, step)

    def count(self, place: Place, type: Type, steps: Steps, index: Expr) -> None:
        """Gives the counter its value."""
        ends = make.integer_of(steps.start), make.integer_of(steps.stop)
        if isinstance(index, Var) and ends[0] is not None and ends[1] is not None:
            self.ranges[index] = ends[0], max(ends[1] - 1, ends[0])
        offset = Linear.of(index).times(steps.step)
        if isinstance(steps.first, Pointer):
            self.write(place, type, steps.first.plus(offset.times(self.size_of(type.target))))
            return
        exact = self.linear(steps.first).plus(offset)
        value = self.write(place, type, make.cast(exact.expr, steps.first.type))
        if isinstance(value, Var):
            self.linears[value] = exact

    # --- Functions ---

    def expand(self, function: Function, arguments: Sequence[syntax.Expr]) -> Value:
        definition = function.definition
        assert definition is not None
        if function in self.functions or len(self.functions) >= _MOST_CALLS:
            self.refuse(f"`{function}` is recursive")
        if len(arguments) != len(definition.parameters):
            self.refuse(f"`{function}` takes another number of arguments")
        values = list(map(self.argument, definition.parameters, arguments))
        outer = self.frame, self.labels, self.result, self.span
        self.frame, self.labels = {}, {}
        self.functions.append(function)
        self.enter(definition, values, arguments)
        result = self._run(definition.body, function.result, (function, *arguments))
        self.functions.pop()
        self.frame, self.labels, self.result, self.span = outer
        return result

    def argument(self, parameter: Variable, expr: syntax.Expr) -> Value | Place:
        return self.value(expr)

    def enter(
        self, definition: syntax.Definition, values: Sequence[Value | Place], key: Sequence[object]
    ) -> None:
        """Gives the parameters their values, and references their places."""
        self.addressed |= usage.addressed_in(definition.body)
        changing = usage.assigned_in(definition.body) | self.addressed
        for parameter, value in zip(definition.parameters, values, strict=True):
            type = parameter.type
            if isinstance(value, Fixed | Register) or type.kind == "reference":
                assert isinstance(value, Place)
                self.frame[parameter] = value
                continue
            value = self.converted(value, type)
            self._measure_type(type)
            if type.record or parameter in changing:
                self.frame[parameter] = self.declare(parameter, (parameter, *key))
                self.write(self.frame[parameter], type, value)
            else:
                value = value if isinstance(value, Pointer) else self.let(value, parameter.name)
                self.frame[parameter] = Fixed(value, parameter)

    def _run(self, body: syntax.Compound, type: Type, key: object) -> Value:
        returns = [node for node in usage.nodes_of(body) if isinstance(node, syntax.Return)]
        if not returns:
            self.statement(body)
            return NOTHING
        if returns == [body.body[-1]] and not any(isinstance(s, syntax.Label) for s in body.body):
            self._sequence(body.body[:-1])
            self.span, value = self.span_of(returns[0]), returns[0].value
            return self.converted(self.value(value), type) if value else NOTHING
        self.result = result = self.temporary(key, type)
        with self.block("return"):
            self.statement(body)
        return self.read(result, type) if result else NOTHING


def _name_of(label: syntax.Label) -> str:
    return f"{label.name} {id(label)}" if label.name in ("case", "default") else label.name


def has_jump(stmt: syntax.Stmt | None, jump: str) -> bool:
    """A `break` or a `continue` that leaves it."""
    match stmt:
        case syntax.Goto():
            return stmt.label == jump
        case syntax.Compound():
            return any(has_jump(part, jump) for part in stmt.body)
        case syntax.If():
            return has_jump(stmt.then, jump) or has_jump(stmt.otherwise, jump)
        case syntax.Switch():
            return jump == "continue" and has_jump(stmt.body, jump)
        case syntax.Evaluate():
            inner = (n for n in usage.nodes_of(stmt) if isinstance(n, syntax.Statements))
            return any(has_jump(node.body, jump) for node in inner)
    return False
