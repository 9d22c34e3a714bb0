"""Decide when each section moves between the host and the device, and where arrays live.

Every stretch of code comes with a `Use` for each section that it touches. The runtime knows what is
stale and moves only that, so those alone would be right. Here they are moved out of the loops in
which one side has an array to itself, so that it goes over in one piece and steps cost nothing
more. Those for arrays that never meet the device are dropped.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from offloom.analysis.aliasing import Families
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.analysis.footprints import Box, Footprints, whole
from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Body,
    Check,
    Function,
    If,
    Let,
    Loop,
    Repeat,
    Return,
    Side,
    Stmt,
    Use,
    Variable,
)
from offloom.ir.traverse import assigned_in, bodies, contains, defined_in, map_statements, walk
from offloom.plan.offload import NUMBERS
from offloom.plan.planner import Planner
from offloom.plan.row_kernels import LENGTHS


def place_data(function: Function, planner: Planner) -> Function:
    families, facts = Families(function), Facts.at_entry(function)
    sides: dict[Variable, set[Side]] = defaultdict(set)
    for parameter in function.resident:
        sides[families.of(parameter)].add("device")
    for stmt in walk(function.body):
        if isinstance(stmt, Use):
            sides[families.of(stmt.array)].add(stmt.side)
        for value in stmt.values if isinstance(stmt, Return | Check) else ():
            if isinstance(value, ArrayVar):
                sides[families.of(value)].add("host")

    def settle(stmt: Stmt) -> Iterator[Stmt]:
        match stmt:
            case Use(array) if "device" not in sides[families.of(array)]:
                pass
            case Let(array, Alloc(home="both") as alloc) if (
                len(used := sides[families.of(array)]) < 2
            ):
                yield replace(stmt, value=replace(alloc, home=min(used, default="host")))
            case _:
                yield stmt

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for original in in_order(body, facts):
            stmt = descend(original, facts, visit) if bodies(original) else original
            if isinstance(stmt, Loop | Repeat) and contains(stmt.body, Use):
                result += _hoisted(stmt, facts, families, planner)
            else:
                result.append(stmt)
        return tuple(result)

    return replace(function, body=visit(map_statements(function.body, settle)))


def _hoisted(loop: Loop | Repeat, facts: Facts, families: Families, planner: Planner) -> list[Stmt]:
    uses: dict[Variable, list[Use]] = defaultdict(list)
    for stmt in walk(loop.body):
        if isinstance(stmt, Use):
            uses[families.of(stmt.array)].append(stmt)
    inner, assigned = defined_in([loop]), assigned_in(loop.body)
    runs = make.less(loop.start, loop.stop) if isinstance(loop, Loop) else make.TRUE
    before: list[Use] = []
    moved: set[Stmt] = set()
    with facts.scope():
        facts.learn(runs)
        footprints = Footprints(facts)
        boxes: dict[Variable, list[Box]] = defaultdict(list)
        for box in footprints.of((loop,)):
            boxes[families.of(box.array)].append(box)
        for family, own in uses.items():
            side = own[0].side
            if shared := next((use for use in own if use.side != side), None):
                _remark_on_traffic(shared if side == "device" else own[0], planner)
            elif not any(use.array in inner or use.array in assigned for use in own):
                if _moves_no_more(boxes[family], own):
                    before += footprints.uses(boxes[family], side, own[0])
                    moved.update(own)
            elif side == "device" and not any(map(footprints.overwrites_all, own)):
                # Arrays that swap roles would else go over in pieces, as each is first read.
                swapped = {box.array: whole(box.array, "read") for box in boxes[family]}
                wanted = (box for array, box in swapped.items() if array in assigned)
                before += footprints.uses(wanted, side, own[0])
    rest = map_statements((loop,), lambda stmt: () if stmt in moved else (stmt,))
    if isinstance(loop, Repeat) or not before:
        return [*before, *rest]
    return [If(runs, tuple(before), (), loop.span), *rest]


def _moves_no_more(boxes: list[Box], uses: list[Use]) -> bool:
    """Whether preparing the boxes beforehand moves only what the uses would, one by one."""
    is_output = uses[0].mode == "overwrite"
    return all(box.tight and not (is_output and box.mode == "update") for box in boxes)


def _remark_on_traffic(use: Use, planner: Planner) -> None:
    if use.array.name == LENGTHS:
        return
    if use.array.name == NUMBERS:
        message = "the host waits for a number from the device, in each iteration"
    else:
        message = f"the part of '{use.array.name}' that this uses moves in each iteration"
    planner.remark(use.span, "transfer", message)
