"""Calls of OKL kernels, which are expanded in place. Importing this loads libclang."""

from __future__ import annotations

from collections.abc import Sequence

from offloom.frontend.c.regions import interface
from offloom.frontend.c.regions.values import Window
from offloom.frontend.okl.kernels import Argument, translate
from offloom.frontend.python import arrays, numbers
from offloom.frontend.python.context import Context
from offloom.frontend.python.values import (
    NONE,
    Array,
    Items,
    Lazy,
    Scalar,
    Value,
    describe,
    element_type,
    is_complex,
)
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Check, Expr
from offloom.ir.traverse import map_statements, walk, written_arrays
from offloom.ir.types import BOOL, INDEX
from offloom.support import objects
from offloom.support.boundary import Apply, Constant, Number, NumberKind, Outcome, Template
from offloom.support.okl import OklKernel, Parameter
from offloom.support.span import Span


def call_okl(ctx: Context, kernel: OklKernel, values: Sequence[Value]) -> Value:
    pairs = list(zip(kernel.signature.parameters, values, strict=True))
    arguments = [_argument(ctx, kernel, *pair) for pair in pairs]
    bases = {
        getattr(argument, "array", None): value.base
        for argument, value in zip(arguments, values, strict=True)
        if isinstance(value, Array)
    }

    def may_share(first: ArrayVar, second: ArrayVar) -> bool:
        are_given = first in bases and second in bases
        return ctx.may_share(bases[first], bases[second]) if are_given else first is second

    body = translate(kernel, arguments, _Host(ctx), may_share)
    written = written_arrays(body)
    for argument, (parameter, value) in zip(arguments, pairs, strict=True):
        if getattr(argument, "array", None) in written and not getattr(value, "writeable", True):
            ctx.fail(ValueError, f"{_named(kernel, parameter)} is written, but it is read-only")
    if not kernel.checks:
        body = map_statements(body, lambda stmt: () if isinstance(stmt, Check) else (stmt,))
    ctx.emit(*body)
    for stmt in walk(body):
        ctx.known.notice(stmt)
    return NONE


def _named(kernel: OklKernel, parameter: Parameter) -> str:
    return f"{kernel.signature.name}(): `{parameter.name}`"


def _argument(ctx: Context, kernel: OklKernel, parameter: Parameter, value: Value) -> Argument:
    name, dtype = _named(kernel, parameter), parameter.dtype

    def mismatch(wanted: str) -> Argument:
        given = f"an array of {value.dtype}" if isinstance(value, Array | Lazy) else describe(value)
        ctx.fail(
            TypeError, f"{name} is a `{parameter.spelling}`, so it takes {wanted}, not {given}"
        )

    def number(item: Value) -> Expr:
        assert dtype is not None
        is_number = isinstance(item, Scalar) or (isinstance(item, Array | Lazy) and not item.shape)
        scalar, type = numbers.as_scalar(ctx, item) if is_number else None, element_type(dtype)
        if not scalar or is_complex(scalar.dtype) or scalar.expr.type.is_float > type.is_float:
            mismatch("a real number" if type.is_float else "an integer")
        assert scalar is not None
        if not type.is_integer or scalar.expr.type is BOOL:
            return ctx.freeze(make.cast(scalar.expr, type))
        if not ctx.oracle.expects(fits := numbers.fits(ctx, scalar.expr, type)):
            ctx.check(fits, OverflowError, f"{name} does not fit in a `{parameter.spelling}`")
        ctx.oracle.expects(make.at_most(make.const(0, scalar.expr.type), scalar.expr))
        return ctx.freeze(make.cast(scalar.expr, INDEX) if type.is_signed else scalar.expr)

    if parameter.numbers:
        count = make.const(parameter.numbers)
        if isinstance(value, Items) and len(value.items) == parameter.numbers:
            return [number(item) for item in value.items]
        if not (isinstance(value, Array | Lazy) and len(value.shape) == 1):
            return mismatch(f"a tuple or an array of {parameter.numbers} numbers")
        ctx.check(
            make.equal(value.shape[0], count), TypeError, f"{name} takes {count.value} numbers"
        )
        return [number(arrays.element(value, [make.const(n)])) for n in range(parameter.numbers)]
    if not parameter.is_pointer:
        return [number(value)]
    if value == NONE:
        return None
    if not isinstance(value, Array | Lazy) or value.dtype != (dtype or value.dtype):
        return mismatch(f"an array of {dtype}" if dtype else "an array")
    array = arrays.stored(ctx, value)
    if parameter.is_padded and len(array.shape) > 1:
        problem = f"{name} is a `{parameter.spelling}`, whose rows have the room of four numbers"
        ctx.check(make.negate(make.equal(array.shape[-1], make.const(3))), TypeError, problem)
    if not arrays.is_dense(ctx, array, arrays.row_major(len(array.shape))):
        ctx.fail(ValueError, f"{name} takes a C-contiguous array; pass a copy, or its `.T`")
    size = ctx.freeze(make.product(array.shape))
    if array.base.type.ndim != 1 or is_complex(array.dtype):
        array = arrays.reinterpret(ctx, array, (size,))
    return Window(array.base, make.ZERO, size, ctx.freeze(array.origin[0]))


class _Host(interface.Surroundings):
    """Makes a kernel's faults exceptions, and has Python do its printing."""

    def __init__(self, ctx: Context) -> None:
        super().__init__(frozenset(), frozenset())
        self.ctx = ctx

    def fault(self, span: Span, message: str, error: type[Exception] = MemoryError) -> int:
        key = interface.Outcome("fault", f"{span}: {message}")
        if key not in self.outcomes:
            self.outcomes[key] = len(self.ctx.outcomes)
            template = Apply(Constant(error), (Constant(message),))
            self.ctx.outcomes.append(Outcome("fail", template, span))
        return self.outcomes[key]

    def number(self, outcome: interface.Outcome) -> int:
        parts: tuple[Template, ...] = tuple(
            Constant(part) if isinstance(part, str) else Number(NumberKind(part.label, False))
            for part in outcome.arguments
        )
        return self.ctx.outcome("call", Apply(Constant(objects.printf), parts))
