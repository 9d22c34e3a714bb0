"""Run IR from any stage of the compiler, strictly, to show which pass has broken a program.

What compiled code would leave undefined is a `Fault` here. Iterations that are claimed to be
independent run backwards, so that a wrong claim changes the result.

Ownership follows `Release`: an array variable keeps its memory alive if it is mutable or is
released somewhere; any other borrows. Memory that no such variable ever held is never freed.

Each node is turned into a closure once, when its body is first reached.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from offloom.ir import nodes as ir
from offloom.ir.atomics import alone
from offloom.ir.evaluation import RING_OPERATORS, operator_for
from offloom.ir.memory import Fault, Reference, allocate, borrow
from offloom.ir.printer import show
from offloom.ir.traverse import defined_in, walk
from offloom.ir.types import BOOL, INDEX

__all__ = ["Fault", "Host", "run"]

Host: TypeAlias = Callable[[int, list[Any]], Sequence[Any]]
"""Performs a `Call`: takes its outcome and values, and gives its results."""

_Value: TypeAlias = Callable[[], Any]
_Action: TypeAlias = Callable[[], int | None]
"""Runs a statement, and gives the label of the block that is being left, if any."""

_MOST_ELEMENTS = 2**28
_LOWEST, _HIGHEST = INDEX.lowest, INDEX.highest
_FAR_OUT = 2**512


def run(
    function: ir.Function,
    arguments: Sequence[Any],
    call: Host,
    threads: int = 2,
    *,
    flattened: bool = True,
) -> tuple[int, list[Any]]:
    """Gives the outcome and its values. Arrays are NumPy's, and scalars are Python's numbers.

    Unless `flattened`, no index may run on into the following rows of a dense array.
    """
    machine = _Machine(function, call, threads, flattened)
    for parameter, argument in zip(function.parameters, arguments, strict=True):
        machine.receive(parameter, argument)
    if not all(machine.value(guard)() for guard in function.guards):
        return ir.DECLINED, []
    # Only now, because a guard may be what vouches for a stride.
    machine.require_types(function.parameters)
    try:
        machine.body(function.body)()
    except _Ended as ended:
        return ended.outcome, ended.values
    raise Fault("the function ends without an outcome")


class _Ended(Exception):
    def __init__(self, outcome: int, values: list[Any]) -> None:
        self.outcome = outcome
        self.values = values


def _released(body: ir.Body) -> Iterator[ir.ArrayVar]:
    for statement in body:
        match statement:
            case ir.Release(array):
                yield array
            case ir.If(_, then, otherwise):
                yield from _released(then + otherwise)
            case ir.Loop() | ir.Repeat() | ir.Block() | ir.Launch():
                yield from _released(statement.body)


def _fitting(index: int) -> int:
    if not _LOWEST <= index <= _HIGHEST:
        raise Fault("index arithmetic has overflowed")
    return index


class _Machine:
    def __init__(self, function: ir.Function, call: Host, threads: int, flattened: bool) -> None:
        self._call = call
        self._threads = threads
        self._flattened = flattened
        self._released = set(_released(function.body))
        self._blocks: dict[int, ir.Block] = {}
        self._depth = 0
        self._given: dict[tuple[int, int], Reference] = {}
        self._values: dict[ir.Variable, Any] = {}

    # --- Variables, and values that cross to and from the host ---

    def receive(self, variable: ir.Variable, value: Any) -> None:
        if isinstance(variable, ir.ArrayVar):
            self._values[variable] = reference = borrow(value, variable.type)
            reference.memory.owners += 1
            return
        type_ = variable.type
        number = float(value) if type_.is_float else bool(value) if type_ is BOOL else int(value)
        if type_.is_integer and not type_.lowest <= number <= type_.highest:
            raise Fault(f"{variable.name} is {type_.label} and cannot receive {value}")
        self._values[variable] = number

    def require_types(self, variables: Sequence[ir.Variable]) -> None:
        for variable in variables:
            if isinstance(variable, ir.ArrayVar):
                self._reference(variable).require_type(variable.type)

    def _sent(self, operands: Sequence[ir.Operand]) -> Callable[[], list[Any]]:
        def sent(operand: ir.Operand) -> Any:
            if isinstance(operand, ir.ArrayVar):
                return self._reference(operand).to_numpy()
            return self.value(operand)()

        return lambda: [sent(operand) for operand in operands]

    def _reference(self, array: ir.ArrayVar) -> Reference:
        reference: Reference | None = self._values[array]
        if reference is None:
            raise Fault(f"{array.name} has been released")
        return reference

    def _point(self, array: ir.ArrayVar, reference: Reference, owns: bool = False) -> None:
        reference.require_type(array.type)
        if owns or array.mutable or array in self._released:
            reference.memory.owners += 1
        self._values[array] = reference

    # --- Statements ---

    def body(self, body: ir.Body) -> _Action:
        actions: list[tuple[ir.Stmt, _Action]] = []

        def run_body() -> int | None:
            if not actions:
                actions.extend((statement, self._statement(statement)) for statement in body)
            for statement, action in actions:
                try:
                    if (label := action()) is not None:
                        return label
                except Fault as fault:
                    fault.statement = fault.statement or statement
                    raise
            return None

        return run_body

    def _statement(self, statement: ir.Stmt) -> _Action:
        match statement:
            case ir.Let(ir.Var() as scalar, source) | ir.Assign(ir.Var() as scalar, source):
                return self._set_scalar(scalar, source)
            case ir.Let(ir.ArrayVar() as array, source):
                make = self._array(array, source)
                lender = source.base if isinstance(source, ir.View) else source
                owns = not isinstance(lender, ir.ArrayVar) or lender.mutable
                return lambda: self._point(array, make(), owns)
            case ir.Assign(ir.ArrayVar() as array, source):
                return self._repoint(array, self._array(array, source))
            case ir.Store():
                return self._store(statement)
            case ir.If(condition, then, otherwise):
                holds, yes, no = self.value(condition), self.body(then), self.body(otherwise)
                return lambda: yes() if holds() else no()
            case ir.Loop():
                return self._loop(statement)
            case ir.Repeat():
                return self._repeat(statement)
            case ir.Block(label, body):
                inner = self.body(body)
                self._blocks[label] = statement
                return lambda: None if (left := inner()) == label else left
            case ir.Reenter(label):
                return self._reenter(self._blocks[label])
            case ir.Leave(label):
                return lambda: label
            case ir.Check(condition, outcome, values):
                holds, fail = self.value(condition), self._end(outcome, values)
                return lambda: None if holds() else fail()
            case ir.Return(outcome, values):
                return self._end(outcome, values)
            case ir.Call(kernel=ir.Function() as kernel):
                return self._kernel(statement, kernel)
            case ir.Call(native="give" | "keep" | "take"):
                return self._hand_over(statement)
            case ir.Atomic() | ir.Swap():
                return self.body(alone(statement))
            case ir.Call():
                return self._host_call(statement)
            case ir.Launch():
                return self._launch(statement)
            case ir.Release(array):
                return lambda: self._release(array)
            case ir.Poll() | ir.Prefetch() | ir.Barrier():
                return lambda: None
        raise Fault(f"{statement!r} is no statement")

    def _set_scalar(self, scalar: ir.Var, source: ir.Source | None) -> _Action:
        if source is None:
            zero = 0.0 if scalar.type.is_float else False if scalar.type is BOOL else 0
            source = ir.Const(zero, scalar.type)
        assert isinstance(source, ir.Expr)
        values, compute = self._values, self._unwrapped(source)

        def set_scalar() -> None:
            values[scalar] = compute()

        return set_scalar

    def _repoint(self, array: ir.ArrayVar, make: Callable[[], Reference]) -> _Action:
        def repoint() -> None:
            old = self._values[array]
            self._point(array, make())
            if old is not None:
                old.memory.release()

        return repoint

    def _release(self, array: ir.ArrayVar) -> None:
        if not array.mutable or self._values[array] is not None:
            self._reference(array).memory.release()
        self._values[array] = None

    def _store(self, store: ir.Store) -> _Action:
        array, compute = store.array, self.value(store.value)
        indices = [self._unwrapped(index) for index in store.indices]
        may_run_on = self._flattened and array.type.dense

        def write() -> None:
            reference = self._reference(array)
            address = reference.address([index() for index in indices], may_run_on)
            if reference.memory.elements.readonly:
                raise Fault(f"{array.name} is read-only")
            reference.memory.elements[address] = compute()

        return write

    def _loop(self, loop: ir.Loop) -> _Action:
        values, index, once = self._values, loop.index, self.body(loop.body)
        bounds = self._indices([loop.start, loop.stop])
        appends = any(isinstance(stmt, ir.Block) and stmt.appends for stmt in walk(loop.body))
        backwards = loop.parallel and not loop.reductions and (loop.unordered or not appends)

        def count() -> int | None:
            indices = range(*bounds())
            for value in reversed(indices) if backwards else indices:
                values[index] = value
                if (label := once()) is not None:
                    return label
            return None

        return count

    def _launch(self, launch: ir.Launch) -> _Action:
        count, part = self._indices([launch.count]), self.body(launch.body)

        def run_parts() -> None:
            parts = range(*count())
            threads, self._threads = self._threads, 1
            for index in reversed(parts):
                self._values[launch.index] = index
                part()
            self._threads = threads

        return run_parts

    def _repeat(self, repeat: ir.Repeat) -> _Action:
        once = self.body(repeat.body)

        def until_left() -> int:
            while True:
                if (label := once()) is not None:
                    return label

        return until_left

    def _end(self, outcome: int, operands: Sequence[ir.Operand]) -> _Action:
        values = self._sent(operands)

        def end() -> None:
            raise _Ended(outcome, values())

        return end

    def _reenter(self, block: ir.Block) -> _Action:
        assert block.recursion is not None
        again, own, limit = (
            self.body(block.body),
            defined_in(block.body),
            self.value(block.recursion.limit),
        )
        fail = self._end(block.recursion.outcome, ())

        def call() -> None:
            saved = {variable: self._values[variable] for variable in own & self._values.keys()}
            self._depth += 1
            (again if self._depth < limit() else fail)()
            self._depth -= 1
            self._values.update(saved)

        return call

    def _kernel(self, call: ir.Call, kernel: ir.Function) -> _Action:
        *body, end = kernel.body
        assert isinstance(end, ir.Return)
        given = zip(kernel.parameters, call.values, strict=True)
        results = zip(call.results, end.values, strict=True)
        before, after = ([ir.Let(*pair, call.span) for pair in own] for own in (given, results))
        return self.body((*before, *body, *after))

    def _hand_over(self, call: ir.Call) -> _Action:
        table, array = call.values[0], (*call.values, *call.results)[-1]
        assert isinstance(table, ir.ArrayVar) and isinstance(array, ir.ArrayVar)

        def perform() -> None:
            note = self._reference(table)
            place = id(note.memory), note.offset
            if call.native != "take":
                self._given[place] = self._reference(array)
                self._given[place].memory.owners += 1
            else:
                self._values[array] = self._given.pop(place)

        return perform

    def _host_call(self, call: ir.Call) -> _Action:
        values = self._sent(call.values)

        def perform() -> None:
            results = self._call(call.outcome, values())
            for variable, result in zip(call.results, results, strict=True):
                self.receive(variable, result)

        return perform

    # --- Arrays ---

    def _array(self, array: ir.ArrayVar, source: ir.Source | None) -> Callable[[], Reference]:
        match source:
            case None:
                return lambda: allocate(array.type.element, (0,) * array.type.ndim, False)
            case ir.ArrayVar():
                return lambda: self._reference(source)
            case ir.Alloc():
                return self._allocation(array, source)
            case ir.View():
                return self._view(source)
        raise Fault(f"{show(source)} is no array")

    def _allocation(self, array: ir.ArrayVar, alloc: ir.Alloc) -> Callable[[], Reference]:
        extents = self._indices(alloc.shape)

        def allocation() -> Reference:
            shape = extents()
            if min(shape, default=0) >= 0 and math.prod(shape) > _MOST_ELEMENTS:
                raise _Ended(alloc.failure, [])
            return allocate(array.type.element, shape, alloc.zeroed)

        return allocation

    def _view(self, view: ir.View) -> Callable[[], Reference]:
        shape = self._indices(view.shape)
        # These may overflow unseen, for example along an axis with one element.
        origin = [self._unwrapped(index) for index in view.origin]
        strides = [self._unwrapped(stride) for stride in view.strides]

        def make_view() -> Reference:
            base = self._reference(view.base)
            steps = zip(origin, base.strides, strict=True)
            offset = base.offset + sum(index() * stride for index, stride in steps)
            return Reference(base.memory, offset, shape(), tuple(step() for step in strides))

        return make_view

    # --- Expressions ---

    def _indices(self, exprs: Sequence[ir.Expr]) -> Callable[[], tuple[int, ...]]:
        indices = [self._unwrapped(expr) for expr in exprs]
        return lambda: tuple(_fitting(index()) for index in indices)

    def value(self, expr: ir.Expr) -> _Value:
        """The value that a machine would hold."""
        compute = self._unwrapped(expr)
        if expr.type is not INDEX or isinstance(expr, ir.Const | ir.Extent | ir.Load):
            return compute
        return lambda: n if _LOWEST <= (n := compute()) <= _HIGHEST else INDEX.wrap(n)

    def _unwrapped(self, expr: ir.Expr) -> _Value:
        """Sums and products of indices keep their true value, so that a use can refuse it."""
        match expr:
            case ir.Const(constant):
                return lambda: constant
            case ir.Var():
                values = self._values
                return lambda: values[expr]
            case ir.Extent(array, axis):
                return lambda: self._reference(array).shape[axis]
            case ir.Stride(array, axis):
                if (known := array.type.strides[axis]) is not None:
                    return lambda: known
                return lambda: self._reference(array).strides[axis]
            case ir.Load():
                return self._load(expr)
            case ir.Op("threads"):
                return lambda: self._threads
            case ir.Op("select", (condition, then, otherwise)):
                holds = self.value(condition)
                yes, no = self._unwrapped(then), self._unwrapped(otherwise)
                return lambda: yes() if holds() else no()
            case ir.Op(name, args, type_) if type_ is INDEX and name in RING_OPERATORS:
                exact = _applied(RING_OPERATORS[name], [self._unwrapped(arg) for arg in args])
                if name != "mul":
                    return exact
                # Repeated squaring must not fill the memory.
                return lambda: n if abs(n := exact()) < _FAR_OUT else _FAR_OUT + INDEX.wrap(n)
            case ir.Op(name, args, type_):
                operator = operator_for(name, args[-1].type, type_)
                return _applied(operator, [self.value(arg) for arg in args])

    def _load(self, load: ir.Load) -> _Value:
        array, indices = load.array, [self._unwrapped(index) for index in load.indices]
        may_run_on = self._flattened and array.type.dense

        def read() -> Any:
            reference = self._reference(array)
            address = reference.address([index() for index in indices], may_run_on)
            return reference.memory.elements[address]

        return read


def _applied(operator: Callable[..., Any], operands: list[_Value]) -> _Value:
    match operands:
        case [only]:
            return lambda: operator(only())
        case [left, right]:
            return lambda: operator(left(), right())
    return lambda: operator(*[operand() for operand in operands])
