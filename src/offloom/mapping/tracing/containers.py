"""What C++'s standard library does to memory.

A vector is followed as a pointer and a size. It keeps one storage for life, which is born again
whenever it may have moved. Smart pointers and `std::function` are pointers.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from offloom.frontend.c import syntax as c
from offloom.frontend.c.syntax import ADDRESS, INTEGER, Function, Type
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.mapping.storage import NULL, Pointer, Value, reach
from offloom.mapping.trace import Birth
from offloom.mapping.tracing import algorithms, calls, expressions, libc, objects
from offloom.mapping.tracing.tracer import Tracer

SIZE_AT = make.const(8)
_POINTERS = ("unique_ptr", "shared_ptr", "__shared_ptr", "__shared_ptr_access", "function")
_GROWING = ("push_back", "emplace_back")


def library_name(type: Type) -> str | None:
    name = type.record.library_name if type.record else None
    is_packed = type.record and name == "vector" and type.record.arguments[0].spelling == "bool"
    return None if is_packed else name


def owns_memory(type: Type) -> bool:
    return library_name(type) in ("vector", "unique_ptr", "shared_ptr")


def element_of(type: Type) -> Type:
    assert type.record
    first = type.record.arguments[0]
    return first.target if first.kind == "array" and not first.size else first


def hidden_fields(type: Type) -> list[tuple[int, Type]]:
    if library_name(type) == "vector":
        return [(0, ADDRESS), (8, INTEGER)]
    return [(0, ADDRESS)] if library_name(type) in _POINTERS or "lambda" in type.spelling else []


def construct(t: Tracer, where: Pointer, type: Type) -> None:
    if library_name(type) != "vector":
        t.poke(where, ADDRESS, NULL)
        return
    record = where.storage.variable.type.record if where.storage.variable else None
    offset = t.numbers.value(where.offset)
    owner = t.frame.function.owner.record if t.frame.function and t.frame.function.owner else record
    names = (f.name for f in (owner.fields.values() if owner else ()) if f.offset == offset)
    key = ("elements", where.storage, t.memory.spread(where, ADDRESS))
    t.store(
        where, ADDRESS, t.allocate(key, next(names, where.storage.name), "heap", make.ZERO, True)
    )
    t.store(where.plus(SIZE_AT), INTEGER, make.ZERO)


def destroy(t: Tracer, where: Pointer, type: Type) -> None:
    if library_name(type) != "shared_ptr":
        held = _held(t, where)
        is_single = (
            library_name(type) == "unique_ptr"
            and type.record
            and element_of(type) is type.record.arguments[0]
        )
        objects.delete(t, held, element_of(type) if is_single else c.VOID)


def copy(t: Tracer, goal: Pointer, source: Pointer, type: Type, how: str) -> None:
    if library_name(type) != "vector" or how == "move":
        objects.copy_bytes(t, goal, source, type)
        if library_name(type) != "shared_ptr":
            construct(t, source, type)
        return
    first, count, element = elements(t, source, type)
    assert element
    t.touch(first, make.mul(count, make.const(element.size)), "read")
    if how != "=":
        construct(t, goal, type)
    _resize(t, goal, type, count, keeps=False)
    t.memory.let_hold(_held(t, goal).storage, set(reach(first.storage)) - first.storage.concrete)


def _held(t: Tracer, where: Pointer) -> Pointer:
    return expressions.as_pointer(t, t.load(where, ADDRESS), ADDRESS)


def elements(t: Tracer, where: Pointer, type: Type) -> tuple[Pointer, Expr, Type | None]:
    """The first, their number, and their type if they lie side by side."""
    if library_name(type) == "array" and type.record:
        type = next(iter(type.record.fields.values())).type
    if type.kind == "array":
        step = expressions.size_of(t, type.target)
        return where, make.op("floordiv", expressions.size_of(t, type), step), type.target
    if library_name(type) != "vector":
        reached: set[Hashable] = set(reach(where.storage))
        anywhere = expressions.as_pointer(t, t.unknown(ADDRESS, "element", reached), ADDRESS)
        return anywhere, t.numbers.between(0), None
    first, element = _held(t, where), element_of(type)
    count = expressions.as_integer(t, t.load(where.plus(SIZE_AT), INTEGER))
    extent, storage = make.mul(count, make.const(element.size)), first.storage
    if t.kernel:
        t.kernel.containers[storage] = t.location
    if storage.kind in ("heap", "outside") and not first.rows:
        is_same = storage.extent is not None and t.numbers.same(storage.extent, extent)
        storage.extent = extent if is_same or not storage.is_offloaded else None
        t.numbers.counts.append(count)
    return first, count, element


def _resize(t: Tracer, where: Pointer, type: Type, count: Expr, keeps: bool = True) -> None:
    first = _held(t, where)
    if keeps:
        t.touch(first, None, "read", is_guess=True)
    t.memory.smudge(first.storage)
    if first.storage.kind == "heap" and not (t.kernel or first.rows):
        t.emit(Birth(t.location, first.storage, is_defined=True))
    else:
        objects.free(t, first)
        t.touch(first, None, "may write")
    t.store(where.plus(SIZE_AT), INTEGER, count)
    elements(t, where, type)


def call(t: Tracer, expr: c.Call, function: Function, goal: Pointer | None) -> tuple[Value, bool]:
    is_place = function.result.kind == "reference"
    if iterated := _on_iterators(expr, function):
        is_place = is_place and function.name in ("operator*", "operator[]")
        return (expressions.place if is_place else expressions.value)(t, iterated), is_place
    receiver, written = expr.receiver, expr.arguments
    if function.name in ("begin", "end", "data", "size") and receiver is None and len(written) == 1:
        receiver, written = written[0], ()
    this = None if receiver is None else expressions.address(t, receiver)
    type = expr.type if receiver is None else receiver.type
    type = type.target if receiver and type.kind == "pointer" else type
    is_made = function.role in ("constructor", "copy", "move")
    if this and library_name(type) == "function" and function.name == "operator()":
        return calls.indirect(t, expr, _held(t, this), written, goal), False
    arguments = calls.arguments_of(t, function, written)
    if not t.is_reached:
        return None, False
    if is_made and goal and _make(t, expr, function, goal, arguments):
        return goal, False
    if function.name in ("make_unique", "make_shared") and goal:
        t.poke(goal, ADDRESS, _allocated(t, expr, function, arguments))
        return goal, False
    found: Value = None
    if this and (library_name(type) in ("vector", "array") or type.kind == "array"):
        found = _on_sequence(t, expr, function, this, type, arguments)
    elif this and library_name(type) in _POINTERS:
        found = _on_pointer(t, function.name, this, type, arguments)
    if found is None:
        found = algorithms.call(
            t, expr, function, this or (goal if is_made else None), arguments, goal
        )
    return found, is_place


def _on_iterators(expr: c.Call, function: Function) -> c.Expr | None:
    """The same operation on pointers, which is what a vector's iterators are."""
    parts = [*([expr.receiver] if expr.receiver else []), *expr.arguments]
    if function.owner and function.owner.kind == "pointer" and function.role != "plain":
        return parts[0] if parts else c.Literal(expr.type, 0)
    is_method = function.owner is not None and function.owner.kind == "pointer"
    is_free = (
        len(parts) == 2
        and not function.owner
        and all(p.type.kind in ("pointer", "integer") for p in parts)
    )
    if (
        not (function.name.startswith("operator") and (is_method or is_free))
        or "new" in function.name
    ):
        return None
    operator = function.name.removeprefix("operator")
    if operator in ("++", "--"):
        return c.Unary(parts[0].type, "x" * (len(parts) - 1) + operator, parts[0])
    if len(parts) == 1:
        return c.Unary(expr.type, "*", parts[0]) if operator == "*" else parts[0]
    if operator == "[]":
        return c.Index(expr.type, *parts)
    if operator in ("=", "+=", "-="):
        return c.Assign(expr.type, operator[:-1], *parts)
    return c.Binary(expr.type, operator, *parts)


def _number(t: Tracer, function: Function, arguments: Sequence[Value]) -> Expr | None:
    """The first argument, if it is an integer."""
    type = function.parameter_types[0] if arguments else c.VOID
    return expressions.as_integer(t, arguments[0]) if type.kind == "integer" else None


def _make(
    t: Tracer, expr: c.Call, function: Function, goal: Pointer, arguments: Sequence[Value]
) -> bool:
    type, first = function.owner or expr.type, arguments[0] if arguments else None
    name = library_name(type)
    is_followed = owns_memory(type) or name in ("array", "pair", "function")
    if function.role != "constructor" and isinstance(first, Pointer) and is_followed:
        objects.copy(t, goal, first, type, function.role)
        return True
    if name in _POINTERS:
        if isinstance(first, Pointer) and expr.arguments[0].type.record:
            first = t.peek(first, ADDRESS)
        t.poke(goal, ADDRESS, first if isinstance(first, Pointer) else NULL)
    elif name == "vector":
        construct(t, goal, type)
        if arguments and "allocator" not in function.parameter_types[0].spelling[:24]:
            algorithms.read_arguments(t, expr, function, arguments, _held(t, goal))
            count = _number(t, function, arguments) or t.numbers.between(0)
            _resize(t, goal, type, count, keeps=False)
    return name in (*_POINTERS, "vector") or (name == "array" and not arguments)


def _allocated(t: Tracer, expr: c.Call, function: Function, arguments: Sequence[Value]) -> Pointer:
    element = element_of(expr.type)
    count = _number(t, function, arguments)
    if expr.type.record and element is not expr.type.record.arguments[0] and count is not None:
        return t.allocate(
            (expr, "made"), "memory", "heap", make.mul(count, make.const(element.size)), True
        )
    made = t.allocate((expr, "made"), "memory", "heap", make.const(element.size), True)
    if element.record and (written := element.record.method(f"new/{len(arguments)}/")):
        # Each argument came by reference, and the constructor may take it by value.
        given = [
            t.load(value, source.type)
            if isinstance(value, Pointer)
            and type.kind != "reference"
            and not source.type.is_aggregate
            else value
            for value, source, type in zip(
                arguments, expr.arguments, written.parameter_types, strict=True
            )
        ]
        calls.enter(t, written, given, made, key=expr)
    elif arguments:
        algorithms.read_arguments(t, expr, function, arguments, made)
        t.clobber(made)
    else:
        objects.construct(t, made, element)
    return made


def _on_sequence(
    t: Tracer,
    expr: c.Call,
    function: Function,
    this: Pointer,
    type: Type,
    arguments: Sequence[Value],
) -> Value:
    """None if it is not known here."""
    name = function.name.removeprefix("c") if function.name in ("cbegin", "cend") else function.name
    first, count, element = elements(t, this, type)
    assert element
    step, other = expressions.size_of(t, element), arguments[0] if arguments else None
    match name:
        case "data" | "begin" | "front":
            return first
        case "end" | "back":
            return first.plus(make.mul(make.sub(count, make.const(name == "back")), step))
        case "operator[]" | "at":
            return first.plus(make.mul(expressions.as_integer(t, other), step))
        case "size":
            return count
        case "empty":
            return make.select(t.numbers.truth(count), make.ZERO, make.ONE)
        case "fill":
            libc.fill(t, first, make.mul(count, step))
        case "swap" if isinstance(other, Pointer):
            algorithms.swap(t, expr, this, other, type)
        case "operator=" if isinstance(other, Pointer) and library_name(
            expr.arguments[0].type
        ) == library_name(type):
            is_moved = function.parameter_types[0].spelling.endswith("&&") and owns_memory(type)
            if is_moved:
                destroy(t, this, type)
            objects.copy(t, this, other, type, "move" if is_moved else "=")
        case _ if library_name(type) != "vector" or function.is_const:
            return None
        case "clear" | "pop_back":
            t.store(
                this.plus(SIZE_AT),
                INTEGER,
                make.ZERO if name == "clear" else make.sub(count, make.ONE),
            )
        case _:
            algorithms.read_arguments(t, expr, function, arguments, first)
            if name in ("resize", "assign"):
                count = _number(t, function, arguments) or t.numbers.between(0)
            elif name not in ("reserve", "shrink_to_fit"):
                count = make.add(count, make.ONE) if name in _GROWING else t.numbers.between(0)
            _resize(t, this, type, count, keeps=name != "assign")
            return first.plus(t.numbers.fresh())
    return this


def _on_pointer(
    t: Tracer, name: str, this: Pointer, type: Type, arguments: Sequence[Value]
) -> Value:
    held, other = _held(t, this), arguments[0] if arguments else NULL
    match name:
        case "get" | "operator->" | "operator*":
            return held
        case "operator[]":
            return held.plus(
                make.mul(expressions.as_integer(t, other), make.const(element_of(type).size))
            )
        case "operator bool":
            return make.select(expressions.as_condition(t, held), make.ONE, make.ZERO)
        case "release":
            t.poke(this, ADDRESS, NULL)
            return held
        case "reset" | "operator=" if isinstance(other, Pointer):
            given = other if name == "reset" else t.peek(other, ADDRESS)
            if library_name(type) == "unique_ptr":
                destroy(t, this, type)
                if name != "reset":
                    t.poke(other, ADDRESS, NULL)
            t.store(this, ADDRESS, given)
            return this
    return None
