"""Which values differ among the iterations of a loop whose iterations are lanes."""

from __future__ import annotations

from collections.abc import Sequence

from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    Assign,
    Block,
    Body,
    Expr,
    Extent,
    Let,
    Loop,
    Op,
    Source,
    Stmt,
    Stride,
    Variable,
)
from offloom.ir.traverse import bodies, children, early_exit, operands, walk

Box = tuple[int, ...] | None
"""The largest counts of some nests of inner loops, if all are constant."""


def box_around(counts: Sequence[Expr], others: Box = ()) -> Box:
    known = [count for count in map(make.integer_of, counts) if count is not None]
    if others is None or len(known) < len(counts):
        return None
    return tuple(max(*pair, 1) for pair in zip(known, others or known, strict=True))


class Lanes:
    """`varying` may hold more that differs to begin with."""

    def __init__(self, loop: Loop, varying: frozenset[Variable] = frozenset()) -> None:
        self.index = loop.index
        self.varying = {loop.index, *varying}
        self._depths: dict[Variable, int] = {}
        count = 0
        while count != len(self.varying):
            count = len(self.varying)
            self._visit(loop.body, 0)

    def _visit(self, body: Body, depth: int) -> None:
        """The depth counts the statements around it at which lanes part."""
        for stmt in body:
            varies = self.varies(*operands(stmt))
            if isinstance(stmt, Let):
                self._depths[stmt.variable] = depth
                varies = varies or isinstance(stmt.value, Alloc)
            elif isinstance(stmt, Assign):
                varies = varies or self._depths.get(stmt.variable, -1) < depth
            if varies and isinstance(stmt, Let | Assign | Loop):
                self.varying.add(stmt.index if isinstance(stmt, Loop) else stmt.variable)
            for inner in bodies(stmt):
                self._visit(inner, depth + self.part_at(stmt))
            if not isinstance(stmt, Let | Assign) and (made := getattr(stmt, "variable", None)):
                self.varying.add(made)

    def part_at(self, stmt: Stmt) -> bool:
        """Whether the lanes may go different ways through a statement that has bodies."""
        if self.varies(*operands(stmt)):
            return True
        is_left = isinstance(stmt, Block) or early_exit((stmt,))
        inner = (own for own in walk([stmt]) if bodies(own)) if is_left else ()
        return any(self.varies(*operands(own)) and early_exit((own,)) for own in inner)

    def varies(self, *values: Source) -> bool:
        parts = list(values)
        for part in parts:
            if type(part) is not Op and part in self.varying:
                return True
            if not isinstance(part, Extent | Stride):
                parts += children(part)
        return False

    def parts(self, index: Expr) -> tuple[Expr, Expr]:
        """A subscript as a sum of what all lanes share and of the rest, if it is written so."""
        if not self.varies(index):
            return index, make.ZERO
        if isinstance(index, Op) and index.name == "add" and not self.varies(index.args[0]):
            return index.args[0], index.args[1]
        return make.ZERO, index
