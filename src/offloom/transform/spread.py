"""Let successive iterations of a histogram update different copies of it.

Otherwise an update waits for the one before whenever both hit one bin, as is usual in images.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from offloom.analysis.reductions import combine, identity
from offloom.ir import make
from offloom.ir.make import ZERO, const
from offloom.ir.nodes import ArrayVar, Body, Expr, Extent, Load, Loop
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone, rewrite_body
from offloom.transform.interleave import strips


def over_copies(
    loop: Loop, array: ArrayVar, operator: str, count: int, most_bins: int, when: Expr
) -> Body:
    """For an array with one axis. `when` must imply that it has no more than `most_bins`."""
    code, element = Sketch(loop.span), array.type.element
    when = code.let("spreads", when)
    bins = code.let("bins", make.select(when, Extent(array, 0), ZERO))
    # The padding keeps a bin of one copy from looking like another's to the processor.
    copies = code.array("copies", element, (const(count), const(most_bins + 24)), "private")

    def in_copy(copy: int, node: Any) -> Any:
        is_own = type(node) is Load and node.array is array
        return Load(copies, (const(copy), *node.indices)) if is_own else node

    with code.loop("bin", ZERO, bins, rare=True) as at:
        for copy in range(count):
            code.store(copies, (const(copy), at), identity(operator, element))
    with strips(loop, count, code, when) as indices:
        for copy, index in enumerate(indices):
            code.emit(*clone(rewrite_body(loop.body, partial(in_copy, copy)), {loop.index: index}))
    with code.loop("bin", ZERO, bins, rare=True) as at:
        total: Expr = Load(array, (at,))
        for copy in range(count):
            total = combine(operator, total, Load(copies, (const(copy), at)))
        code.store(array, (at,), total)
    return code.body
