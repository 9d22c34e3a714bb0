"""Run a `prange` that has atomic operations or appends on the CPU's threads.

Each part appends to lists of its own, which are then joined in order. With too little work for
threads, a copy of the loop runs that needs none of this.
"""

from __future__ import annotations

from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    ArrayVar,
    Body,
    Call,
    Expr,
    Function,
    If,
    Let,
    Load,
    Loop,
    Stmt,
    Var,
    View,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import bodies, clone, map_statements
from offloom.ir.types import I64, INDEX
from offloom.lower.polls import insert_polls
from offloom.lower.threads import Split
from offloom.plan.planner import Planner
from offloom.plan.threads import MOST_PARTS, Homebound, parts_for
from offloom.transform import appends
from offloom.transform.enclose import for_one_thread

_WORDS = const(6)
"""That describe an array of up to two axes."""


def on_threads(loop: Loop, planner: Planner, failure: int) -> Body:
    code, alone = Sketch(loop.span), clone(for_one_thread((loop,)))
    if (wanted := parts_for(loop, planner, Homebound(Function("", (), ())))) is None:
        code.emit(*alone)
    else:
        split = Split(loop, parts := code.let("parts", wanted), failure)
        for items in appends.lists_of(loop):
            _join(split, items, failure)
        shared = map_statements(tuple(split.statements()), _unwrapped)
        code.emit(If(make.equal(parts, ONE), alone, shared, loop.span))
    return insert_polls(Function("", (), code.body), planner).body


def _unwrapped(stmt: Stmt) -> Body:
    return bodies(stmt)[0] if appends.is_append(stmt) else (stmt,)


def _join(split: Split, items: appends.Growing, failure: int) -> None:
    span = split.span
    before, closing, after = Sketch(span), Sketch(span), Sketch(span)
    counts = before.array("counts", INDEX, [const(MOST_PARTS)], "private")
    tables = [
        before.array("pieces", I64, [const(MOST_PARTS), _WORDS], "private") for _ in items.columns
    ]

    def row(code: Sketch, table: ArrayVar, part: Expr) -> ArrayVar:
        view = ArrayVar("piece", make.dense_type(I64, [_WORDS], "private"))
        code.emit(Let(view, View(table, (part, ZERO), (_WORDS,), (ONE,)), span))
        return view

    split.own[items.used] = used = Var("length", INDEX, mutable=True)
    split.opening.append(Let(used, ZERO, span))
    closing.store(counts, [split.part], used)
    for column, table in zip(items.columns, tables, strict=True):
        split.own[column] = own = ArrayVar(column.name, column.type, mutable=True)
        split.opening.append(Let(own, None, span))
        place = row(closing, table, split.part)
        closing.emit(Call(failure, (place, own), (), (place,), "give", span, native="give"))
    total = after.mutable("total", ZERO)
    with after.loop("part", ZERO, split.parts) as part:
        after.assign(total, make.add(total, Load(counts, (part,))))
    appends.reserve(after, items, total, failure)
    with after.loop("part", ZERO, split.parts) as part:
        count, start = after.let("count", Load(counts, (part,))), after.let("start", items.used)
        for column, table in zip(items.columns, tables, strict=True):
            piece, place = ArrayVar("piece", column.type), row(after, table, part)
            after.emit(Call(failure, (place,), (piece,), (), "take", span, native="take"))
            appends.copy_items(after, column, start, piece, count)
        after.assign(items.used, make.add(start, count))
    split.before += before.body
    split.closing += closing.body
    split.after += after.body
