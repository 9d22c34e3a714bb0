"""Drop the test for NaN from running extremes that cannot be NaN, which makes them reductions."""

from __future__ import annotations

from dataclasses import replace

from offloom.analysis.reductions import ORDERED, combine, wins
from offloom.ir import make
from offloom.ir.nodes import Assign, Body, Const, Expr, Let, Op, Source, Var
from offloom.ir.traverse import map_statements, walk


def with_plain_extremes(body: Body) -> Body:
    """Of variables that are only given constants, and `fmax` or `fmin` of themselves."""
    found: dict[object, Expr] = {}
    declared, spoilt = set[object](), set[object]()
    for stmt in walk(body):
        if isinstance(stmt, Let | Assign) and isinstance(best := stmt.variable, Var):
            if isinstance(stmt, Let):
                declared.add(best)
            if plain := _without_test(best, stmt.value):
                found[stmt] = plain
            elif not (isinstance(stmt.value, Const) and stmt.value.value == stmt.value.value):
                spoilt.add(best)
    sure = declared - spoilt
    return map_statements(
        body,
        lambda s: [
            replace(s, value=found[s])
            if isinstance(s, Assign) and s in found and s.variable in sure
            else s
        ],
    )


def _without_test(best: Var, value: Source | None) -> Expr | None:
    match value:
        case Op("select", (test, new, old)) if old is best and best.type.is_float:
            for name in sorted(ORDERED):
                if test == make.any_of(wins(name, best, new), make.is_nan(best)):
                    return combine(name, best, new)
    return None
