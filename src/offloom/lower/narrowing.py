"""Give a kernel's indices the type `OFFSET` wherever 32 bits hold them, if all sizes are modest.

The host tests that at each launch. Where it does not hold, the same code is built with 64 bits.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offloom.analysis.polynomial import Interval
from offloom.ir import make
from offloom.ir.nodes import LARGEST_MODEST, Body, Const, Expr, Let, Loop, Op, Stmt, Var, Variable
from offloom.ir.operations import COMPARISONS
from offloom.ir.traverse import map_bodies, rewrite, rewrite_operands
from offloom.ir.types import BOOL, INDEX, OFFSET

_LIMIT = 2**31 - 1
_SIZE = -LARGEST_MODEST, LARGEST_MODEST
_POSITION = -LARGEST_MODEST, LARGEST_MODEST + 2**20
_MOST_LANES = 1024
_KERNEL_VALUES = {"group": (0, LARGEST_MODEST)} | dict.fromkeys(
    ("lane", "lanes", "row", "rows"), (0, _MOST_LANES)
)


def narrow(
    body: Body, parameters: tuple[Variable, ...], promises: Mapping[Var, tuple[Expr, ...]]
) -> Body:
    """Each promised variable is a position in the grid, or else lies between the bounds given."""
    return _Narrowing(parameters, promises).body(body)


class _Narrowing:
    def __init__(
        self, parameters: tuple[Variable, ...], promises: Mapping[Var, tuple[Expr, ...]]
    ) -> None:
        self.promises = promises
        self.ranges: dict[Expr, Interval] = {}
        """Of the expressions of type `OFFSET`."""
        self.renamed: dict[Any, Expr] = {
            parameter: self._widened(Op("cast", (parameter,), OFFSET), _SIZE)
            for parameter in parameters
            if isinstance(parameter, Var) and parameter.type is INDEX
        }
        self.trusted = False

    def _widened(self, value: Expr, range: Interval) -> Expr:
        self.ranges[value] = range
        return Op("cast", (value,), INDEX)

    def _narrowed(self, value: Expr) -> tuple[Expr, Interval] | None:
        if isinstance(value, Const) and value.type is INDEX and abs(value.value) <= _LIMIT:
            return Const(value.value, OFFSET), (int(value.value), int(value.value))
        if isinstance(value, Op) and value.name == "cast" and value.args[0] in self.ranges:
            return (value.args[0], self.ranges[value.args[0]]) if value.type is INDEX else None
        return None

    def _rule(self, node: Any) -> Any:
        if type(node) is not Op:
            return self.renamed.get(node, node) if type(node) is Var else node
        if node.name in _KERNEL_VALUES:
            return self._widened(Op("cast", (node,), OFFSET), _KERNEL_VALUES[node.name])
        kept = node.args[:1] if node.name == "select" else ()
        found = [self._narrowed(arg) for arg in node.args[len(kept) :]]
        if not found or None in found:
            return node
        args, ranges = zip(*filter(None, found), strict=True)
        if node.name == "cast":
            return make.cast(args[0], node.type)
        if node.name in COMPARISONS:
            return Op(node.name, args, BOOL)
        range = _range_after(node.name, ranges)
        if range is None or not (self.trusted or max(map(abs, range)) <= _LIMIT):
            return node
        range = max(range[0], -_LIMIT), min(range[1], _LIMIT)
        return self._widened(Op(node.name, (*kept, *args), OFFSET), range)

    def body(self, body: Body) -> Body:
        return tuple(map(self._statement, body))

    def _statement(self, original: Stmt) -> Stmt:
        promised = self._promised(original)
        self.trusted = promised is not None
        stmt = rewrite_operands(original, self._rule)
        self.trusted = False
        match stmt:
            case Let(Var(mutable=False) as variable, Op() | Const() as value) if (
                found := self._narrowed(value)
            ):
                stmt = Let(self._rename(variable, promised or found[1]), found[0], stmt.span)
            case Loop() if (start := self._narrowed(stmt.start)) and (
                stop := self._narrowed(stmt.stop)
            ):
                index = self._rename(stmt.index, (start[1][0], stop[1][1]))
                stmt = replace(stmt, index=index, start=start[0], stop=stop[0])
        return map_bodies(stmt, self.body)

    def _promised(self, stmt: Stmt) -> Interval | None:
        if not (
            isinstance(stmt, Let)
            and isinstance(stmt.variable, Var)
            and stmt.variable in self.promises
        ):
            return None
        bounds = [
            self._narrowed(rewrite(bound, self._rule)) for bound in self.promises[stmt.variable]
        ]
        if None in bounds:
            return None
        ends = [end for bound in filter(None, bounds) for end in bound[1]] or _POSITION
        low, high = min(0, *ends), max(ends) + 2**16
        return (low, high) if max(-low, high) <= _LIMIT else None

    def _rename(self, variable: Var, range: Interval) -> Var:
        new = Var(variable.name, OFFSET)
        self.renamed[variable] = self._widened(new, range)
        return new


def _range_after(name: str, ranges: tuple[Interval, ...]) -> Interval | None:
    (low, high), (other_low, other_high) = ranges[0], ranges[-1]
    match name:
        case "add":
            return low + other_low, high + other_high
        case "sub":
            return low - other_high, high - other_low
        case "mul":
            corners = [a * b for a in (low, high) for b in (other_low, other_high)]
            return min(corners), max(corners)
        case "min":
            return min(low, other_low), min(high, other_high)
        case "max":
            return max(low, other_low), max(high, other_high)
        case "select":
            return min(low, other_low), max(high, other_high)
        case "neg" | "abs" | "floordiv":
            return -max(-low, high), max(-low, high)
        case "quotient":
            return 0, max(high, 0) // max(other_low, 1)
        case "mod" | "remainder":
            return min(other_low, 0) * (name == "mod"), max(other_high, 0)
        case "shr" if 0 <= other_low <= other_high < 31:
            return min(low, 0), max(high, 0)
        case "and" if other_low >= 0:
            return 0, other_high
    return None
