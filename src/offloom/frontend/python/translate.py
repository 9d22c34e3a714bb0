"""The front end's entry: a Python function and sample arguments to IR and a manifest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from offloom.frontend.python import (  # noqa: F401 (importing them fills the table of handlers)
    atomics,
    boxing,
    calls,
    contractions,
    explicit,
    flow,
    intrinsics,
    list_functions,
    lists,
    math_functions,
    numpy_functions,
    python_functions,
    recursion,
    statements,
)
from offloom.frontend.python.context import Context, Memory, Restart, Unreachable
from offloom.frontend.python.endings import finish
from offloom.frontend.python.inputs import Inputs
from offloom.frontend.python.scopes import Frame, scope_of
from offloom.frontend.python.source import definition_of
from offloom.frontend.python.values import Deferred, Static
from offloom.ir.builder import Oracle
from offloom.ir.nodes import ArrayVar, Const, Expr, Function, Var, Variable
from offloom.support.boundary import (
    Constant,
    ListKind,
    Options,
    Outcome,
    SequenceKind,
    Speculation,
    Step,
)
from offloom.support.objects import require_distinct
from offloom.support.okl import STAND_IN, OklKernel
from offloom.support.span import Span
from offloom.target.gpu import Gpu


class Translation(NamedTuple):
    function: Function
    steps: tuple[Step, ...]
    outcomes: tuple[Outcome, ...]
    registers: dict[ArrayVar, int]
    """Of the array parameters that are the caller's own memory."""
    samples: Mapping[Expr, Const]
    """This call's integers and extents, if guards may rest on them."""
    is_pinned: bool
    arguments: dict[Variable, Any]
    """This call's integers, and those of its arrays that are NumPy's and have one axis."""
    fixes_operators: bool


def translate(
    function: FunctionType,
    arguments: Sequence[Any],
    options: Options,
    speculation: Speculation,
    new_oracle: Callable[[], Oracle],
    gpu: Gpu | None = None,
) -> Translation:
    """`arguments` are the values of the parameters, in the order of `co_varnames`."""
    memory = Memory()
    while True:
        ctx = Context(new_oracle(), options, memory, calls.call, gpu)
        ctx.inputs = inputs = Inputs(ctx, function, arguments, speculation)
        with suppress(Restart):
            with suppress(Unreachable):
                _run(ctx, function, len(arguments))
            break
        memory.forget_all_but(lists.Plan, recursion.Plan)
    with ctx.nested(inputs.prologue):
        _require_distinct_objects(ctx)
    inputs.confine_to_degenerate_arrays()
    guards, overlaps = tuple(ctx.oracle.guards), frozenset(inputs.overlapping())
    body = (*inputs.prologue, *ctx.body)
    result = Function(
        function.__name__, tuple(inputs.parameters), body, guards, overlaps, inputs.resident()
    )
    result = replace(result, blocks=inputs.blocks)
    return Translation(
        result,
        tuple(inputs.steps),
        tuple(ctx.outcomes),
        inputs.arrays,
        ctx.oracle.samples,
        ctx.oracle.has_pins,
        _arguments(ctx),
        bool(inputs.small),
    )


def _arguments(ctx: Context) -> dict[Variable, Any]:
    arrays = {array: ctx.inputs.objects[register] for array, register in ctx.inputs.arrays.items()}
    return {
        **{v: sample.value for v, sample in ctx.oracle.samples.items() if isinstance(v, Var)},
        **{v: own for v, own in arrays.items() if isinstance(own, np.ndarray) and own.ndim == 1},
    }


def _run(ctx: Context, function: FunctionType, count: int) -> None:
    if kernel := function.__globals__.get(STAND_IN):
        _run_okl(ctx, kernel)
    definition = definition_of(function)
    node = definition.node
    ctx.span = definition.span(node)
    ctx.failure(MemoryError, "there is not enough memory")  # Outcome 0, for `out_of_memory`.
    itself = ctx.inputs.reach("function", -1, 0)
    assert isinstance(itself, Static)
    ctx.frame = Frame(ctx.memory.path(node), scope_of(node), definition, itself)
    names = enumerate(function.__code__.co_varnames[:count])
    values = ((name, ctx.inputs.reach("argument", -1, position)) for position, name in names)
    if recursion.is_planned(ctx, ctx.frame):
        own = replace(ctx.frame, key=ctx.memory.path(node, node))
        finish(ctx, calls.recursively(ctx, own, node, dict(values)))
    for name, value in values:
        flow.bind_name(ctx, name, value)
    finish(ctx, statements.run_function(ctx, node))


def _run_okl(ctx: Context, kernel: OklKernel) -> NoReturn:
    from offloom.frontend.python.okl_calls import call_okl

    name, parameters, file, line = kernel.signature
    ctx.span = Span(file, line, 0, 0, name, "")
    ctx.failure(MemoryError, "there is not enough memory")
    ctx.inputs.reach("function", -1, 0)
    values = [ctx.inputs.reach("argument", -1, at) for at in range(len(parameters))]
    call_okl(ctx, kernel, values)
    ctx.stop(ctx.outcome("return", Constant(None)), (), error=False)


def _require_distinct_objects(ctx: Context) -> None:
    """Fields and lists are changed in copies, which is right only if each has one name."""
    objects, steps = ctx.inputs.objects, ctx.inputs.steps
    rivals: dict[int, set[int]] = defaultdict(set)
    for cell in ctx.assigned_fields:
        rivals[-1 - cell.owner].update(
            -1 - other.owner for other in ctx.fields if other.name == cell.name
        )
    for register in ctx.inputs.changed_lists:
        rivals[register].update(
            n for n, step in enumerate(steps) if isinstance(step.kind, ListKind | SequenceKind)
        )
    for register, others in rivals.items():
        if alike := sorted(
            n for n in others - {register} if type(objects[n]) is type(objects[register])
        ):
            reached = (Static(objects[n], n) for n in (register, *alike))
            boxing.call_python(ctx, Deferred((Static(require_distinct), *reached)))
