"""Subscripts of arrays and sequences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from offloom.frontend.python import arrays, lists, masks, numbers, positions, ufuncs
from offloom.frontend.python.context import Context
from offloom.frontend.python.flow import by_case
from offloom.frontend.python.selections import Selection
from offloom.frontend.python.values import (
    NONE,
    UNBOUND,
    Array,
    Arraylike,
    Flat,
    Items,
    Keywords,
    Lazy,
    List,
    Mixed,
    Range,
    Scalar,
    Slice,
    Static,
    Value,
    cases_of,
    describe,
    element_type,
    integer,
    is_number,
    known_number,
)
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import Expr
from offloom.ir.types import INDEX
from offloom.library import grids, sequences, updates

_ELLIPSIS = Static(Ellipsis)
_EVERYTHING = Slice((NONE, NONE, NONE))


def _needs_cases(key: Value) -> bool:
    return isinstance(key, Mixed) and not is_number(key)


def get(ctx: Context, container: Value, key: Value) -> Value:
    if isinstance(container, Mixed):
        return by_case(ctx, lambda case: get(ctx, case, key), container)
    if _needs_cases(key):
        return by_case(ctx, lambda case: get(ctx, container, case), key)
    match container:
        case Array() | Lazy():
            return _Subscript(ctx, arrays.stored(ctx, container), key).get()
        case Flat():
            return by_case(ctx, partial(ctx.call, Static(updates.get_flat), container.array), key)
        case Scalar() if not container.kind.python:
            return get(ctx, ufuncs.as_array(ctx, container), key)
        case Items() | List() | Range() if isinstance(key, Slice):
            return _slice_of_sequence(ctx, container, key)
        case Items(items):
            return lists.pick(ctx, items, _position(ctx, key, make.const(len(items))))
        case List():
            return lists.get(ctx, container, _position(ctx, key, lists.length(ctx, container)))
        case Range():
            start, step, length = positions.of_range(ctx, container)
            return integer(make.add(start, make.mul(_position(ctx, key, length), step)))
        case Keywords(items, names) if isinstance(key, Static):
            if key.obj not in names:
                ctx.fail_like(KeyError(key.obj))
            return items[names.index(key.obj)]
        case Static(dict()):
            return _entry(ctx, container, key)
        case Static(obj) if id(obj) in grids.SUBSCRIPTED:
            return ctx.call(Static(grids.SUBSCRIPTED[id(obj)]), key)
        case Static(obj) if obj is not None:
            ctx.refuse(f"{describe(container)} cannot be indexed", "Index it before the call.")
    ctx.fail(TypeError, f"{describe(container)} object is not subscriptable")


def put(ctx: Context, container: Value, key: Value, value: Value) -> Value:
    if isinstance(container, Mixed):
        return by_case(ctx, lambda case: put(ctx, case, key, value), container)
    if _needs_cases(key):
        return by_case(ctx, lambda case: put(ctx, container, case, value), key)
    if isinstance(container, Array | Lazy):
        array = arrays.stored(ctx, container)
        ufuncs.require_writeable(ctx, array)
        _Subscript(ctx, array, key).put(value)
    elif isinstance(container, Flat):
        by_case(ctx, partial(ctx.call, Static(updates.put_flat), container.array), key, value)
    elif isinstance(container, List) or (isinstance(container, Items) and container.is_list):
        if isinstance(key, Slice):
            ctx.refuse("a slice of a list cannot be assigned", "Assign its items in a loop.")
        items = lists.changeable(ctx, container)
        lists.initialize(ctx, items, _position(ctx, key, lists.length(ctx, items)), value)
    elif isinstance(container, Static) and container.register is not None:
        ctx.refuse(f"items of {describe(container)} cannot be assigned", "Use a NumPy array.")
    else:
        ctx.fail(TypeError, f"{describe(container)} object does not support item assignment")
    return NONE


def _position(ctx: Context, key: Value, length: Expr) -> Expr:
    return positions.position(ctx, numbers.as_index(ctx, key), length)


def _entry(ctx: Context, mapping: Static, key: Value) -> Value:
    name = key.obj if isinstance(key, Static) else known_number(key)
    if type(mapping.obj) is not dict or type(name) not in (str, int):
        ctx.refuse(
            "a dictionary can only be read, and only with constant strings or integers as keys",
            "Use an array indexed by the key.",
        )
    found = ctx.inputs.follow("item", mapping, name)
    if found == UNBOUND:
        ctx.fail_like(KeyError(name))
    return found


def _slice_of_sequence(ctx: Context, sequence: Items | List | Range, cut: Slice) -> Value:
    if isinstance(sequence, Items):
        bounds = [item if item == NONE else ctx.inputs.fix(item) for item in cut.items]
        if all(item == NONE or known_number(item) is not None for item in bounds):
            known = [None if b == NONE else numbers.known_int(ctx, b, "a bound") for b in bounds]
            if known[2] == 0:
                ctx.fail(ValueError, "slice step cannot be zero")
            items = sequence.items[slice(*known)]
            return (
                lists.literal(ctx, items, (ctx.path, ctx.span))
                if sequence.is_list
                else Items(items)
            )
        if not sequence.is_list:
            ctx.refuse("a tuple can only be sliced at constant positions", "Use a NumPy array.")
    if isinstance(sequence, Range):
        ctx.refuse("a range cannot be sliced", "Give range its start, stop and step.")
    length = (
        lists.length(ctx, sequence)
        if isinstance(sequence, List)
        else make.const(len(sequence.items))
    )
    chosen = positions.of_slice(ctx, cut, length)
    return ctx.call(Static(sequences.take), sequence, *map(integer, chosen))


def _is_mask(key: Value) -> bool:
    return isinstance(key, Array | Lazy) and key.dtype == "bool" and bool(key.shape)


def _check_mask(ctx: Context, mask: Sequence[Expr], shape: Sequence[Expr]) -> None:
    matches = make.all_of(*map(make.equal, mask, shape))
    if not ctx.oracle.expects(matches):
        message = "boolean index of shape {} did not match the indexed axes, of shape {}"
        ctx.check(matches, IndexError, message, mask, shape)


class _Subscript:
    """A view, and the one mask or the arrays of integers that pick from it."""

    def __init__(self, ctx: Context, array: Array, key: Value) -> None:
        self.ctx = ctx
        is_tuple = isinstance(key, Items) and not key.is_list
        given = [
            self._normalized(k)
            for k in (key.items if isinstance(key, Items) and is_tuple else [key])
        ]
        keys = self._padded(given, len(array.shape))
        tables = [k for k in keys if isinstance(k, Array | Lazy)]
        fancy = len(tables) > 1 or not all(map(_is_mask, tables))
        self.mask: tuple[Arraylike, int] | None = None
        """With the first axis of the view that it covers."""
        self.is_only_mask = len(given) == len(keys) == len(tables) == 1
        origin, shape = [ZERO] * len(array.shape), []
        axes: list[tuple[int | None, Expr]] = []
        self.pickers: list[tuple[int, int, Value]] = []
        """An axis of the view, the same axis of the array, and the indices for it."""
        axis = 0
        for item in keys:
            if item == NONE:
                shape.append(ONE)
                axes.append((None, ZERO))
                continue
            if isinstance(item, Slice):
                origin[axis], step, length = positions.of_slice(ctx, item, array.shape[axis])
                shape.append(length)
                axes.append((array.axes[axis][0], make.mul(array.axes[axis][1], step)))
            elif fancy:
                for indices in self._index_arrays(item, array.shape[axis:]):
                    self.pickers.append((len(shape), axis, indices))
                    shape.append(array.shape[axis])
                    axes.append(array.axes[axis])
                    axis += 1
                continue
            elif isinstance(item, Array | Lazy):
                covered = slice(axis, axis := axis + len(item.shape))
                _check_mask(ctx, item.shape, array.shape[covered])
                self.mask = item, len(shape)
                shape += item.shape
                axes += array.axes[covered]
                continue
            else:
                index = numbers.as_index(ctx, item, IndexError)
                origin[axis] = positions.position(ctx, index, array.shape[axis], axis)
            axis += 1
        start = tuple(map(ctx.freeze, arrays.locate(array, origin)))
        self.view = replace(array, shape=tuple(shape), origin=start, axes=tuple(axes))
        self.is_element = not shape and _ELLIPSIS not in given
        picking = [n for n, k in enumerate(given) if not isinstance(k, Slice | Static)]
        self.adjacent = not picking or picking[-1] - picking[0] < len(picking)

    def _normalized(self, key: Value) -> Value:
        ctx = self.ctx
        if isinstance(key, Items | List | Range):
            key = lists.to_array(ctx, key, "int64" if key == replace(key, items=()) else None)
        if isinstance(key, Array | Lazy) and key.shape:
            if element_type(key.dtype).is_float:
                ctx.fail(IndexError, "arrays used as indices must be of integer (or boolean) type")
            return key if _is_mask(key) else arrays.stored(ctx, key)
        if any(getattr(case, "dtype", "") == "bool" for _, case in cases_of(key)):
            ctx.refuse("a single True or False cannot index an array", "Convert it with int(...).")
        if isinstance(key, Static) and key not in (NONE, _ELLIPSIS):
            ctx.fail(IndexError, f"{describe(key)} is not a valid index")
        if _needs_cases(key):
            ctx.refuse("this index is a number on one path only", "Give it one type.")
        return numbers.as_scalar(ctx, key) if isinstance(key, Array | Lazy) else key

    def _padded(self, keys: list[Value], ndim: int) -> list[Value]:
        used = sum(
            len(key.shape)
            if isinstance(key, Array | Lazy) and _is_mask(key)
            else not isinstance(key, Static)
            for key in keys
        )
        if used > ndim:
            message = f"too many indices: the array is {ndim}-dimensional, but {used} were given"
            self.ctx.fail(IndexError, message)
        if keys.count(_ELLIPSIS) > 1:
            self.ctx.fail(IndexError, "an index can only have a single ellipsis")
        at = keys.index(_ELLIPSIS) if _ELLIPSIS in keys else len(keys)
        return [*keys[:at], *[_EVERYTHING] * (ndim - used), *keys[at + 1 :]]

    def _index_arrays(self, key: Value, extents: Sequence[Expr]) -> Sequence[Value]:
        if not isinstance(key, Array | Lazy):
            index = numbers.as_index(self.ctx, key, IndexError)
            return [integer(positions.position(self.ctx, index, extents[0]))]
        if not _is_mask(key):
            return [key]
        _check_mask(self.ctx, key.shape, extents[: len(key.shape)])
        found = self.ctx.call(Static(np.nonzero), key)
        assert isinstance(found, Items)
        return found.items

    def _picked(self) -> tuple[arrays.Shape, Callable[[Sequence[Expr]], list[Expr]]]:
        """The shape of the selection, and a map from its indices to the view's."""
        ctx, view = self.ctx, self.view
        sources = [ufuncs.as_array(ctx, indices) for _, _, indices in self.pickers]
        common = arrays.common_shape(ctx, [source.shape for source in sources], IndexError)
        sources = [arrays.stretch(ctx, source, common) for source in sources]
        picked = [place for place, _, _ in self.pickers]
        others = [place for place in range(len(view.shape)) if place not in picked]
        at = picked[0] if self.adjacent else 0
        rest = [view.shape[place] for place in others]

        def locate(indices: Sequence[Expr]) -> list[Expr]:
            place = dict(zip(others, (*indices[:at], *indices[at + len(common) :]), strict=True))
            for (own, axis, _), source in zip(self.pickers, sources, strict=True):
                loaded = arrays.element(source, indices[at : at + len(common)]).expr
                index = ctx.freeze(make.cast(loaded, INDEX))
                place[own] = positions.position(ctx, index, view.shape[own], axis)
            return [place[own] for own in range(len(view.shape))]

        return (*rest[:at], *common, *rest[at:]), locate

    def _selection(self, flags: Arraylike, axis: int) -> Selection:
        selection = Selection(self.view, masks.counted(self.ctx, flags), axis)
        if self.adjacent:
            return selection
        order = sorted(range(len(self.view.shape)), key=lambda a: a not in selection.covered)
        return selection._replace(source=arrays.transpose(self.view, order), axis=0)

    def _put_selected(self, selection: Selection, value: Value) -> Value:
        ctx = self.ctx
        if _needs_cases(value):
            return by_case(ctx, partial(self._put_selected, selection), value)
        if isinstance(value, Items | List | Range):
            value = lists.to_array(ctx, value, self.view.dtype)
        if self.is_only_mask and isinstance(value, Array | Lazy) and len(value.shape) > 1:
            ctx.fail(
                TypeError, "boolean array indexing assignment requires a 0 or 1-dimensional input"
            )
        masks.put(ctx, selection, ufuncs.as_elements(ctx, value, self.view.dtype, selection.shape))
        return NONE

    def get(self) -> Value:
        ctx, view = self.ctx, self.view
        if self.mask:
            return masks.get(ctx, self._selection(*self.mask))
        if self.is_element:
            return numbers.frozen(ctx, arrays.element(view, ()))
        if not self.pickers:
            return view
        shape, locate = self._picked()
        # As in NumPy, the axes of the index arrays are outermost in memory.
        picked = len(shape) - len(view.shape) + len(self.pickers)
        at = self.pickers[0][0] if self.adjacent else 0
        ranks = tuple(axis - len(shape) * (at <= axis < at + picked) for axis in range(len(shape)))
        return arrays.copy(
            ctx, Lazy(view.dtype, shape, ranks, lambda place: arrays.element(view, locate(place)))
        )

    def put(self, value: Value) -> None:
        ctx, view = self.ctx, self.view
        if self.mask:
            self._put_selected(self._selection(*self.mask), value)
        elif self.is_element:
            arrays.put(ctx, view, (), numbers.for_element(ctx, value, view.dtype))
        elif not self.pickers:
            ufuncs.assign(ctx, view, value)
        else:
            self.pickers = [
                (
                    own,
                    axis,
                    arrays.apart_from(ctx, indices, view)
                    if isinstance(indices, Array)
                    else indices,
                )
                for own, axis, indices in self.pickers
            ]
            shape, locate = self._picked()
            source = ufuncs.as_elements(ctx, value, view.dtype, shape)
            source = source if is_number(value) else arrays.apart_from(ctx, source, view)
            with arrays.each_index(ctx, shape, arrays.row_major(len(shape))) as at:
                arrays.put(ctx, view, locate(at), arrays.element(source, at))
