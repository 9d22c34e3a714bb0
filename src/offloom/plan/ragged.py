"""Choose how rows of uneven lengths are shared out, and say so."""

from __future__ import annotations

from typing import NamedTuple

from offloom.ir import make
from offloom.ir.make import const
from offloom.ir.nodes import Expr, Repeat, Var
from offloom.ir.types import F64
from offloom.plan.planner import Planner
from offloom.plan.previews import value_for
from offloom.target.gpu import WARP, Gpu
from offloom.transform.ragged import Ragged, outside_loops
from offloom.transform.unroll import is_short

LEAST_SHARED = 16
"""An inner loop with fewer iterations is not worth a team."""
MOST_MERGED = 2.0**50
"""Items of all rows, whose number must not wrap."""
_SKEW = 16

_ON_A_DEVICE = {
    "lane": "a lane for each row",
    "warp": "a warp for each row",
    "group": "a group for each row",
    "queues": "a lane for each short row, then a warp or a group for each long one",
    "merge": "equally many items for each lane",
}
_ON_THE_CPU = {
    "lane": "runs of rows with about equal work",
    "warp": "all threads for each row in turn",
    "group": "all threads for each row in turn",
    "queues": "runs of rows with about equal work, then all threads for each very long row",
    "merge": "equally many items for each thread",
}


class Lengths(NamedTuple):
    """Of the rows, as floats."""

    rows: Expr
    total: Expr
    longest: Expr


def obstacle_to(variant: str, rows: Ragged, planner: Planner) -> str | None:
    if variant == "lane":
        return None
    inner = [loop for loop in rows.inner if not is_short(loop, LEAST_SHARED - 1)]
    for loop in inner:
        if not (loop.parallel or (loop.scans and planner.gpu)):
            return f"the loop of line {loop.span.line} runs in order"
    if not inner or any(isinstance(stmt, Repeat) for stmt in outside_loops(rows.loop.body)):
        return "a row has work that cannot be shared"
    if variant == "merge" and not rows.can_merge:
        return "a piece of a row cannot run by itself"
    if variant == "queues" and not rows.may_reorder:
        return "the order of the rows decides which extreme wins"
    sums = (t for t, _ in rows.loop.reductions if isinstance(t, Var) and t.type.is_float)
    if variant == "queues" and planner.gpu and not planner.has_offloaded and any(sums):
        return "the rounding of its sum would change from run to run"
    return None


def forced(rows: Ragged, planner: Planner, obstacle: str | None = None) -> str | None:
    """The variant that the user or `f.tune` has asked for, if it can be had."""
    if (variant := planner.schedule.variant) is None:
        return None
    if reason := obstacle_to(variant, rows, planner) or obstacle:
        planner.remark(rows.loop.span, "variant", f"not {variant}, since {reason}")
        return None
    return variant


def on_the_cpu(rows: Ragged, planner: Planner) -> str:
    usual = "lane" if obstacle_to("queues", rows, planner) else "queues"
    variant = forced(rows, planner) or usual
    planner.remark(rows.loop.span, "variant", f"{variant}: {_ON_THE_CPU[variant]}")
    return variant


def conditions(possible: list[str], lengths: Lengths, gpu: Gpu) -> dict[str, Expr]:
    """The first variant whose condition holds is taken, and "lane" if none does."""
    rows, total, longest = lengths

    def times(factor: float, value: Expr) -> Expr:
        return make.mul(const(factor, F64), value)

    def mean_reaches(length: float) -> Expr:
        return make.at_most(times(length, rows), total)

    def below(value: Expr, limit: float) -> Expr:
        return make.less(value, const(limit, F64))

    capacity = gpu.units * gpu.lanes_per_unit
    if gpu.emulated:
        spare = make.add(make.add(times(1.25 / gpu.units, total), times(8, rows)), const(1e5, F64))
        found = {"merge": make.less(spare, longest)}
    else:
        is_skewed = make.all_of(
            make.less(times(_SKEW, total), make.mul(longest, rows)),
            make.negate(below(longest, 4 * WARP)),
        )
        are_few = make.all_of(below(rows, gpu.units), mean_reaches(64 * gpu.group_lanes))
        leave_room = make.all_of(below(rows, capacity / WARP), mean_reaches(4 * WARP))
        found = {
            "merge": make.any_of(is_skewed, are_few),
            "queues": is_skewed if "merge" not in possible else make.FALSE,
            "group": make.any_of(mean_reaches(4 * gpu.group_lanes), leave_room),
            "warp": make.any_of(mean_reaches(LEAST_SHARED), is_skewed),
        }
    found["merge"] = make.all_of(found["merge"], below(total, MOST_MERGED))
    return {v: test for v, test in found.items() if v in possible and test != make.FALSE}


def remark_on_choice(rows: Ragged, variants: list[str], planner: Planner) -> None:
    assert planner.gpu is not None
    span = rows.loop.span
    if len(variants) == 1:
        planner.remark(span, "variant", f"{variants[0]}: {_ON_A_DEVICE[variants[0]]}")
        return
    message = f"each launch picks {', '.join(variants[:-1])} or {variants[-1]} by the rows' lengths"
    if (found := planner.preview(rows)) is not None and len(found):
        figures = (len(found), found.sum(dtype=float), found.max())
        tests = conditions(variants, Lengths(*(const(n, F64) for n in figures)), planner.gpu)
        chosen = next((variant for variant, test in tests.items() if value_for(test)), "lane")
        message = (
            f"{chosen}: {_ON_A_DEVICE[chosen]}, since these {len(found):,} rows have a mean "
            f"length of {found.mean():.3g} and at most {found.max():,}; {message}"
        )
    planner.remark(span, "variant", message)
