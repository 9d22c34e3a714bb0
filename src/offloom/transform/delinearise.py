"""Recover the axes of arrays that C indexes as `a[i * n + j]`.

An array gets an axis only if, given guards on the parameters, every index stays within its row.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, accesses_in, enter
from offloom.analysis.facts import Claims, Facts
from offloom.analysis.polynomial import Polynomial
from offloom.analysis.symbols import FIRST_LOCAL
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Expr, Extent, Function, Let, Load, Loop, View
from offloom.ir.traverse import is_stable, rewrite_body, walk
from offloom.ir.types import ArrayType
from offloom.support.span import NOWHERE

_SHORTEST_ROW = 8
_MOST_AXES = 4


def delinearise(function: Function, origins: Mapping[ArrayVar, Expr]) -> Function:
    """`origins` are the elements at which the arrays' first rows start."""
    facts = Facts.at_entry(function)
    facts.define_all(function.body)
    indices = {facts.symbols.rank(s.index) for s in walk(function.body) if isinstance(s, Loop)}
    everything = list(accesses_in(function.body))
    guards, views = dict.fromkeys(function.guards), []
    loads: dict[Any, Load] = {}
    for array, origin in origins.items():
        accesses = [access for access in everything if access.array is array]
        if not all(is_stable(access.indices[0]) for access in accesses):
            continue
        start = facts.symbols.polynomial(origin)
        axes = [[poly.minus(facts.symbols.polynomial(a.indices[0]), start)] for a in accesses]
        lengths: list[Expr] = []
        needed: list[Expr | None] = []
        while len(lengths) + 1 < _MOST_AXES and (row := _row([own[0] for own in axes], indices)):
            length, split = facts.symbols.expression(row), [_divided(own[0], row) for own in axes]
            more = _guards(facts, accesses, [column for _, column in split], length)
            if None in more:
                break
            axes = [[*parts, *own[1:]] for parts, own in zip(split, axes, strict=True)]
            lengths.insert(0, length)
            needed += more
        needed += _guards(facts, accesses, [own[0] for own in axes], None) if lengths else ()
        if lengths and None not in needed:
            guards |= dict.fromkeys(filter(None, needed))
            views.append(view := _view(array, origin, lengths))
            assert isinstance(view.variable, ArrayVar)
            for access, own in zip(accesses, axes, strict=True):
                new = Load(view.variable, tuple(map(facts.symbols.expression, own)))
                loads[Load(array, access.indices)] = new
    body = rewrite_body(function.body, lambda node: loads.get(node, node))
    return replace(function, body=(*views, *body), guards=tuple(guards))


def _row(subscripts: list[Polynomial], indices: set[int]) -> Polynomial | None:
    """The likeliest length of a row: the parameter or the number that multiplies most indices."""
    moving = [(m, c) for own in subscripts for m, c in own.items() if indices.intersection(m)]
    factors = Counter(rank for monomial, _ in moving for rank in {*monomial} if rank < FIRST_LOCAL)
    if factors:
        return poly.unknown(factors.most_common(1)[0][0])
    steps = [abs(coefficient) for _, coefficient in moving if abs(coefficient) >= _SHORTEST_ROW]
    return poly.constant(min(steps)) if steps else None


def _divided(subscript: Polynomial, row: Polynomial) -> tuple[Polynomial, Polynomial]:
    if (length := poly.value_of(row)) is None:
        return poly.split(subscript, poly.highest(row))
    rows = {m: q for m, c in subscript.items() if (q := round(c / length))}
    return rows, poly.plus(subscript, rows, -length)


def _guards(
    facts: Facts, accesses: list[Access], indices: list[Polynomial], length: Expr | None
) -> list[Expr | None]:
    """On which the indices lie in their axis. None is where no test of the parameters would do."""

    def is_testable(claim: Polynomial) -> Claims | None:
        is_outer = poly.highest(claim) < FIRST_LOCAL and poly.value_of(claim) is None
        return [claim] if is_outer else None

    found: list[Expr | None] = []
    for access, index in zip(accesses, map(facts.symbols.expression, indices), strict=True):
        inside = make.within(index, make.ZERO, length) if length else make.at_most(make.ZERO, index)
        with facts.scope():
            enter(facts, access.path)
            claims = facts.derive(inside, is_testable)
            found += [None] if claims is None else map(facts.as_condition, claims)
    return found


def _view(array: ArrayVar, origin: Expr, lengths: list[Expr]) -> Let:
    size = make.op("max", make.product(lengths), make.ONE)
    shape = (make.pieces(make.trips(origin, Extent(array, 0)), size), *lengths)
    strides = make.dense_strides(shape)
    type = ArrayType(array.type.element, tuple(map(make.integer_of, strides)), True)
    return Let(ArrayVar(array.name, type), View(array, (origin,), shape, strides), NOWHERE)
