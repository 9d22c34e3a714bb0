"""Storage for a Python variable that gets its value on more than one path.

A `Form` records every kind of value that the variable has been seen to take, and what they have in
common: the range of an int, the shape and layout of an array. A `Slot` holds such values in mutable
IR variables. Writing a value that the form does not cover widens the form, and the caller then
translates that stretch of code again.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from offloom.frontend.python import arrays, mixtures
from offloom.frontend.python.context import Context
from offloom.frontend.python.values import (
    PY_INT,
    Array,
    Compound,
    Generator,
    List,
    Mixed,
    Product,
    Refused,
    Scalar,
    Stream,
    Value,
    cases_of,
    element_type,
    is_complex,
    sources_of,
    with_items,
)
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Const, Expr, Extent, If, Let, Source, Stmt, Var, Variable
from offloom.ir.traverse import is_stable, variables
from offloom.ir.types import INDEX, ArrayType
from offloom.support.diagnostics import CompileError

MOST_TYPES = 12
_COUNTER_LIMIT = 2**61
_COUNTER_STEP = 2**8
"""To pass the limit's margin in such steps takes 2^54 iterations, so counters need no check."""


@dataclass
class _Layout:
    order: arrays.Order
    dense: bool = True
    unit_stride: bool = True
    varying: set[int] = field(default_factory=set)


@dataclass
class Form:
    examples: dict[Hashable, Value] = field(default_factory=dict)
    range: tuple[int, int] | None = None
    rises: bool = False
    falls: bool = False
    """Whether an int is ever above, or below, its value on entering the loop."""
    layouts: dict[Hashable, _Layout] = field(default_factory=dict)
    items: dict[Hashable, list[Form]] = field(default_factory=dict)


def key_of(case: Value) -> Hashable:
    """Values with one key differ only in what is known at run time."""
    if isinstance(case, Scalar):
        return case.kind
    if isinstance(case, Array):
        return Array, case.dtype, len(case.shape), case.writeable
    if isinstance(case, Compound):
        return with_items(case, ()), len(case.items)
    return case


def keys_of(value: Value) -> set[Hashable]:
    return {key_of(case) for _, case in cases_of(value)}


def predates(ctx: Context, sources: Iterable[Source], mark: int) -> bool:
    """Whether every variable in them was in scope when `mark` was taken."""
    return all(v.serial < mark or v in ctx.inputs.outermost for v in variables(*sources))


def _subject(name: str) -> str:
    return "a result" if name == "result" else f"'{name}'"


def storable(ctx: Context, name: str, value: Value, entering: bool) -> Value:
    """A list that grows is stored as it is now, so from here on it must keep its length."""
    if isinstance(value, Mixed):
        cases = tuple((guard, storable(ctx, name, case, entering)) for guard, case in value.cases)
        return next((case for _, case in cases if isinstance(case, Refused)), Mixed(cases))
    what = "iterators" if isinstance(value, Stream | Generator | Product) else None
    if isinstance(value, List) and value.used is not None:
        # A loop that the list is older than could come round to an `append` that was passed.
        loops = ctx.carriers[:-1] if entering else ctx.carriers
        if not (loops and predates(ctx, [value.used], loops[-1].mark)):
            ctx.finished_lists.add(value.used)
            shape = (ctx.freeze(value.used),)
            return replace(
                value, items=tuple(replace(c, shape=shape) for c in value.items), used=None
            )
        what = "lists that are still appended to"
    if what is None:
        return value
    problem = f"{_subject(name)} is rebound on some paths, which {what} cannot be"
    advice = "Keep each in a variable of its own, or use an array and a count."
    return Refused(CompileError(problem, ctx.span, advice))


class Slot:
    """With `read_first`, code that reads it is built before any that writes it."""

    def __init__(
        self,
        ctx: Context,
        name: str,
        form: Form,
        mark: int,
        in_loop: bool,
        read_first: bool = False,
    ) -> None:
        self._ctx, self._name, self._form, self._mark = ctx, name, form, mark
        self._in_loop = in_loop
        self._stale = False
        self._writes = int(read_first)
        self._read_first = read_first
        self._first_int: Expr | None = None
        self._tag = Var(f"{name}_kind", INDEX, mutable=True)
        self._numbers: dict[mixtures.Storage, tuple[Var, ...]] = {}
        self._arrays: dict[Hashable, ArrayVar] = {}
        self._shapes: dict[Hashable, arrays.Shape] = {}
        self._items: dict[Hashable, list[Slot]] = {}

    @property
    def stale(self) -> bool:
        """The form has grown since code that relies on it was built."""
        return self._stale or any(slot.stale for slots in self._items.values() for slot in slots)

    def invalidate(self) -> None:
        self._stale = True

    def declarations(self) -> list[Stmt]:
        own: list[Variable] = [
            *(v for parts in self._numbers.values() for v in parts),
            *self._arrays.values(),
        ]
        tag = [self._tag] if len(self._form.examples) > 1 else []
        found: list[Stmt] = [Let(variable, None, self._ctx.span) for variable in (*tag, *own)]
        return found + [
            d for slots in self._items.values() for s in slots for d in s.declarations()
        ]

    def write(self, value: Value, entering: bool = False) -> Value:
        """Returns the value as it was stored. `entering`: the innermost loop is yet to begin."""
        ctx = self._ctx
        value = storable(ctx, self._name, value, entering)
        cases = cases_of(value)
        for _, case in cases:
            self._admit(case)
        updates = self._number_updates(value)
        if len(self._form.examples) > 1 and not all(g == self._is(key_of(c)) for g, c in cases):
            numbers = [(guard, make.const(self._number(key_of(case)))) for guard, case in cases]
            updates.append((self._tag, mixtures.first_that_holds(numbers)))
        updates = [(variable, new) for variable, new in updates if new is not variable]
        if len(updates) > 1:
            updates = [(variable, ctx.freeze(new, self._name)) for variable, new in updates]
        for guard, case in cases:
            if isinstance(case, Array | Compound):
                with ctx.nested() as body:
                    self._write_reference(case)
                ctx.emit(*(body if guard == make.TRUE else [If(guard, tuple(body), (), ctx.span)]))
        for variable, new in updates:
            ctx.assign(variable, new)
        self._writes += 1
        return value

    def read(self, keys: set[Hashable] | None = None) -> Value:
        """Numbers in the result follow later writes. Arrays do not."""
        examples = self._form.examples
        cases = [
            (self._is(key), self._read_case(key, example))
            for key, example in examples.items()
            if keys is None or key in keys
        ]
        return cases[0][1] if len(cases) == 1 else Mixed(tuple(cases))

    def _number(self, key: Hashable) -> int:
        return list(self._form.examples).index(key)

    def _is(self, key: Hashable) -> Expr:
        return make.equal(self._tag, make.const(self._number(key)))

    def _grow(self) -> None:
        self._stale |= self._writes > 0

    def _admit(self, case: Value) -> None:
        key, form = key_of(case), self._form
        if key not in form.examples:
            if self._in_loop and len(form.examples) >= MOST_TYPES:
                self._ctx.refuse(
                    f"{_subject(self._name)} has more than {MOST_TYPES} different types or lengths",
                    "Keep what grows in a list or an array, and link objects by their indices.",
                )
            form.examples[key] = case
            self._grow()
        if isinstance(case, Scalar) and case.kind == PY_INT:
            self._admit_int(case.expr)
        elif isinstance(case, Array):
            self._admit_array(key, case)

    def _admit_int(self, value: Expr) -> None:
        oracle, form = self._ctx.oracle, self._form
        self._admit_direction(value)
        low, high = oracle.interval(value)
        if form.range is None:
            form.range = low, high
            return
        least, most = form.range
        if low < least and oracle.proves(make.at_most(make.const(least), value)):
            low = least
        if mixtures.INT_STORAGE in self._numbers:
            steps = oracle.interval(make.sub(value, self._numbers[mixtures.INT_STORAGE][0]))
            if max(map(abs, steps)) <= _COUNTER_STEP:
                low = least if least <= -_COUNTER_LIMIT else low
                high = most if most >= _COUNTER_LIMIT else high
        if self._in_loop and self._writes:
            lows, highs = (
                (least, 0, -_COUNTER_LIMIT, INDEX.lowest),
                (most, _COUNTER_LIMIT, INDEX.highest),
            )
            low = next(bound for bound in lows if bound <= min(low, least))
            high = next(bound for bound in highs if bound >= max(high, most))
        if low < least or high > most:
            form.range = min(low, least), max(high, most)
            self._grow()

    def _admit_direction(self, value: Expr) -> None:
        form, first, proves = self._form, self._first_int, self._ctx.oracle.proves
        if first is not None:
            rises = form.rises or not proves(make.at_most(value, first))
            falls = form.falls or not proves(make.at_most(first, value))
            if (rises, falls) != (form.rises, form.falls):
                form.rises, form.falls = rises, falls
                self._grow()
        elif (
            self._in_loop
            and not self._writes
            and is_stable(value)
            and predates(self._ctx, [value], self._mark)
        ):
            self._first_int = None if isinstance(value, Const) else value

    def _admit_array(self, key: Hashable, array: Array) -> None:
        ctx = self._ctx
        layout = self._form.layouts.setdefault(key, _Layout(arrays.order_of(array.ranks)))
        before = replace(layout, varying=set(layout.varying))
        layout.dense &= arrays.is_dense(ctx, array, layout.order)
        if layout.order and not layout.dense:
            unit = make.const(1 + is_complex(array.dtype))
            layout.unit_stride &= arrays.strides_of(array)[layout.order[-1]] == unit
        known = self._shapes.setdefault(key, array.shape)
        for axis in set(range(len(known))) - layout.varying:
            if not (
                predates(ctx, [known[axis]], self._mark)
                and ctx.oracle.expects(make.equal(known[axis], array.shape[axis]))
            ):
                layout.varying.add(axis)
        if layout != before:
            self._grow()

    def _general(self) -> mixtures.Storage | None:
        return mixtures.general_storage(self._form.examples.values())

    def _number_variables(self, storage: mixtures.Storage) -> tuple[Var, ...]:
        if storage not in self._numbers:
            parts = range(1 + is_complex(storage[0]))
            self._numbers[storage] = tuple(Var(self._name, storage[1], mutable=True) for _ in parts)
        return self._numbers[storage]

    def _number_updates(self, value: Value) -> list[tuple[Var, Expr]]:
        held = mixtures.by_storage(value, self._general())
        return [
            pair
            for storage, parts in held.items()
            for pair in zip(self._number_variables(storage), parts, strict=True)
        ]

    def _array_variable(self, key: Hashable, dtype: str) -> ArrayVar:
        if key not in self._arrays:
            layout = self._form.layouts[key]
            strides: list[int | None] = [None] * len(layout.order) + [1] * is_complex(dtype)
            if layout.order and layout.unit_stride:
                strides[len(layout.order) - 1] = 1 + is_complex(dtype)
            type = ArrayType(element_type(dtype), tuple(strides), layout.dense)
            self._arrays[key] = ArrayVar(self._name, type, mutable=True)
        return self._arrays[key]

    def _item_slots(self, key: Hashable, count: int) -> list[Slot]:
        if key not in self._items:
            forms = self._form.items.setdefault(key, [Form() for _ in range(count)])
            self._items[key] = [
                Slot(self._ctx, self._name, form, self._mark, self._in_loop, self._read_first)
                for form in forms
            ]
        return self._items[key]

    def _write_reference(self, case: Array | Compound) -> None:
        ctx, key = self._ctx, key_of(case)
        if isinstance(case, Array):
            source = arrays.descriptor(ctx, case, self._form.layouts[key].order)
            ctx.assign(self._array_variable(key, case.dtype), source)
        else:
            items: Sequence[Value] = [arrays.settle(ctx, item, self._name) for item in case.items]
            for slot, item in zip(self._item_slots(key, len(items)), items, strict=True):
                slot.write(item)

    def _read_case(self, key: Hashable, example: Value) -> Value:
        if isinstance(example, Scalar):
            return self._read_number(example)
        if isinstance(example, Array):
            return self._read_array(key, example)
        if isinstance(example, Compound):
            slots = self._item_slots(key, len(example.items))
            return with_items(example, [slot.read() for slot in slots])
        return example

    def _read_number(self, example: Scalar) -> Scalar:
        held = self._number_variables(mixtures.storage_of(example.kind))
        parts: tuple[Expr, ...] = held
        if example.kind == PY_INT and self._form.range:
            low, high = self._form.range
            self._ctx.oracle.bound(held[0], low, high)
            first, form = self._first_int, self._form
            if first is not None:
                for moves, pair in ((form.rises, (held[0], first)), (form.falls, (first, held[0]))):
                    if not moves:
                        self._ctx.oracle.always(make.at_most(*pair))
            parts = (make.const(low),) if low == high else held
        general = self._general()
        return mixtures.case(
            example.kind, parts, general, general and self._number_variables(general)
        )

    def _read_array(self, key: Hashable, example: Array) -> Array:
        ctx, layout = self._ctx, self._form.layouts[key]
        variable = self._array_variable(key, example.dtype)
        base = ctx.array(variable.type, variable, self._name)
        shape: list[Expr] = []
        for place, axis in enumerate(layout.order):
            if axis in layout.varying or key not in self._shapes:
                shape.append(Extent(base, place))
            else:
                shape.append(self._shapes[key][axis])
                ctx.oracle.define(Extent(base, place), shape[-1])
        array = arrays.whole(base, example.dtype, shape, layout.order)
        return replace(array, writeable=example.writeable)


def is_outer(ctx: Context, value: Value, mark: int) -> bool:
    return predates(ctx, sources_of(value), mark)
