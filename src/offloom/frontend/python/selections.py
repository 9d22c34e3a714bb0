"""Arrays that a mask selected, seen as the elements that they came from.

`a[mask]` is always compacted, but it is remembered as `a` and `mask` until either may have changed,
and so are elementwise results of it. A reduction, or an assignment through the same mask, works on
that form instead. If nothing else reads the compacted array, it is dead code.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from offloom.frontend.python.context import Context
from offloom.frontend.python.recollection import leaves
from offloom.frontend.python.values import Array, Arraylike, Scalar
from offloom.ir.nodes import Expr

T = TypeVar("T")

_MOST_OPERANDS = 64
"""A named result is computed again wherever it is used, which must not grow without limit."""


@dataclass(frozen=True, eq=False)
class Mask:
    flags: Array
    count: Expr


class Selection(NamedTuple):
    """The elements of `source` where the mask is true. It covers the axes from `axis` on."""

    source: Arraylike
    mask: Mask
    axis: int

    @property
    def covered(self) -> range:
        return range(self.axis, self.axis + len(self.mask.flags.shape))

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.compacted(self.source.shape, self.mask.count)

    def compacted(self, axes: tuple[T, ...], one: T) -> tuple[T, ...]:
        """Something for each axis of the source, with one item for all the covered axes."""
        return (*axes[: self.axis], one, *axes[self.covered.stop :])

    def expanded(self, axes: tuple[T, ...], several: tuple[T, ...]) -> tuple[T, ...]:
        """The reverse of `compacted`."""
        return (*axes[: self.axis], *several, *axes[self.axis + 1 :])


def remember(ctx: Context, compacted: Array, selection: Selection) -> None:
    if len(list(leaves(selection.source))) <= _MOST_OPERANDS:
        about = (compacted, selection.source, selection.mask.flags)
        ctx.known.keep(compacted, selection, about, ctx.loop_depth)


def behind(ctx: Context, value: Arraylike) -> Selection | None:
    """The selection that has the same elements as the value, if one is known."""
    if ctx.known:
        for leaf in leaves(value):
            if isinstance(leaf, Array) and (found := ctx.known.find(leaf, ctx.loop_depth)):
                source = spread(ctx, value, found)
                return found._replace(source=source) if source else None
    return None


def spread(ctx: Context, value: Arraylike, like: Selection) -> Arraylike | None:
    """A value of the selection's shape, as one of its source's shape from which it is selected."""
    shape = like.source.shape
    if isinstance(value, Array):
        if (move := value.axes[like.axis])[0] is None:
            axes = like.expanded(value.axes, (move,) * len(like.covered))
            return replace(value, shape=shape, axes=axes)
        own: Selection | None = ctx.known.find(value, ctx.loop_depth)
        if own and (own.mask, own.axis) == (like.mask, like.axis):
            return replace(own.source, shape=shape)
        return None
    operands = [o if isinstance(o, Scalar) else spread(ctx, o, like) for o in value.operands]
    if not operands or None in operands:
        return None
    return replace(value, shape=shape, ranks=like.source.ranks, operands=[*filter(None, operands)])
