"""Find the races among an explicit kernel's groups or lanes that are plain to see."""

from __future__ import annotations

import math

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, accesses_in, deciders
from offloom.analysis.symbols import Symbols
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.nodes import Expr, Loop, Op, Store, Var, Variable
from offloom.ir.traverse import conjuncts, defined_in, is_stable, nodes, walk
from offloom.support.remarks import Refusal, quoted


def race_in(kernel: Loop) -> tuple[Loop, Refusal] | None:
    """The subscripts must be canonical."""
    inside = defined_in([kernel])
    for loop in walk([kernel]):
        if isinstance(loop, Loop) and loop.level and (race := _Iterations(loop, inside).race()):
            return loop, race
    return None


class _Iterations:
    def __init__(self, loop: Loop, inside: set[Variable]) -> None:
        self.loop, self.inside, self.own = loop, inside, defined_in(loop.body)
        self.lanes, self.symbols = Lanes(loop), Symbols(on_wrap=lambda _: None)

    def _difference(self, left: Expr, right: Expr) -> tuple[int | None, int | None]:
        """Its factor of the loop's index, and the rest, each if it is a constant."""
        whole = poly.minus(self.symbols.polynomial(left), self.symbols.polynomial(right))
        pace, rest = poly.split(whole, self.symbols.rank(self.loop.index))
        return poly.value_of(pace), poly.value_of(rest)

    def _reach(self, access: Access) -> int:
        """How many iterations in a row surely make it. A bound from the arguments allows two."""
        tests = deciders(access.path)
        if tests is None or access.array in self.own:
            return 0
        count = make.integer_of(self.loop.stop)
        low, high, most = 0, math.inf if count is None else count, 2 if count is None else count
        for test in (part for own in tests for part in conjuncts(own) if self.lanes.varies(part)):
            if not (isinstance(test, Op) and test.name in ("lt", "le") and is_stable(test)):
                return 0
            pace, rest = self._difference(*test.args)
            if pace and rest is not None:
                rest -= test.name == "le"
                high = min(high, -(rest // pace)) if pace > 0 else high
                low = max(low, rest // -pace + 1) if pace < 0 else low
            elif (pace or 0) > 0 and any(
                isinstance(node, Var) and node not in self.inside for node in nodes(test)
            ):
                most = min(most, 2)
            else:
                return 0
        return int(min(high - low, most))

    def race(self) -> Refusal | None:
        sure = [(a, n) for a in accesses_in(self.loop.body) if (n := self._reach(a)) > 1]
        for write, count in sure:
            if write.writes and isinstance(write.stmt, Store):
                for read, _ in sure:
                    is_read = read.array is write.array and not read.writes
                    if is_read and (reason := self._conflict(write, read, count)):
                        return Refusal(read.stmt.span, reason, True)
        return None

    def _conflict(self, write: Access, read: Access, count: int) -> str | None:
        assert isinstance(write.stmt, Store)
        who, varies = "lane" if self.loop.level == "inner" else "group", self.lanes.varies
        if not varies(*write.indices):
            if read.indices == write.indices and read.stmt is write.stmt:
                return f"all {who}s update one element in {quoted(write.stmt.span)}"
            if who == "group" and varies(write.stmt.value) and not varies(*read.indices):
                return f"all groups write and read the same elements of `{write.array.name}`"
        elif (read.path, read.indices[:-1]) == (write.path, write.indices[:-1]):
            pace, _ = self._difference(write.indices[-1], make.ZERO)
            drift, distance = self._difference(write.indices[-1], read.indices[-1])
            is_near = pace and distance and not distance % pace and abs(distance // pace) < count
            if is_near and drift == 0 and self.own.isdisjoint(nodes(*read.indices)):
                return f"{quoted(read.stmt.span)} reads what another {who} writes in this loop"
        return None
