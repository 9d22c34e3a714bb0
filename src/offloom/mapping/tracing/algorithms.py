"""The functions of C++'s library that are no container's. Most are known by their prototypes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from offloom.frontend.c import syntax as c
from offloom.frontend.c.syntax import Function, Type
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.mapping.storage import Pointer, Value, reach
from offloom.mapping.tracing import calls, expressions, libc, objects
from offloom.mapping.tracing.memory import Spread
from offloom.mapping.tracing.tracer import Tracer

_ONLY_READING = frozenset(
    """accumulate reduce inner_product transform_reduce count count_if find find_if equal mismatch
    min_element max_element minmax_element all_of any_of none_of is_sorted distance lower_bound
    upper_bound binary_search""".split()
)
_FILLING = ("fill", "iota", "generate")
_THREADS = ("thread", "jthread", "async")


def call(
    t: Tracer,
    expr: c.Call,
    function: Function,
    this: Pointer | None,
    arguments: Sequence[Value],
    goal: Pointer | None,
) -> Value:
    types = [argument.type for argument in expr.arguments]
    match function.name, this, arguments:
        case "move" | "forward" | "as_const" | "addressof", None, [same]:
            return same
        case "swap", None, [Pointer() as first, Pointer() as second]:
            swap(t, expr, first, second, types[0])
            return None
        case "min" | "max" as name, None, [Pointer() as first, Pointer() as second]:
            left, right = t.load(first, expr.type), t.load(second, expr.type)
            if expr.type.kind in ("integer", "float"):
                ends = (expressions.as_integer(t, side) for side in (left, right))
                return objects.holding(t, expr, None if left is None else make.op(name, *ends))
        case "copy", None, [Pointer() as first, Pointer() as last, Pointer() as out]:
            if types[2].is_address and (size := _between(first, last)) is not None:
                count = make.op("floordiv", size, make.const(types[0].target.size or 1))
                written = make.mul(count, make.const(types[2].target.size))
                t.touch(first, size, "read")
                libc.fill(t, out, written)
                t.memory.let_hold(out.storage, set(reach(first.storage)) - first.storage.concrete)
                return out.plus(written)
    return _by_prototype(t, expr, function, this, arguments, goal)


def swap(t: Tracer, key: Hashable, first: Pointer, second: Pointer, type: Type) -> None:
    spare = t.allocate((key, "spare"), "temporary", "variable", make.const(type.size))
    for goal, source in ((spare, first), (first, second), (second, spare)):
        objects.copy_bytes(t, goal, source, type)


def _between(first: Pointer, last: Pointer) -> Expr | None:
    is_range = (first.storage, first.rows) == (last.storage, last.rows)
    return make.sub(last.offset, first.offset) if is_range else None


def _operands(
    expr: c.Call, function: Function, arguments: Sequence[Value]
) -> Iterator[tuple[Pointer, Expr | None, bool]]:
    """What the arguments point at: where, how many bytes, and whether it may be written."""
    types = [
        *function.parameter_types,
        *(written.type for written in expr.arguments[len(function.parameter_types) :]),
    ]
    last = None
    for position, (given, type) in enumerate(zip(arguments, types, strict=False)):
        if not isinstance(given, Pointer) or position == last:
            continue
        if type.kind != "pointer":
            whole = type.target if type.kind == "reference" else type
            is_changed = (
                type.kind == "reference" and not whole.is_const and not type.spelling.endswith("&&")
            )
            yield given, make.const(whole.size) if whole.size else None, is_changed
            continue
        following = (
            arguments[position + 1] if types[position + 1 : position + 2] == [type] else None
        )
        size = _between(given, following) if isinstance(following, Pointer) else None
        last = None if size is None else position + 1
        is_source = function.name in ("transform", "copy_n", "copy_if") and position == 0
        yield given, size, not (type.target.is_const or function.name in _ONLY_READING or is_source)


def read_arguments(
    t: Tracer, expr: c.Call, function: Function, arguments: Sequence[Value], keeper: Pointer
) -> None:
    """`keeper` may hold on to what they point at."""
    for given, size, _ in _operands(expr, function, arguments):
        t.touch(given, size, "read")
        inner = set(reach(given.storage)) - given.storage.concrete
        t.memory.let_hold(keeper.storage, inner)
        for storage in inner if any(a.type.record for a in expr.arguments) else ():
            t.touch(Pointer(storage), None, "read", is_guess=True)


def _by_prototype(
    t: Tracer,
    expr: c.Call,
    function: Function,
    this: Pointer | None,
    arguments: Sequence[Value],
    goal: Pointer | None,
) -> Value:
    operands = list(_operands(expr, function, arguments))
    if this and function.owner:
        operands.append((this, make.const(function.owner.size or 1), not function.is_const))
    types = (*function.parameter_types, function.owner or c.VOID)
    is_deep = any(_may_hold_pointers(type.element or type) for type in types)
    reached = reach(*(given.storage for given, _, _ in operands))
    for given, size, writes in operands:
        if function.name in _FILLING and writes and size is not None:
            libc.fill(t, given, size)
            continue
        t.touch(given, size, "read", is_guess=size is None)
        if writes:
            t.touch(given, size, "may write", is_guess=size is None)
            start, length = (
                t.numbers.value(given.offset),
                None if size is None else t.numbers.value(size),
            )
            window = () if start is None or length is None else (start, start + length)
            t.memory.smudge(given.storage, Spread("any", *window))
    direct = set().union(*(given.storage.concrete for given, _, _ in operands))
    for storage in (s for s in reached if s not in direct and is_deep):
        t.touch(Pointer(storage), None, "read", is_guess=True)
        if any(writes for _, _, writes in operands):
            t.clobber(Pointer(storage))
    for keeper in filter(None, (this, goal)) if is_deep else ():
        t.memory.let_hold(keeper.storage, set(reached) - keeper.storage.concrete)
    calls.call_back(t, reached, expr, is_detached=function.name in _THREADS)
    if function.never_returns:
        t.leave(None)
    if goal and function.result.kind != "reference":
        if goal is not this:
            t.memory.smudge(goal.storage)
        return goal
    # Streams and assignments return what they were given.
    result = function.result.target.record if function.result.kind == "reference" else None
    given_types = (function.owner, *(written.type for written in expr.arguments))
    for value, type in zip((this, *arguments), given_types, strict=True):
        record = type.record if type else None
        if result and record and (record.offset_of(result) is not None or "stream" in str(type)):
            return value
    origins: set[Hashable] = set(reached if is_deep else direct)
    return t.unknown(function.result, expr, origins)


def _may_hold_pointers(type: Type) -> bool:
    """Other than to memory of its own, as a stream, a string or a generator has."""
    if type.kind == "array":
        return _may_hold_pointers(type.target)
    if not type.record:
        return type.kind in ("pointer", "reference")
    if type.record.library_name is None:
        return "lambda" in type.spelling or any(
            _may_hold_pointers(f.type) for f in type.record.fields.values()
        )
    is_view = type.record.library_name in (
        "vector",
        "span",
        "reference_wrapper",
        "unique_ptr",
        "shared_ptr",
        "thread",
        "function",
    )
    return is_view or any(_may_hold_pointers(argument) for argument in type.record.arguments[:2])
