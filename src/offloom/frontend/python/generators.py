"""`np.random`: its generators as values, and the ways in which `library/sampling.py` draws.

Every draw is a call with a visible effect, so none is moved, dropped or put on a device.
"""

from __future__ import annotations

import sys

import numpy as np

from offloom.frontend.python import boxing, numbers
from offloom.frontend.python.context import Context
from offloom.frontend.python.dtypes import as_shape
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.values import (
    NONE,
    Array,
    Deferred,
    Items,
    Method,
    Sampler,
    Scalar,
    Static,
    Value,
    boolean,
    class_of,
    constant,
    numpy_scalar,
)
from offloom.ir import make
from offloom.ir.nodes import Extent
from offloom.library import intrinsics, machine_code, sampling, ziggurat
from offloom.support.boundary import ArrayKind, NumberKind
from offloom.support.kinds import NUMBER_KINDS

_ADDRESS = NumberKind("uint64", False)
_LEASE = (ArrayKind("uint64", (0,), "dense", True), _ADDRESS)


def is_generator(value: Value) -> bool:
    """Not of a subclass, whose methods may differ. NumPy loads `np.random` only on first use."""
    loaded = "numpy.random" in sys.modules
    return loaded and class_of(value) in (np.random.Generator, np.random.RandomState)


def _is_legacy(rng: Value) -> bool:
    return class_of(rng) is np.random.RandomState


def method(ctx: Context, rng: Value, name: str) -> Value:
    table = sampling.OF_RANDOM_STATES if _is_legacy(rng) else sampling.OF_GENERATORS
    if name in table:
        return Method((Static(table[name]), rng))
    if name not in sampling.DISTRIBUTIONS:
        ctx.refuse(
            f"'{name}' of a random generator is not supported",
            "Do this part outside the compiled function.",
        )
    return Method((Static(_distribution), rng, Static(name)))


def function_for(ctx: Context, callee: Static) -> Value | None:
    """What stands for a function of `np.random`, or for a generator's bound method."""
    obj, owner = callee.obj, getattr(callee.obj, "__self__", None)
    if "numpy.random" not in sys.modules:
        return None
    name = str(getattr(obj, "__name__", ""))
    if not (is_generator(Static(owner)) or vars(np.random).get(name) is obj):
        return None
    # Their kind does not tell such objects apart.
    ctx.inputs.follow("attribute", callee, "__qualname__")
    if name in ("default_rng", "RandomState"):
        return Method((Static(_create), boolean(name == "RandomState")))
    if is_generator(Static(owner)):
        return method(ctx, ctx.inputs.follow("attribute", callee, "__self__"), name)
    rng = Static(machine_code.global_generator())
    return None if isinstance(obj, type) else method(ctx, rng, name)


def _create(ctx: Context, legacy: Value, /, seed: Value = NONE) -> Value:
    cls = np.random.RandomState if legacy == boolean(True) else np.random.Generator
    if class_of(seed) is cls is np.random.Generator:
        return seed
    if is_generator(seed) or issubclass(class_of(seed) or object, np.random.BitGenerator):
        ctx.refuse("this generator would share another's state", "Make it outside and pass it in.")
    call = Deferred((Static(machine_code.create), legacy, seed))
    made = boxing.call_python(ctx, call, _LEASE, effect="output", label=cls.__name__)
    return Sampler(tuple(made), cls)


def _distribution(ctx: Context, rng: Value, name: Static, /, *args: Value, **named: Value) -> Value:
    defaults = sampling.DISTRIBUTIONS[name.obj]
    names = (*defaults, "size")
    given = dict(zip(names, args, strict=False)) | named
    bound = {p: constant(float(d)) for p, d in defaults.items() if d} | {"size": NONE} | given
    if len(given) < len(args) + len(named) or bound.keys() != set(names):
        ctx.fail(TypeError, f"{name.obj}() takes {', '.join(names)}")
    return ctx.call(
        Static(sampling.sample), rng, name, bound["size"], *map(bound.__getitem__, defaults)
    )


handles(_create)(_create)
handles(_distribution)(_distribution)


def _object(rng: Value) -> Value:
    """The global one has no register, and must not be stored by value."""
    is_global = isinstance(rng, Static) and rng.register is None
    return Deferred((Static(machine_code.global_generator),)) if is_global else rng


def _lease(ctx: Context, rng: Value) -> tuple[Value, ...]:
    if isinstance(rng, Sampler):
        return rng.items
    return (*boxing.call_once(ctx, Deferred((Static(machine_code.lease), _object(rng))), *_LEASE),)


@handles(intrinsics.is_legacy)
def _test_legacy(ctx: Context, rng: Value) -> Value:
    return boolean(_is_legacy(rng))


@handles(intrinsics.by_sampler)
def _by_sampler(ctx: Context, rng: Value, symbol: Static, kind: Static, *given: Value) -> Value:
    find = Deferred((Static(machine_code.distribution), symbol))
    (address,), (handle, _) = boxing.call_once(ctx, find, _ADDRESS), _lease(ctx, rng)
    return boxing.call_native(
        ctx, "call", symbol.obj, NUMBER_KINDS[kind.obj], address, handle, *given
    )


@handles(intrinsics.ziggurat_tables)
def _ziggurat_tables(ctx: Context) -> Value:
    """Outside loops, fetching them would take longer than it saves."""
    if not (ctx.loop_depth and ziggurat.matches_numpy()) or ctx.options.fma:
        return NONE
    models = ziggurat.tables()
    kinds = (ArrayKind(table.dtype.name, (0,), "dense", False) for table in models)
    tables = boxing.call_once(ctx, Deferred((Static(ziggurat.tables),)), *kinds)
    for table, model in zip(tables, models, strict=True):
        assert isinstance(table, Array)
        ctx.oracle.define(Extent(table.base, 0), make.const(len(model)))
    return Items(tuple(tables))


def _spare(ctx: Context, rng: Value, offset: Value, kind: NumberKind | None, *new: Value) -> Value:
    handle, start = _lease(ctx, rng)
    assert isinstance(start, Scalar)
    distance = make.cast(numbers.as_index(ctx, offset), start.expr.type)
    address = numpy_scalar(start.dtype, make.add(start.expr, distance))
    # The handle goes along so that the generator outlives this.
    return boxing.call_native(
        ctx, "load" if kind else "store", "RandomState", kind, address, *new, handle
    )


@handles(intrinsics.peek_spare)
def _peek_spare(ctx: Context, rng: Value, offset: Value, kind: Static) -> Value:
    return _spare(ctx, rng, offset, NUMBER_KINDS[kind.obj])


@handles(intrinsics.poke_spare)
def _poke_spare(ctx: Context, rng: Value, offset: Value, number: Value) -> Value:
    return _spare(ctx, rng, offset, None, number)


@handles(intrinsics.by_method)
def _by_method(
    ctx: Context,
    rng: Value,
    name: Static,
    kind: Static,
    shape: Value,
    /,
    *args: Value,
    **named: Value,
) -> Value:
    """`kind` is the class of the numbers, if there are any; `shape` is None for a single one."""
    items = (Static(machine_code.draw), _object(rng), name, *args, *named.values())
    call, kinds = Deferred(items, tuple(named)), [] if kind == NONE else [NUMBER_KINDS[kind.obj]]
    if shape == NONE:
        writes = [out] if isinstance(out := named.get("out"), Array) else []
        return boxing.call_python(ctx, call, kinds, writes, "output", name.obj)[0]
    extents = as_shape(ctx, shape)
    drawn = boxing.array_from_numpy(ctx, call, kinds[0].dtype, extents, None, name.obj, "output")
    return drawn if extents else ctx.call(Static(np.asarray), drawn)
