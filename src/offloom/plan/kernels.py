"""Make a kernel of a stretch of code: say what it may contain, and close it over what it uses."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from offloom.analysis.aliasing import Aliases, with_sources, written_in
from offloom.analysis.reductions import ORDERED, type_of
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Atomic,
    Body,
    Call,
    Check,
    Const,
    Enqueue,
    Expr,
    Extent,
    Kernel,
    Loop,
    Op,
    Operand,
    Poll,
    Repeat,
    Return,
    Stmt,
    Stride,
    Swap,
    Var,
    Variable,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    early_exit,
    free_in,
    map_statements,
    nodes,
    operands,
    replacing,
    rewrite,
    rewrite_body,
    substitute,
    walk,
)
from offloom.ir.types import F32, F64, WIDE
from offloom.plan.costs import SHORT_LOOP, is_bounded_by_memory
from offloom.support.diagnostics import DeviceError
from offloom.support.remarks import Refusal, quoted
from offloom.support.schedule import Schedule
from offloom.target.gpu import Gpu
from offloom.transform.unroll import is_short

_SPARE_PARAMETER_BYTES = 256
"""For what the grid, the partial results and the runtime add."""


def obstacle_to_kernel(stmt: Stmt, gpu: Gpu) -> Refusal | None:
    """Apart from the arrays that it makes, for which see `transform/scratch.py`."""
    if exit := early_exit((stmt,)):
        return Refusal(exit.span, f"{quoted(exit.span)} jumps out of it")
    for inner in walk([stmt]):
        shown = inner.values if isinstance(inner, Check | Return) else ()
        bits = inner.value.type.bits if isinstance(inner, Atomic | Swap) else 32
        if (bits < 32 and isinstance(inner, Swap)) or (bits == 64 and not gpu.has_long_atomics):
            return Refusal(inner.span, f"the device cannot do {quoted(inner.span)} in one step")
        if isinstance(inner, Call) or any(isinstance(value, ArrayVar) for value in shown):
            return Refusal(inner.span, f"{quoted(inner.span)} needs Python")
    for target, operator in stmt.reductions if isinstance(stmt, Loop) else ():
        if isinstance(target, ArrayVar) and operator in ORDERED:
            return Refusal(
                stmt.span, f"the order of updates to '{target.name}' decides a zero's sign"
            )
        if isinstance(target, ArrayVar) and type_of(target).bits == 64 and not gpu.has_long_atomics:
            return Refusal(stmt.span, "the device has no atomic operations on 64 bits")
    free = free_in((stmt,))
    if any(variable.type is WIDE for variable in free):
        return Refusal(stmt.span, "it needs an integer of more than 64 bits")
    if _parameter_bytes(free) + _SPARE_PARAMETER_BYTES > gpu.parameter_bytes:
        return Refusal(stmt.span, "it uses more arrays and numbers than a kernel can be given")
    return None


def missing_arithmetic(body: Body, gpu: Gpu) -> DeviceError | None:
    """For a type of float with which the device would not give the promised results."""
    if gpu.has_float64 and gpu.has_subnormals:
        return None
    for stmt in walk(body):
        for node in nodes(*operands(stmt)):
            type: Any = getattr(node, "type", None)
            divides = isinstance(node, Op) and node.name in ("div", "sqrt")
            if type is F32 and not gpu.has_subnormals:
                lack, remedy = "subnormal float32 numbers", "Use float64, or run"
            elif type is F32 and divides and not (gpu.divides_exactly or gpu.has_float64):
                lack, remedy = "correctly rounded division", "Run"
            elif type is F64 and not gpu.has_float64:
                lack, remedy = "float64", "Use float32 for its arrays and numbers, or run"
            else:
                continue
            return DeviceError(
                f"the device has no {lack}, which this line needs.\n"
                f"  {stmt.span} in {stmt.span.function}\n      {stmt.span.text.strip()}\n"
                f'  {remedy} it with device="cpu".'
            )
    return None


def with_polls(body: Body) -> Body:
    """So that a loop which may run for very long ends when the call has failed."""

    def change(stmt: Stmt) -> Iterable[Stmt]:
        if isinstance(stmt, Repeat) or (isinstance(stmt, Loop) and is_unbounded(stmt)):
            return (replace(stmt, body=(Poll(make.ONE, stmt.span), *stmt.body)),)
        return (stmt,)

    return map_statements(body, change)


def is_unbounded(loop: Loop) -> bool:
    return not (is_short(loop, SHORT_LOOP) or is_bounded_by_memory(loop))


class Launcher:
    def __init__(self, gpu: Gpu, aliases: Aliases, schedule: Schedule) -> None:
        self.gpu, self.aliases, self.schedule = gpu, aliases, schedule

    def enqueue(
        self,
        code: Sketch,
        groups: Expr,
        lanes: Expr,
        rows: Expr = make.ONE,
        sizes: Sequence[Expr] = (),
        in_step: bool = False,
    ) -> Enqueue:
        shape = {make.LANES: lanes, make.ROWS: rows}
        known = {value: size for value, size in shape.items() if isinstance(size, Const)}
        body = substitute(code.body, known | ({make.ROW: make.ZERO} if rows == make.ONE else {}))
        closed, given = _closed(body, hoist=True)
        if _parameter_bytes(given) + 16 > self.gpu.parameter_bytes:
            closed, given = _closed(body, hoist=False)
        if error := missing_arithmetic(closed, self.gpu):
            raise error
        written = with_sources(written_in(body), body)
        arrays = {p: value for p, value in given.items() if isinstance(value, ArrayVar)}
        unaliased = frozenset(
            parameter
            for parameter, array in arrays.items()
            if isinstance(parameter, ArrayVar)
            and not any(
                self.aliases.may_share(array, other) and written & {array, other}
                for other in arrays.values()
            )
        )
        most = make.integer_of(make.mul(lanes, rows)) or self.gpu.group_lanes
        in_step = in_step and most > 1
        kernel = Kernel(
            tuple(given), closed, code.span, most, in_step, unaliased, frozenset(code.positions)
        )
        return Enqueue(kernel, tuple(given.values()), groups, lanes, rows, tuple(sizes), code.span)


def _parameter_bytes(variables: Iterable[Variable]) -> int:
    return sum(16 + 16 * v.type.ndim if isinstance(v, ArrayVar) else 8 for v in variables)


def _closed(body: Body, hoist: bool) -> tuple[Body, dict[Variable, Operand]]:
    """With `hoist`, the host works out whatever is the same in all lanes."""
    free = set(free_in(body))
    parameters: dict[Operand, Var] = {}
    values: dict[Any, Expr] = {}
    spelt_out: dict[Any, Expr] = {}

    def rule(node: Any) -> Any:
        kind = type(node)
        if (kind is Var and node in free) or (kind in (Extent, Stride) and node.array in free):
            value = node
        elif (
            hoist
            and kind is Op
            and node.args
            and all(a in values or type(a) is Const for a in node.args)
        ):
            value = Op(node.name, tuple(values.get(arg, arg) for arg in node.args), node.type)
        else:
            return node
        if value not in parameters:
            parameters[value] = new = Var(getattr(node, "name", "size"), node.type)
            values[new] = value
            if node.type is WIDE:
                spelt_out[new] = rewrite(node, replacing(spelt_out))
        return parameters[value]

    body = substitute(rewrite_body(body, rule), spelt_out)
    own = {v: ArrayVar(v.name, v.type) if isinstance(v, ArrayVar) else v for v in free_in(body)}
    return substitute(body, own), {new: values.get(old, old) for old, new in own.items()}
