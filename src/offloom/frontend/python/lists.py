"""Lists of numbers.

A list starts out as its known items. When code turns out to change it, to append to it or to put
a new kind of number in it, that is noted for the place where it was made and translation restarts,
so that it is made in memory, with room for all that will happen to it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from offloom.frontend.python import arrays, mixtures, numbers, positions
from offloom.frontend.python.context import Context, Restart
from offloom.frontend.python.flow import by_case, choose
from offloom.frontend.python.values import (
    NONE,
    PY_INT,
    Array,
    Items,
    Lazy,
    List,
    Mixed,
    Outside,
    Range,
    Scalar,
    Static,
    Value,
    cases_of,
    describe,
    integer,
    is_number,
    known_number,
    numpy_scalar,
    part_type,
)
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import ArrayVar, Block, Expr, Extent, Let, Var, next_serial
from offloom.ir.types import BOOL, U8
from offloom.support.boundary import NumberKind

_NO_LISTS = "Use a NumPy array, or a tuple if its length is fixed."


@dataclass
class Plan:
    """What happens to the lists made at one place."""

    kinds: set[NumberKind] = field(default_factory=set)
    changes: bool = False
    grows: bool = False
    is_written: bool = False
    was_copied: bool = False
    """In the belief that it is not written."""


def plan_for(ctx: Context, site: Hashable) -> Plan:
    return ctx.memory.recall(site, Plan)


def _kinds_of(ctx: Context, values: Sequence[Value]) -> set[NumberKind]:
    kinds = set()
    for case in (case for value in values for _, case in cases_of(value)):
        if not isinstance(case, Scalar):
            ctx.refuse(
                f"a list that changes, or whose length varies, cannot hold {describe(case)}",
                "Only numbers can be kept in one. Use a NumPy array with one more dimension.",
            )
        kinds.add(case.kind)
    return kinds


def literal(ctx: Context, items: Sequence[Value], site: Hashable) -> Value:
    plan = plan_for(ctx, site)
    if not plan.changes:
        return Items(tuple(items), Static(list), site)
    plan.kinds |= _kinds_of(ctx, items)
    made = empty(ctx, make.const(len(items)), site)
    for index, item in enumerate(items):
        initialize(ctx, made, make.const(index), item)
    return made


def empty(ctx: Context, length: Expr, site: Hashable, rows: arrays.Shape = ()) -> List:
    """A list whose items are yet to be set. With `rows`, they are lists of that shape."""
    plan = plan_for(ctx, site)
    kinds = tuple(sorted(plan.kinds)) or (PY_INT,)
    dtypes = [kind.dtype for kind in kinds] + ["uint8"] * (len(kinds) > 1)
    columns = [
        arrays.allocate(ctx, dtype, (length, *rows), zeroed=len(kinds) > 1) for dtype in dtypes
    ]
    if not plan.grows or rows:
        return List(kinds, tuple(columns), site)
    for number, column in enumerate(columns):
        variable = ArrayVar("list", column.base.type, mutable=True)
        ctx.emit(Let(variable, column.base, ctx.span))
        columns[number] = replace(column, base=variable, shape=(Extent(variable, 0),))
    used = ctx.mutable(length, "length")
    ctx.oracle.bound(used, 0, 2**56)
    return List(kinds, tuple(columns), site, used)


def own_copy(ctx: Context, items: List | Items) -> Value:
    """Of a list from outside that is changed. It is written back when the function returns."""
    if isinstance(items, Items):
        return literal(ctx, items.items, items.site)
    plan_for(ctx, items.site).kinds.update(items.kinds)
    copy = empty(ctx, length(ctx, items), items.site)
    with ctx.loop(length(ctx, items)) as index:
        initialize(ctx, copy, index, get(ctx, items, index))
    return copy


def of_one_type(ctx: Context, value: Value, site: Hashable) -> Value:
    """A list of numbers, as a copy that belongs to the site if nothing could tell the two apart."""
    shape = shape_of(ctx, value) if isinstance(value, List | Items) else None
    if not isinstance(value, List | Items) or len(shape or ()) != 1 or value.site == site:
        return value
    plans = plan_for(ctx, value.site), plan_for(ctx, site)
    if shape is None or any(plan.is_written for plan in plans):
        return value
    for plan in plans:
        plan.was_copied = True
    copy = empty(ctx, shape[0], site)
    if isinstance(value, Items):
        for number, item in enumerate(value.items):
            initialize(ctx, copy, make.const(number), item)
    else:
        with ctx.loop(shape[0]) as index:
            initialize(ctx, copy, index, get(ctx, value, index))
    return copy


def length(ctx: Context, items: List) -> Expr:
    return items.items[0].shape[0] if items.used is None else ctx.freeze(items.used)


def get(ctx: Context, items: List, index: Expr) -> Value:
    if len(items.items[0].shape) > 1:
        site = replace(items.site, is_row=True) if isinstance(items.site, Outside) else items.site
        row = List(items.kinds, tuple(arrays.row(column, index) for column in items.items), site)
        if items.width is None:
            return row
        return Items(tuple(get(ctx, row, make.const(at)) for at in range(items.width)))
    loaded = [numbers.frozen(ctx, arrays.element(column, (index,))) for column in items.items]
    cases = [
        Scalar(kind, tuple(make.cast(part, part_type(kind)) for part in column.parts))
        for kind, column in zip(items.kinds, loaded, strict=False)
    ]
    if len(cases) == 1:
        return cases[0]
    tag = loaded[-1].expr
    return Mixed(tuple((make.equal(tag, make.const(n, U8)), case) for n, case in enumerate(cases)))


def initialize(ctx: Context, items: List, index: Expr, value: Value) -> None:
    if len(items.items[0].shape) > 1:
        ctx.refuse(
            "a row of a nested list cannot be replaced",
            "Assign its items, or use a 2-D NumPy array.",
        )
    plan, kinds = plan_for(ctx, items.site), _kinds_of(ctx, [value])
    plan.kinds |= kinds
    if plan.kinds != set(items.kinds):
        raise Restart

    def store(case: Scalar) -> Value:
        number = items.kinds.index(case.kind)
        arrays.put(
            ctx,
            items.items[number],
            (index,),
            mixtures.cast(replace(case, general=None), case.dtype),
        )
        if len(items.kinds) > 1:
            arrays.put(
                ctx, items.items[-1], (index,), numpy_scalar("uint8", make.const(number, U8))
            )
        return NONE

    by_case(ctx, store, value)


def shape_of(ctx: Context, value: Value) -> arrays.Shape | None:
    """Of a list of numbers, or of such lists."""
    if isinstance(value, List):
        return (length(ctx, value), *value.items[0].shape[1:])
    if not (isinstance(value, Items) and value.is_list):
        return () if is_number(value) else None
    inner = {shape_of(ctx, item) for item in value.items} or {()}
    return (
        None
        if len(inner) > 1 or (row := inner.pop()) is None
        else (make.const(len(value.items)), *row)
    )


def copy_into(ctx: Context, target: List, index: Expr, value: Value) -> None:
    """Sets an item, which may be a new list of the rows' shape."""
    if len(target.items[0].shape) == 1:
        initialize(ctx, target, index, value)
        return
    row = get(ctx, target, index)
    assert isinstance(row, List)
    if isinstance(value, Items):
        for number, item in enumerate(value.items):
            copy_into(ctx, row, make.const(number), item)
    elif isinstance(value, List):
        with ctx.loop(length(ctx, row)) as at:
            copy_into(ctx, row, at, get(ctx, value, at))


def changeable(ctx: Context, items: List | Items, grows: bool = False) -> List:
    plan = plan_for(ctx, items.site)
    was_written, plan.is_written = plan.is_written, True
    if plan.was_copied and not was_written:
        raise Restart
    is_table = isinstance(items, List) and len(items.items[0].shape) > 1
    if isinstance(items.site, Outside) and (items.site.is_row or is_table):
        ctx.refuse("a long list of rows from outside cannot be changed", "Pass a 2-D NumPy array.")
    is_finished = isinstance(items, List) and (
        items.used is None or items.used in ctx.finished_lists
    )
    if grows and plan.grows and is_finished and not is_table:
        ctx.refuse(
            "a list cannot change its length once it has been rebound in a loop or a branch",
            "Build a new list and rebind that, or use an array and a count.",
        )
    is_callers = isinstance(items.site, Outside) and not plan.changes
    if isinstance(items, List) and not is_callers and (items.used is not None or not grows):
        return items
    if items.site is None or (plan.changes and plan.grows >= grows):
        ctx.refuse("this list cannot be changed", _NO_LISTS)
    plan.changes, plan.grows = True, plan.grows or grows
    raise Restart


def append(ctx: Context, target: List | Items, value: Value) -> Value:
    items = changeable(ctx, target, grows=True)
    assert isinstance(items.used, Var)
    value = arrays.settle(ctx, value, "item")
    if ctx.is_unordered or not ctx.recursions:
        with ctx.nested() as body:
            _add(ctx, items, items.used, value)
        ctx.emit(Block(next_serial(), tuple(body), ctx.span, appends=True))
    else:
        _add(ctx, items, items.used, value)
    return NONE


def _add(ctx: Context, items: List, length: Var, value: Value) -> None:
    used = ctx.freeze(length)

    def enlarge() -> Value:
        capacity = make.add(make.add(used, used), make.const(8))
        for column in items.items:
            larger = arrays.allocate(ctx, column.dtype, (capacity,), zeroed=len(items.kinds) > 1)
            arrays.fill(ctx, replace(larger, shape=(used,)), replace(column, shape=(used,)))
            ctx.assign(column.base, larger.base)
        return NONE

    choose(ctx, make.at_most(items.items[0].shape[0], used), enlarge, lambda: NONE)
    initialize(ctx, items, used, value)
    ctx.assign(length, make.add(used, ONE))


def pop(ctx: Context, target: List | Items) -> Value:
    items = changeable(ctx, target, grows=True)
    assert isinstance(items.used, Var)
    last = ctx.freeze(make.sub(items.used, ONE))
    ctx.check(make.at_most(ZERO, last), IndexError, "pop from empty list")
    ctx.assign(items.used, last)
    return get(ctx, items, last)


def pick(ctx: Context, items: Sequence[Value], index: Expr) -> Value:
    """The item at a position that is in range."""
    if (known := make.integer_of(index)) is not None:
        return items[known]

    def among(first: int, stop: int) -> Value:
        middle = (first + stop) // 2
        if middle == first:
            return items[first]
        below = make.less(index, make.const(middle))
        return choose(ctx, below, lambda: among(first, middle), lambda: among(middle, stop))

    if not items:
        ctx.fail(IndexError, "index out of range")
    return among(0, len(items))


# --- To arrays ---


def to_array(ctx: Context, value: Value, dtype: str | None) -> Array:
    """`np.array` of nested sequences."""
    if dtype is None:
        dtype = np.result_type(*_dtypes(value) or {"float64"}).name
        _require_dtype(ctx, value, dtype)
    result = arrays.allocate(ctx, dtype, _shape(ctx, value))
    _fill(ctx, result, value)
    return result


def _dtypes(value: Value) -> set[str]:
    match value:
        case Items():
            return set().union(*map(_dtypes, value.items))
        case List():
            # Python's numbers among NumPy's are taken to be placeholders, as in `[0] * n`.
            return {mixtures.promote(value.kinds)}
        case Mixed() if is_number(value):
            return {
                mixtures.promote(case.kind for _, case in value.cases if isinstance(case, Scalar))
            }
        case Range():
            return {"int64"}
        case Static() if numbers.is_huge(value):
            return {"uint64" if known_number(value) > 0 else "int64"}
    return {case.dtype for _, case in cases_of(value) if isinstance(case, Scalar | Array | Lazy)}


def _require_dtype(ctx: Context, value: Value, dtype: str) -> None:
    """Checks that no placeholder is left which would give the array another dtype."""
    for item in value.items if isinstance(value, Items) else ():
        _require_dtype(ctx, item, dtype)
    if not isinstance(value, List):
        return
    tags = replace(value.items[-1], shape=(length(ctx, value), *value.items[-1].shape[1:]))
    for number, kind in enumerate(value.kinds):
        if np.result_type(kind.dtype, dtype) != dtype:
            with arrays.each_index(ctx, tags.shape, arrays.row_major(len(tags.shape))) as at:
                other = make.op("ne", arrays.element(tags, at).expr, make.const(number, U8))
                message = "the dtype of this array depends on the types in a list; give a dtype"
                ctx.check(other, NotImplementedError, message, deferrable=True)


def _shape(ctx: Context, value: Value) -> arrays.Shape:
    match value:
        case Array() | Lazy():
            return value.shape
        case List():
            return (length(ctx, value), *value.items[0].shape[1:])
        case Range():
            return (positions.of_range(ctx, value).length,)
        case Items(items):
            first, *others = [_shape(ctx, item) for item in items] or [()]
            for other in others:
                pairs = zip(first, other, strict=False)
                same = [
                    make.const(len(first) == len(other), BOOL),
                    *(make.equal(*p) for p in pairs),
                ]
                ctx.check(make.all_of(*same), ValueError, "the items have different shapes")
            return (make.const(len(items)), *first)
    return ()


def _fill(ctx: Context, target: Array, value: Value) -> None:
    if isinstance(value, Items):
        for number, item in enumerate(value.items):
            _fill(ctx, arrays.row(target, make.const(number)), item)
    elif isinstance(value, List):
        with ctx.loop(target.shape[0]) as index:
            _fill(ctx, arrays.row(target, index), get(ctx, value, index))
    elif isinstance(value, Range):
        start, step, count = positions.of_range(ctx, value)
        with ctx.loop(count) as index:
            _fill(ctx, arrays.row(target, index), integer(make.add(start, make.mul(index, step))))
    elif isinstance(value, Array | Lazy):
        arrays.fill(ctx, target, arrays.converted(value, target.dtype))
    else:
        arrays.put(ctx, target, (), numbers.for_element(ctx, value, target.dtype))
