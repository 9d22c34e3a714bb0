"""Check that IR is well formed: scopes, types, labels and the rules of `Launch`.

What depends on values, such as bounds and lifetimes, is for the interpreter to check.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from offloom.ir import nodes as ir
from offloom.ir.evaluation import to_float32
from offloom.ir.operations import (
    ARITY,
    COMPARISONS,
    KERNEL_VALUES,
    MATH_FUNCTIONS,
    OVERFLOW_TESTS,
    REDUCTION_OPERATORS,
)
from offloom.ir.printer import show, show_type
from offloom.ir.types import BOOL, F32, INDEX, OFFSET, ArrayType, ScalarType

_FLOAT_ONLY = frozenset({"accumulate", "div", "fma", "signbit", *MATH_FUNCTIONS})
_INTEGER_ONLY = frozenset({"shl", "shr", "quotient", "remainder", *OVERFLOW_TESTS})
_BITWISE = frozenset({"and", "or", "xor", "not"})
_ANY_TYPE = frozenset({"min", "max", "select", *COMPARISONS})
_GIVE_BOOL = frozenset({"signbit", *COMPARISONS, *OVERFLOW_TESTS})


class InvalidIR(Exception):
    """A fault in the compiler, not in the user's program."""

    def __init__(self, problem: str, statement: ir.Stmt | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.statement = statement

    def __str__(self) -> str:
        if self.statement is None:
            return self.problem
        heading = show(self.statement).partition("\n")[0]
        return f"{self.problem}\n  in `{heading}`\n  from {self.statement.span}"


def verify(function: ir.Function) -> None:
    _Verifier().function(function)


class _Enclosure(NamedTuple):
    labels: frozenset[int] = frozenset()
    launch_depth: int = 0
    """How many launches enclose the statement."""


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise InvalidIR(problem)


class _Verifier:
    def __init__(self) -> None:
        self._introduced: set[ir.Variable] = set()
        self._visible: dict[ir.Variable, int] = {}
        """The launch depth of each variable in scope, in order of introduction."""
        self._seen: set[int] = set()
        """Operations already checked in this statement, whose expressions may share them."""

    def function(self, function: ir.Function) -> None:
        for parameter in function.parameters:
            self._introduce(parameter, 0)
        self._typed(function.guards, BOOL, "a guard")
        for group in function.overlaps:
            _require(len(group) in (1, 2), "an overlap names one array or two")
            for array in group:
                self._array(array)
        self._body(function.body, _Enclosure())

    # --- Statements ---

    def _body(self, body: ir.Body, enclosure: _Enclosure, index: ir.Var | None = None) -> None:
        _require(isinstance(body, tuple), "a body must be a tuple")
        outer = len(self._visible)
        if index is not None:
            is_index = index.type in (INDEX, OFFSET) and not index.mutable
            _require(is_index, "counters are immutable indices")
            self._introduce(index, enclosure.launch_depth)
        for statement in body:
            _require(isinstance(statement, ir.Stmt), f"{type(statement).__name__} is no statement")
            self._seen.clear()
            try:
                self._statement(statement, enclosure)
            except InvalidIR as error:
                error.statement = error.statement or statement
                raise
        while len(self._visible) > outer:
            self._visible.popitem()

    def _statement(self, statement: ir.Stmt, enclosure: _Enclosure) -> None:
        labels, depth = enclosure
        match statement:
            case ir.Let(variable, None):
                _require(variable.mutable, f"{variable.name} is immutable and needs a value")
                self._introduce(variable, depth)
            case ir.Let(variable, value) if value is not None:
                self._source(variable, value)
                self._introduce(variable, depth)
            case ir.Assign(variable, value):
                self._own(variable, depth, "assigns")
                _require(variable.mutable, f"{variable.name} is not mutable")
                self._source(variable, value)
            case ir.Store(array, indices, value) | ir.Atomic(_, array, indices, value):
                self._indices(indices, self._array(array).ndim, "indices")
                self._typed([value], array.type.element, "the stored value")
                if isinstance(statement, ir.Atomic) and statement.variable:
                    self._introduce(statement.variable, depth)
            case ir.If(condition, then, otherwise):
                self._typed([condition], BOOL, "the condition")
                self._body(then, enclosure)
                self._body(otherwise, enclosure)
            case ir.Loop(index, start, stop, body):
                self._typed([start, stop], OFFSET if index.type is OFFSET else INDEX, "a bound")
                for target, operator in statement.reductions + statement.scans:
                    self._use(target)
                    _require(operator in REDUCTION_OPERATORS, f"{operator} cannot reduce")
                self._body(body, enclosure, index)
            case ir.Repeat(body):
                self._body(body, enclosure)
            case ir.Block(label, body):
                _require(label not in labels, "an enclosing block has the same label")
                self._body(body, _Enclosure(labels | {label}, depth))
            case ir.Leave(label) | ir.Reenter(label):
                within = " within the launch" if depth else ""
                _require(label in labels, f"no enclosing block{within} has this label")
            case ir.Check(condition, _, values):
                self._typed([condition], BOOL, "the condition")
                self._operands(values)
            case ir.Return(_, values):
                _require(statement.error or not depth, "a launch can return only errors")
                self._operands(values)
            case ir.Call(_, values, results, writes):
                _require(statement.effect != "output" or not depth, "output from a launch")
                self._operands(values)
                _require(set(writes) <= set(values), "a call writes an array that it is not given")
                for result in results:
                    self._introduce(result, depth)
            case ir.Launch(index, count, body):
                self._typed([count], INDEX, "the count")
                self._body(body, _Enclosure(frozenset(), depth + 1), index)
            case ir.Release(array):
                self._array(array)
                self._own(array, depth, "releases")
            case ir.Prefetch(place):
                self._operands([place])
            case ir.Poll(work):
                self._typed([work], INDEX, "the work")
            case ir.Use(array, section):
                _require(not depth, "a thread moves data")
                for ends in zip(*section, strict=True):
                    self._indices(ends, self._array(array).ndim, "ends")
            case ir.Enqueue(kernel, arguments, groups, lanes, rows, sizes):
                _require(not depth, "a thread starts a kernel")
                self._typed([groups, lanes, rows, *sizes], INDEX, "a size")
                self._operands(arguments)
                given, wanted = ([v.type for v in vs] for vs in (arguments, kernel.parameters))
                _require(given == wanted, "the arguments do not fit the kernel")
                verify(ir.Function("kernel", kernel.parameters, kernel.body))
            case ir.Shuffle(variable, value, source):
                self._typed([value], variable.type, "the value")
                self._typed([source], INDEX, "the source")
                self._introduce(variable, depth)
            case ir.Swap(variable, array, indices, expected, value):
                self._indices(indices, self._array(array).ndim, "indices")
                self._typed([expected, value], array.type.element, "the value")
                self._introduce(variable, depth)
            case ir.Fail(_, values):
                self._operands(values)

    # --- Variables ---

    def _introduce(self, variable: ir.Variable, depth: int) -> None:
        expected = ArrayType if isinstance(variable, ir.ArrayVar) else ScalarType
        _require(isinstance(variable.type, expected), f"{variable.name} has the wrong kind of type")
        _require(variable not in self._introduced, f"{variable.name} is introduced twice")
        self._introduced.add(variable)
        self._visible[variable] = depth

    def _use(self, variable: ir.Variable) -> None:
        if variable not in self._visible:
            raise InvalidIR(f"{variable.name} is not in scope")

    def _own(self, variable: ir.Variable, depth: int, verb: str) -> None:
        self._use(variable)
        _require(self._visible[variable] == depth, f"a launch {verb} the outer {variable.name}")

    def _array(self, array: ir.ArrayVar) -> ArrayType:
        _require(isinstance(array, ir.ArrayVar), f"{type(array).__name__} is no array variable")
        self._use(array)
        return array.type

    # --- Arrays ---

    def _source(self, variable: ir.Variable, value: ir.Source) -> None:
        if isinstance(variable, ir.Var):
            self._typed([value], variable.type, f"the value of {variable.name}")
            return
        wanted = variable.type
        match value:
            case ir.ArrayVar():
                given = self._array(value)
                _require(
                    given.element is wanted.element
                    and given.ndim == wanted.ndim
                    and given.dense >= wanted.dense
                    and all(
                        want in (None, stride)
                        for want, stride in zip(wanted.strides, given.strides, strict=True)
                    ),
                    f"{show_type(given)} does not fit {show_type(wanted)}",
                )
            case ir.Alloc(shape):
                self._indices(shape, wanted.ndim, "extents")
                extents = [_constant(extent) for extent in shape]
                _require(wanted.space == "global" or None not in extents, "a private shape varies")
                _require_strides(wanted, (_product(extents[n + 1 :]) for n in range(wanted.ndim)))
            case ir.View(base, origin, shape, strides):
                self._indices(origin, self._array(base).ndim, "indices in the origin")
                self._indices(shape, wanted.ndim, "extents")
                self._indices(strides, wanted.ndim, "strides")
                _require(base.type.element is wanted.element, "a view changes the element type")
                _require_strides(wanted, map(_constant, strides))
            case _:
                raise InvalidIR(f"the array {variable.name} is given a scalar")

    def _indices(self, indices: tuple[ir.Expr, ...], count: int, noun: str) -> None:
        _require(isinstance(indices, tuple), f"the {noun} must be a tuple")
        _require(len(indices) == count, f"{len(indices)} {noun} for {count} axes")
        self._typed(indices, INDEX, f"one of the {noun}")

    # --- Expressions ---

    def _operands(self, values: Iterable[ir.Operand]) -> None:
        for value in values:
            if isinstance(value, ir.ArrayVar):
                self._use(value)
            else:
                self._type_of(value)

    def _typed(self, values: Iterable[ir.Source], wanted: ScalarType, role: str) -> None:
        for value in values:
            if (found := self._type_of(value)) is not wanted:
                raise InvalidIR(f"{role}, {show(value)}, is {found.label}, not {wanted.label}")

    def _type_of(self, expr: ir.Source) -> ScalarType:
        match expr:
            case ir.Var():
                self._use(expr)
            case ir.Const():
                if not _is_representable(expr):
                    raise InvalidIR(f"{expr.value!r} is not a value of {expr.type.label}")
            case ir.Op():
                if id(expr) not in self._seen:
                    self._seen.add(id(expr))
                    _require(isinstance(expr.args, tuple), "operands must be a tuple")
                    operands = [self._type_of(operand) for operand in expr.args]
                    if not _accepts(expr.name, operands, expr.type):
                        raise InvalidIR(f"there is no {expr.name} from {operands} to {expr.type!r}")
            case ir.Load(array, indices):
                self._indices(indices, self._array(array).ndim, "indices")
            case ir.Extent(array, axis) | ir.Stride(array, axis):
                _require(0 <= axis < self._array(array).ndim, f"{array.name} has no axis {axis}")
            case _:
                raise InvalidIR(f"{type(expr).__name__} is no scalar expression")
        return expr.type


def _accepts(name: str, operands: list[ScalarType], result: ScalarType) -> bool:
    if ARITY.get(name) != len(operands):
        return False
    if name in ("cast", "threads", *KERNEL_VALUES):
        return name == "cast" or result is (BOOL if name == "stopped" else INDEX)
    if name == "select":
        return operands == [BOOL, result, result]
    common = operands[0]
    if set(operands) != {common} or result is not (BOOL if name in _GIVE_BOOL else common):
        return False
    if name in _FLOAT_ONLY:
        return common.is_float
    if name in _INTEGER_ONLY:
        return common.is_integer
    if name in _BITWISE:
        return not common.is_float
    return name in _ANY_TYPE or common is not BOOL


def _is_representable(constant: ir.Const) -> bool:
    value, type_ = constant.value, constant.type
    if type_.is_float:
        exact = type_ is not F32 or value != value or to_float32(value) == value
        return type(value) is float and exact
    if type_ is BOOL:
        return type(value) is bool
    return type(value) is int and type_.lowest <= value <= type_.highest


def _constant(expr: ir.Expr) -> int | None:
    match expr:
        case ir.Const(value):
            return int(value)
        case ir.Stride(array, axis):
            return array.type.strides[axis]
    return None


def _product(factors: list[int | None]) -> int | None:
    return None if None in factors else math.prod(factor or 0 for factor in factors)


def _require_strides(wanted: ArrayType, strides: Iterable[int | None]) -> None:
    for axis, (promised, stride) in enumerate(zip(wanted.strides, strides, strict=True)):
        if promised is not None and stride is not None and promised != stride:
            raise InvalidIR(f"stride {axis} is {stride}, but the type says {promised}")
