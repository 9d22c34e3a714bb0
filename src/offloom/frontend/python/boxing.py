"""Values as Python objects: for results, exceptions, and calls that Python or NumPy makes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Literal

from offloom.frontend.python import arrays, lists, mixtures
from offloom.frontend.python.context import Context
from offloom.frontend.python.inputs import array_type
from offloom.frontend.python.values import (
    NONE,
    Array,
    Deferred,
    Items,
    Lazy,
    List,
    Mixed,
    Outside,
    Range,
    Refused,
    Sampler,
    Scalar,
    Slice,
    Static,
    Unbound,
    Value,
    describe,
    part_type,
)
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Call, Extent, Operand, Var, Variable
from offloom.ir.traverse import defined_in
from offloom.library import machine_code
from offloom.support import boundary, objects
from offloom.support.boundary import Apply, ArrayKind, Constant, NumberKind, Reached, Template


class Boxes:
    """Collects the IR values that templates consume. See `boundary.Array` for `resident`."""

    def __init__(self, ctx: Context, resident: bool = False) -> None:
        self.ctx = ctx
        self.resident = resident
        self.values: list[Operand] = []

    def all(self, values: Sequence[Value]) -> tuple[Template, ...]:
        return tuple(map(self.box, values))

    def _array(self, array: Array, resident: bool) -> Template:
        self.values.append(arrays.descriptor(self.ctx, array))
        return boundary.Array(array.dtype, len(array.shape), array.writeable, resident)

    def box(self, value: Value) -> Template:
        ctx = self.ctx
        match value:
            case Scalar():
                self.values += value.parts
                return boundary.Number(value.kind)
            case Array() | Lazy():
                return self._array(arrays.stored(ctx, value), self.resident)
            case Static(obj, None) if not isinstance(obj, ModuleType):
                return Constant(obj)
            case (
                Static(_, int(register))
                | Items(site=Outside(register))
                | List(site=Outside(register, is_row=False))
            ):
                return Reached(register)
            case List(site=Outside()):
                ctx.refuse(
                    "a row of a long list from outside cannot be handed back",
                    "Hand back a copy, list(row).",
                )
            case Items(items, cls):
                if cls.obj in (tuple, list):
                    plain = boundary.Tuple(self.all(items))
                    return plain if cls.obj is tuple else Apply(Constant(list), (plain,))
                return Apply(self.box(cls), self.all(items))
            case List(kinds, columns):
                shape = (lists.length(ctx, value), *columns[0].shape[1:])
                boxed = [self._array(replace(column, shape=shape), False) for column in columns]
                return Apply(Constant(objects.list_from_columns), (Constant(kinds), *boxed))
            case Range(items) | Slice(items):
                return Apply(
                    Constant(range if isinstance(value, Range) else slice), self.all(items)
                )
            case Deferred((function, *arguments), keywords):
                return Apply(self.box(function), self.all(arguments), keywords)
            case Sampler((Array() as handle, _)):
                return Apply(Constant(machine_code.generator_of), (self._array(handle, False),))
            case Mixed(cases):
                numbered = [(guard, make.const(n)) for n, (guard, _) in enumerate(cases)]
                self.values.append(mixtures.first_that_holds(numbered))
                return boundary.Choice(self.all([case for _, case in cases]))
            case Unbound():
                return Constant(objects.Absent)
            case Refused(error):
                raise error
        ctx.refuse(
            f"{describe(value)} cannot leave compiled code",
            "Return numbers, arrays, lists of numbers, or tuples of these.",
        )


def call_python(
    ctx: Context,
    call: Deferred,
    results: Sequence[NumberKind | ArrayKind] = (),
    writes: Sequence[Array] = (),
    effect: Literal["pure", "view", "output", "device"] = "pure",
    label: str | None = None,
) -> list[Value]:
    """Has Python make the call now. Its results must be of these kinds."""
    boxes = Boxes(ctx, resident=effect == "device")
    template = boxes.box(call)
    introduced: list[Variable] = []
    values: list[Value] = []
    for kind in results:
        if isinstance(kind, NumberKind):
            parts = tuple(Var("result", part_type(kind)) for _ in range(1 + (kind.dtype[0] == "c")))
            introduced += parts
            values.append(Scalar(kind, parts))
        else:
            base = ArrayVar("result", array_type(kind))
            introduced.append(base)
            whole = arrays.whole(base, kind.dtype, make.shape_of(base), kind.order)
            values.append(replace(whole, writeable=kind.writeable))
    function = call.items[0]
    name = getattr(function.obj, "__name__", "Python") if isinstance(function, Static) else "Python"
    name = label or name
    written = tuple(array.base for array in writes)
    outcome = ctx.outcome("call", template, *results)
    ctx.emit(Call(outcome, tuple(boxes.values), tuple(introduced), written, name, ctx.span, effect))
    return values or [NONE]


def call_once(ctx: Context, call: Deferred, *results: NumberKind | ArrayKind) -> list[Value]:
    """Has Python make a call on entry. Its arguments must be constants or objects from outside."""
    inputs = ctx.inputs
    if call not in inputs.prepared:
        with ctx.nested(inputs.prologue):
            inputs.prepared[call] = call_python(ctx, call, results)
        inputs.outermost |= defined_in(inputs.prologue)
    return inputs.prepared[call]


def call_native(
    ctx: Context,
    action: Literal["call", "load", "store"],
    label: str,
    kind: NumberKind | None,
    *operands: Value,
) -> Value:
    """See `Call.native`. The operands are an address, then NumPy numbers and arrays."""
    boxes, kinds = Boxes(ctx), [kind] if kind else []
    form = (Static(machine_code.perform), Static(action), Static(kind.dtype if kind else ""))
    outcome = ctx.outcome("call", boxes.box(Deferred((*form, *operands))), *kinds)
    results = tuple(Var("result", part_type(kind)) for kind in kinds)
    ctx.emit(Call(outcome, tuple(boxes.values), results, (), label, ctx.span, "output", action))
    return Scalar(kind, results) if kind else NONE


def array_from_numpy(
    ctx: Context,
    call: Deferred,
    dtype: str,
    shape: arrays.Shape,
    view_of: Array | None = None,
    label: str | None = None,
    effect: Literal["pure", "output"] = "pure",
) -> Value:
    """The result of a NumPy call whose dtype and shape are known. It is a scalar for shape ()."""
    if not shape and view_of is None:
        return call_python(ctx, call, [NumberKind(dtype, False)], (), effect, label)[0]
    layout: boundary.Layout = "dense" if view_of is None else "strided"
    kind = ArrayKind(dtype, arrays.row_major(len(shape)), layout, not view_of or view_of.writeable)
    (array,) = call_python(ctx, call, [kind], (), effect if view_of is None else "view", label)
    assert isinstance(array, Array)
    expected = make.all_of(*map(make.equal, array.shape, shape))
    message = "NumPy gave an array of shape {}, where compiled code expected {}"
    ctx.check(expected, RuntimeError, message, array.shape, shape)
    # A new name, since the oracle knows the first one's extents as unknowns.
    array = replace(array, base=ctx.array(array.base.type, array.base, array.base.name))
    for axis, extent in enumerate(shape):
        ctx.oracle.define(Extent(array.base, axis), extent)
    return replace(array, shape=shape)
