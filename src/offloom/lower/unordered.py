"""Run a `prange` that has atomic operations or appends on the CPU's threads.

Each part appends to lists of its own, which are then joined in order. With too little work for
threads, a copy of the loop runs that needs none of this.
"""

from __future__ import annotations

from dataclasses import replace

from offloom.analysis.aliasing import Aliases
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
    Var,
    View,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone, map_statements
from offloom.ir.types import I64, INDEX
from offloom.lower.parts import Split
from offloom.lower.polls import insert_polls
from offloom.lower.ragged import Sharing, Survey, share_rows
from offloom.plan.planner import Planner
from offloom.plan.ragged import on_the_cpu
from offloom.plan.threads import MOST_PARTS, Homebound, parts_for
from offloom.transform import appends, pushes
from offloom.transform.enclose import for_one_thread
from offloom.transform.ragged import ragged

_WORDS = const(6)
"""That describe an array of up to two axes."""


def on_threads(loop: Loop, aliases: Aliases, planner: Planner, failure: int) -> Body:
    homebound = Homebound(Function("", (), ()))

    def statements(split: Split) -> Body:
        for items in appends.lists_of(replace(split.loop, body=split.body)):
            _join(split, items, failure)
        if batched := pushes.batched(split.body, split.loop.index, aliases):
            split.body = batched.body
            split.opening += batched.opening
            split.closing += batched.closing
        return split.statements()

    survey = Survey(rows) if (rows := ragged(loop, aliases)) else None
    loop = survey.rows.loop if survey else loop
    if (wanted := parts_for(loop, planner, homebound, survey.mean if survey else None)) is None:
        return insert_polls(Function("", (), for_one_thread((loop,))), planner).body
    code = survey.code if survey else Sketch(loop.span)
    alone, parts = clone(for_one_thread((loop,))), code.let("parts", wanted)
    is_alone = make.all_of(make.equal(parts, ONE), survey.is_light if survey else make.TRUE)
    if survey:
        sharing = Sharing(
            statements, lambda own: parts_for(own, planner.quiet(), homebound), failure
        )
        shared = share_rows(survey, on_the_cpu(survey.rows, planner), parts, sharing)
    else:
        shared = statements(Split(loop, parts, failure))
    code.emit(If(is_alone, alone, map_statements(shared, appends.unwrapped), loop.span))
    return insert_polls(Function("", (), code.body), planner).body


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
