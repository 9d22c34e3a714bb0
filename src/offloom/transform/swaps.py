"""Turn a loop's swaps of arrays into swaps of numbers, which a kernel can hand back to the host."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from offloom.analysis.aliasing import bindings, with_sources
from offloom.ir import make
from offloom.ir.make import const
from offloom.ir.nodes import ArrayVar, Assign, Body, If, Let, Loop, Stmt, Var, View
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    defined_in,
    map_bodies,
    operands,
    replacing,
    rewrite_operands,
    substitute,
    used_in,
    variables,
    walk,
)
from offloom.ir.types import INDEX


class Numbered(NamedTuple):
    before: Body
    body: Body
    after: Body
    """Points the variables at the arrays that they have come to stand for."""


def numbered(body: Body) -> Numbered | None:
    """None if it points a variable at anything but an array from outside, of the same type."""
    inside, span = defined_in(body), body[0].span
    given = [(v, getattr(s, "value", None)) for s in walk(body) for v, _ in bindings(s)]
    renamed = [(v, source) for v, source in given if v.mutable or not isinstance(source, View)]
    choices = {v: with_sources([v], body) - inside for v, _ in renamed}
    if not all(
        isinstance(source, ArrayVar)
        and source.type == v.type
        and (source in choices or source not in inside)
        for v, source in renamed
    ):
        return None
    outer = sorted(set[ArrayVar]().union(*choices.values()), key=lambda array: array.serial)
    number = {array: const(at) for at, array in enumerate(outer)}
    tags: dict[Any, Var] = {v: Var(v.name, INDEX, v.mutable) for v in choices}

    def looked_up(used: list[Any], code: Sketch) -> dict[Any, Any]:
        own = {v: ArrayVar(v.name, v.type, True) for v in used if v in tags}
        for variable, copy in own.items():
            first, *others = (array for array in outer if array in choices[variable])
            code.emit(Let(copy, first, span))
            for other in others:
                is_it = make.equal(tags[variable], number[other])
                code.emit(If(is_it, (Assign(copy, other, span),), (), span))
        return own

    def visit(stmts: Body) -> Iterator[Stmt]:
        for stmt in stmts:
            if isinstance(stmt, Let | Assign) and stmt.variable in tags:
                assert isinstance(stmt.value, ArrayVar)
                value = tags.get(stmt.value) or number[stmt.value]
                yield type(stmt)(tags[stmt.variable], value, stmt.span)
                continue
            code = Sketch(span)
            stmt = rewrite_operands(stmt, replacing(looked_up(variables(*operands(stmt)), code)))
            yield from code.body
            if isinstance(stmt, Loop) and not any(
                v in tags for s in walk([stmt]) for v, _ in bindings(s)
            ):
                code = Sketch(span)
                rest = substitute(stmt.body, looked_up(used_in(stmt.body), code))
                yield replace(stmt, body=(*code.body, *rest))
            else:
                yield map_bodies(stmt, lambda inner: tuple(visit(inner)))

    after, changed = Sketch(span), [array for array in outer if array in tags]
    after.emit(*[Assign(v, copy, span) for v, copy in looked_up(changed, after).items()])
    before = tuple(Let(tags[array], number[array], span) for array in changed)
    return Numbered(before, tuple(visit(body)), after.body)
