"""Attributes: of arrays and numbers, of modules, and of the user's own objects."""

from __future__ import annotations

import inspect
from enum import Enum
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType

import numpy as np

from offloom.frontend.python import arrays, flow, generators, ufuncs
from offloom.frontend.python.context import Context
from offloom.frontend.python.dtypes import dtype_value
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.scopes import Cell
from offloom.frontend.python.values import (
    NONE,
    UNBOUND,
    Array,
    Deferred,
    Flat,
    Items,
    Keywords,
    Lazy,
    List,
    Method,
    Mixed,
    Range,
    Refused,
    Scalar,
    Slice,
    Static,
    Unbound,
    Value,
    boolean,
    cases_of,
    class_of,
    describe,
    integer,
    integers,
    is_complex,
)
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.library import methods, updates
from offloom.support.kinds import unwrap

_BOUNDS = ("start", "stop", "step")


def get(ctx: Context, owner: Value, name: str) -> Value:
    if isinstance(owner, Mixed):
        return flow.by_case(ctx, lambda case: get(ctx, case, name), owner)
    cls = class_of(owner)
    if generators.is_generator(owner) and hasattr(cls, name):
        found = generators.method(ctx, owner, name)
    elif isinstance(owner, Static):
        found = _of_object(ctx, owner, name)
    elif cls is not None and not hasattr(cls, name):
        found = UNBOUND
    else:
        found = _of_data(ctx, owner, name)
    if found == UNBOUND:
        ctx.fail(AttributeError, f"{describe(owner)} object has no attribute '{name}'")
    return found


def _of_data(ctx: Context, owner: Value, name: str) -> Value:
    match owner:
        case Scalar() | Array() | Lazy() if name in ("real", "imag"):
            return ufuncs.component(ctx, owner, int(name == "imag"))
        case Scalar() | Array() | Lazy():
            if (found := _of_array(ctx, owner, name)) is not None:
                return found
        case Items(items, cls) if name in getattr(cls.obj, "_fields", ()):
            return items[int(cls.obj._fields.index(name))]
        case Items(_, cls) if name == "_replace" and cls.register is not None:
            return Method((Static(_replaced), owner))
        case Items(_, cls) if cls.register is not None and not hasattr(tuple, name):
            return _of_class(ctx, owner, cls, name) or ctx.inputs.follow("attribute", cls, name)
        case Items() | List() if name in methods.OF_LISTS:
            return Method((Static(methods.OF_LISTS[name]), owner))
        case Range(items) | Slice(items) if name in _BOUNDS:
            return items[_BOUNDS.index(name)]
        case Keywords() if name == "get":
            return Method((Static(methods.entry_or), owner))
        case Deferred() if name == "format":
            return Method((Static(str.format), owner))
    ctx.refuse(
        f"'{name}' of {describe(owner)} is not supported",
        "Do this part outside the compiled function, or write it as a loop.",
    )


def _replaced(ctx: Context, owner: Items, /, **changes: Value) -> Value:
    fields = owner.cls.obj._fields
    if changes.keys() - set(fields):
        ctx.refuse(
            "_replace names a field that does not exist", f"The fields are {', '.join(fields)}."
        )
    items = (changes.get(name, item) for name, item in zip(fields, owner.items, strict=True))
    return arrays.settle(ctx, Items(tuple(items), owner.cls))


handles(_replaced)(_replaced)


def _of_array(ctx: Context, owner: Scalar | Array | Lazy, name: str) -> Value | None:
    shape = () if isinstance(owner, Scalar) else owner.shape
    match name:
        case "shape":
            return integers(shape)
        case "ndim":
            return integer(len(shape))
        case "size":
            return integer(ctx.freeze(make.product(shape)))
        case "dtype":
            return dtype_value(owner.dtype)
        case "itemsize":
            return integer(np.dtype(owner.dtype).itemsize)
        case "nbytes":
            return integer(
                ctx.freeze(make.product([*shape, make.const(np.dtype(owner.dtype).itemsize)]))
            )
        case "flat":
            array, read = arrays.stored(ctx, ufuncs.as_array(ctx, owner)), Static(updates.get_flat)
            size = ctx.freeze(make.product(shape))
            return Flat(size, lambda at: ctx.call(read, array, integer(at)), array=array)
        case "mT":
            return ctx.call(Static(np.matrix_transpose), owner)
        case "T":
            return ctx.call(Static(np.transpose), owner) if shape else owner
    table = methods.OF_NUMBERS if isinstance(owner, Scalar) else {}
    function = table.get(name) or methods.OF_ARRAYS.get(name)
    return Method((Static(function), owner)) if function else None


def _of_object(ctx: Context, owner: Static, name: str) -> Value:
    obj = owner.obj
    if isinstance(obj, np.ufunc) and name in methods.OF_UFUNCS:
        return Method((Static(methods.OF_UFUNCS[name]), owner))
    if type(obj) is str and hasattr(str, name):
        return Method((Static(getattr(str, name)), owner))
    if type(obj) is dict and name == "get":
        return Method((Static(methods.entry_or), owner))
    if owner.register is None or isinstance(obj, ModuleType | type | np.dtype):
        return ctx.inputs.follow("attribute", owner, name)
    if _is_property(owner, name):
        return _of_class(ctx, owner, _class(ctx, owner), name) or UNBOUND
    found = flow.current(ctx, _field(ctx, owner, name))
    if (
        isinstance(found, Static)
        and isinstance(found.obj, MethodType)
        and found.obj.__self__ is obj
    ):
        return Method((ctx.inputs.follow("attribute", found, "__func__"), owner))
    return readable(ctx, found, AttributeError, f"the object has no attribute '{name}'")


def _is_property(owner: Static, name: str) -> bool:
    declared = inspect.getattr_static(type(owner.obj), name, None)
    return owner.register is not None and isinstance(declared, property)


def _field(ctx: Context, owner: Static, name: str) -> Cell:
    assert owner.register is not None
    cell = Cell(-1 - owner.register, name)
    if cell not in ctx.fields:
        ctx.fields[cell] = ctx.inputs.follow("attribute", owner, name)
    return cell


def _class(ctx: Context, owner: Static) -> Static:
    cls = ctx.inputs.follow("type", owner)
    assert isinstance(cls, Static)
    return cls


def _of_class(ctx: Context, owner: Value, cls: Static, name: str) -> Value | None:
    """A property's value, or a method, if the class has one of this name."""
    declared = unwrap(inspect.getattr_static(cls.obj, name, None))
    if not isinstance(declared, property | FunctionType):
        return None
    found = ctx.inputs.follow("attribute", cls, name)
    if isinstance(declared, FunctionType):
        return Method((found, owner))
    assert isinstance(found, Static)
    return ctx.call(ctx.inputs.follow("attribute", found, "fget"), owner)


def put(ctx: Context, owner: Value, name: str, value: Value) -> Value:
    """Assigns a field. The object itself is updated when the function returns."""
    if isinstance(owner, Mixed):
        return flow.by_case(ctx, lambda case: put(ctx, case, name, value), owner)
    if isinstance(owner, Array) and name in ("real", "imag") and is_complex(owner.dtype):
        ufuncs.assign(ctx, arrays.component(owner, int(name == "imag")), value)
        return value
    if isinstance(owner, Static) and _is_property(owner, name):
        declared = ctx.inputs.follow("attribute", _class(ctx, owner), name)
        assert isinstance(declared, Static)
        if (setter := ctx.inputs.follow("attribute", declared, "fset")) == NONE:
            ctx.fail(AttributeError, f"property '{name}' has no setter")
        ctx.call(setter, owner, value)
        return value
    if isinstance(owner, Items | Scalar):
        ctx.fail(AttributeError, f"cannot set '{name}' of {describe(owner)}")
    if not is_assignable(owner, name):
        ctx.refuse(
            f"'{name}' of {describe(owner)} cannot be assigned",
            "Return the new value and assign it outside; to change a shape, use reshape.",
        )
    assert isinstance(owner, Static)
    cell = _field(ctx, owner, name)
    _class(ctx, owner)
    ctx.assigned_fields.add(cell)
    flow.assign(ctx, cell, value, born=-1)
    return value


@handles(getattr)
def _getattr(ctx: Context, owner: Value, name: Value, default: Value | None = None, /) -> Value:
    if default is None:
        return get(ctx, owner, _as_name(ctx, name))
    return flow.choose(
        ctx,
        _has(ctx, owner, _as_name(ctx, name)),
        lambda: _getattr(ctx, owner, name),
        lambda: default,
    )


@handles(hasattr)
def _hasattr(ctx: Context, owner: Value, name: Value, /) -> Value:
    return boolean(_has(ctx, owner, _as_name(ctx, name)))


def _as_name(ctx: Context, name: Value) -> str:
    if not (isinstance(name, Static) and type(name.obj) is str):
        ctx.refuse(
            "the name of an attribute must be a plain string", "Write it out, or pass it in."
        )
    return name.obj


def _has(ctx: Context, owner: Value, name: str) -> Expr:
    if not isinstance(owner, Static):
        return boolean(hasattr(class_of(owner) or FunctionType, name)).expr
    if owner.register is None or _is_property(owner, name):
        return boolean(hasattr(type(owner.obj), name) or hasattr(owner.obj, name)).expr
    cases = cases_of(flow.current(ctx, _field(ctx, owner, name)))
    return make.negate(make.any_of(*(guard for guard, case in cases if case == UNBOUND)))


def is_assignable(owner: Value, name: str) -> bool:
    if not isinstance(owner, Static) or owner.register is None:
        return False
    obj = owner.obj
    declared = inspect.getattr_static(type(obj), name, None)
    return (
        (hasattr(obj, "__dict__") or declared is not None)
        and not isinstance(obj, ModuleType | type | Enum)
        and not any(
            isinstance(getattr(type(obj), hook), FunctionType)
            for hook in ("__setattr__", "__getattribute__")
        )
        and (isinstance(declared, MemberDescriptorType) or not hasattr(declared, "__set__"))
    )


def readable(ctx: Context, value: Value, error: type[Exception], message: str) -> Value:
    """The value of a variable, which may be unbound on some paths."""
    cases = cases_of(value)
    for guard, case in cases:
        if isinstance(case, Refused):
            raise case.error
        if isinstance(case, Unbound):
            ctx.check(make.negate(guard), error, message)
            rest = tuple(pair for pair in cases if pair[1] is not case)
            return readable(ctx, rest[0][1] if len(rest) == 1 else Mixed(rest), error, message)
    return value
