"""What the functions of C's library, of POSIX and of OpenMP's runtime do to memory."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from offloom.frontend.c import syntax as c
from offloom.frontend.c.syntax import ADDRESS, INTEGER, Function
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.mapping.storage import NULL, Pointer, Value, reach
from offloom.mapping.tracing import calls, expressions, objects
from offloom.mapping.tracing.memory import Spread
from offloom.mapping.tracing.tracer import Tracer
from offloom.support.diagnostics import CompileError

_SIZE_AT = {
    **dict.fromkeys(["malloc", "alloca", "valloc", "_mm_malloc", "omp_alloc"], 0),
    **dict.fromkeys(["aligned_alloc", "memalign", "omp_aligned_alloc", "mmap"], 1),
}
_FREES = ("free", "_mm_free", "omp_free", "munmap")
_ENDS = ("exit", "_exit", "_Exit", "quick_exit", "abort", "__assert_fail", "unreachable", "trap")
_ASKS_THE_DEVICE = (
    *("omp_target_is_present", "omp_get_mapped_ptr"),
    *("omp_target_associate_ptr", "omp_target_disassociate_ptr"),
)
_THREADS = {
    "omp_get_thread_num": 0,
    "omp_get_team_num": 0,
    "omp_get_num_threads": 1,
    "omp_get_num_teams": 1,
    "rand": 0,
    "random": 0,
}
"""With the least that each returns."""


def call(t: Tracer, expr: c.Call, function: Function, arguments: Sequence[Value]) -> Value:
    name = function.name.removeprefix("__builtin_")

    def number(position: int) -> Expr:
        return expressions.as_integer(t, arguments[position])

    def pointer(position: int) -> Pointer:
        return expressions.as_pointer(t, arguments[position], ADDRESS)

    if name in _SIZE_AT:
        made = t.allocate(expr, "memory", "heap", number(_SIZE_AT[name]))
        if name == "mmap":
            t.clobber(made)
        return made
    match name:
        case "calloc" | "omp_calloc":
            return t.allocate(expr, "memory", "heap", make.mul(number(0), number(1)), True)
        case "posix_memalign":
            t.store(pointer(0), ADDRESS, t.allocate(expr, "memory", "heap", number(2)))
            return make.ZERO
        case "realloc":
            t.touch(pointer(0), None, "read")
            objects.free(t, pointer(0))
            made = t.allocate(expr, pointer(0).storage.name, "heap", number(1))
            _take_contents(t, made, pointer(0), None)
            return made
        case "memcpy" | "memmove":
            _copy(t, pointer(0), pointer(1), number(2), _pointee(expr.arguments[0]))
            return pointer(0)
        case "memset" | "bzero":
            fill(t, pointer(0), number(-1))
            return pointer(0)
        case "memcmp" | "fwrite" | "write" | "pwrite":
            size = make.mul(number(1), number(2)) if name == "fwrite" else number(2)
            for position in {"memcmp": (0, 1), "fwrite": (0,)}.get(name, (1,)):
                t.touch(pointer(position), size, "read")
        case "fread":
            t.clobber(pointer(0), make.mul(number(1), number(2)), is_guess=False)
        case "read" | "pread":
            t.clobber(pointer(1), number(2), is_guess=False)
        case "expect" | "assume_aligned":
            return arguments[0]
        case "abs" | "labs" | "llabs" if function.result.kind == "integer":
            return make.op("max", number(0), make.sub(make.ZERO, number(0)))
        case "atexit":
            t.at_exit.append(pointer(0))
        case "longjmp" | "_longjmp" | "siglongjmp" | "__longjmp_chk":
            raise CompileError(
                f"`{name}` cannot be followed", t.location.span, "Return an error code."
            )
        case "fork":
            t.is_detached = True
        case _ if name in _FREES:
            objects.free(t, pointer(0))
        case _ if name in _ENDS:
            end_program(t, runs_handlers=name == "exit")
        case _ if name in _THREADS:
            return t.threads.get(name) or t.numbers.between(_THREADS[name])
        case _ if name.startswith("omp_") and "lock" not in name:
            return _openmp(t, expr, name, arguments)
        case _:
            return _by_prototype(t, expr, function, arguments)
    return t.unknown(function.result, expr, set())


def end_program(t: Tracer, runs_handlers: bool) -> None:
    handlers, was_ending, t.is_ending = t.at_exit, t.is_ending, True
    if runs_handlers and not was_ending:
        calls.call_back(t, reach(*(handler.storage for handler in handlers)), "at exit")
        for function in t.program.finalisers:
            calls.enter(t, function, [], key="at exit")
        for variable, where in reversed(list(t.statics.items())):
            objects.destroy(t, where, variable.type)
    t.is_ending = was_ending
    t.leave(None)


def _pointee(argument: c.Expr) -> c.Type:
    while isinstance(argument, c.Cast) and argument.operand.type.is_address:
        argument = argument.operand
    return argument.type.target


def fill(t: Tracer, goal: Pointer, size: Expr) -> None:
    t.touch(goal, size, "write")
    start, length = t.numbers.value(goal.offset), t.numbers.value(size)
    window = goal.window or (() if start is None or length is None else (start, start + length))
    t.memory.smudge(goal.storage, Spread("any", *window))


def _copy(t: Tracer, goal: Pointer, source: Pointer, size: Expr, type: c.Type) -> None:
    if type.kind != "void" and t.numbers.value(size) == type.size:
        objects.copy_bytes(t, goal, source, type)
    else:
        t.touch(source, size, "read")
        _take_contents(t, goal, source, size)


def _take_contents(t: Tracer, goal: Pointer, source: Pointer, size: Expr | None) -> None:
    if size is None:
        t.clobber(goal, is_guess=False)
    else:
        fill(t, goal, size)
    t.memory.let_hold(goal.storage, set().union(*(s.holds for s in source.storage.concrete)))


def _openmp(t: Tracer, expr: c.Call, name: str, arguments: Sequence[Value]) -> Value:
    pointers = [value for value in arguments if isinstance(value, Pointer)]
    if name == "omp_get_default_device":
        return t.peek(t.default_device, INTEGER)
    if name == "omp_is_initial_device":
        t.probes.add(answer := t.numbers.between(0, 1))
        return answer
    if name == "omp_set_default_device":
        t.poke(t.default_device, INTEGER, arguments[0])
    elif name in _ASKS_THE_DEVICE:
        for storage in pointers[0].storage.concrete if pointers else ():
            storage.pinned = (f"the program calls `{name}` on it", t.location)
            storage.is_open |= name != "omp_target_is_present"
    elif name.startswith("omp_target_memcpy") and len(pointers) > 1:
        t.clobber(pointers[0], is_guess=False)
        t.touch(pointers[1], None, "read", is_guess=True)
    elif name != "omp_target_free":
        for pointer in pointers:
            t.clobber(pointer)
    if expr.type.is_address:
        return Pointer(t.storage(expr, "device memory", "unmapped"))
    if name in ("omp_get_num_devices", "omp_get_initial_device"):
        return t.numbers.apply("devices", 0, (), INTEGER)
    return t.unknown(expr.type, expr)


def _by_prototype(t: Tracer, expr: c.Call, function: Function, arguments: Sequence[Value]) -> Value:
    """It keeps no pointer, and writes only through those that are not `const`."""
    origins: set[Hashable] = set()
    types = function.parameter_types
    for position, (written, given) in enumerate(zip(expr.arguments, arguments, strict=True)):
        if not isinstance(given, Pointer) or not written.type.is_address:
            continue
        origins |= given.storage.concrete
        target, is_extra = _pointee(written), position >= len(types)
        if is_extra and "scanf" in function.name and target.size > 1:
            t.touch(given, make.const(target.size), "may write")
            t.poke(given, target, None)
        elif is_extra and "printf" in function.name:
            if target.size == 1 and target.kind == "integer":
                t.touch(given, None, "read")
        else:
            is_sorted = function.name == "qsort" and position == 0
            size = (
                make.mul(*(expressions.as_integer(t, v) for v in arguments[1:3]))
                if is_sorted
                else None
            )
            t.touch(given, size, "read", is_guess=not is_sorted)
            if is_extra or not types[position].target.is_const:
                t.clobber(given, size, is_guess=not is_sorted)
    pointers = (value.storage for value in arguments if isinstance(value, Pointer))
    calls.call_back(t, reach(*pointers), expr, is_detached="signal" in function.name)
    if function.result.kind == "pointer" and function.result.target.record:
        return Pointer(t.storage(expr, "library's memory", "unmapped"))
    return NULL if not t.is_reached else t.unknown(function.result, expr, origins)
