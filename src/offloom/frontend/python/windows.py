"""Views of one array that differ only in their bounds, which can travel as integers."""

from __future__ import annotations

from dataclasses import replace

from offloom.frontend.python.values import Array, Items, Scalar, Value, integers
from offloom.ir.nodes import Expr


def _bounds(view: Value) -> list[Expr]:
    assert isinstance(view, Array)
    return [*view.shape, *view.origin, *(step for _, step in view.axes)]


def differences(*values: Value) -> set[int] | None:
    """The places of the bounds that are not the same in all; None if they are not such views."""
    views = [value for value in values if isinstance(value, Array) and not value.base.mutable]
    layouts = {(v.base, v.dtype, v.writeable, *(axis for axis, _ in v.axes)) for v in views}
    if len(views) < len(values) or len(layouts) > 1:
        return None
    return {at for at, own in enumerate(zip(*map(_bounds, views), strict=True)) if len({*own}) > 1}


def numbers(view: Value, places: set[int]) -> Value:
    return integers([_bounds(view)[at] for at in sorted(places)])


def moved(view: Value, places: set[int], new: Value) -> Value:
    """With other `numbers`."""
    assert isinstance(view, Array) and isinstance(new, Items)
    exprs = (item.expr for item in new.items if isinstance(item, Scalar))
    given = dict(zip(sorted(places), exprs, strict=True))
    bounds = iter([given.get(at, old) for at, old in enumerate(_bounds(view))])
    shape, origin = (tuple(next(bounds) for _ in own) for own in (view.shape, view.origin))
    axes = tuple((axis, next(bounds)) for axis, _ in view.axes)
    return replace(view, shape=shape, origin=origin, axes=axes)
