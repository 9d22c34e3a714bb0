"""Trace OpenMP's constructs: kernels, data directives, and those that start or wait for threads."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal, cast, get_args

from offloom.frontend.c import syntax as c
from offloom.frontend.c.syntax import ADDRESS, INTEGER, Operand, Pragma, Variable
from offloom.ir import make
from offloom.mapping.storage import Pointer
from offloom.mapping.trace import Cycle, Device, Kernel, MapKind, Mapped, Transfer, Wait
from offloom.mapping.tracing import expressions, loops, objects, statements
from offloom.mapping.tracing.tracer import Tracer

_LOOPS = {"for", "distribute", "simd", "loop", "taskloop"}
_PLAIN_MODIFIERS = {*get_args(MapKind), "always"}
_SIZES = ("num_teams", "num_threads", "thread_limit")
_DEVICE_POINTERS = ("is_device_ptr", "has_device_addr")


def trace(t: Tracer, pragma: Pragma) -> None:
    directive = pragma.directive
    t.seen.add(directive)
    if directive.is_kernel and not t.kernel:
        _kernel(t, pragma)
    elif directive.moves_data and not t.kernel:
        _data(t, pragma)
    elif pragma.body:
        _threads(t, pragma)
    is_complete = directive.words[0] in ("taskwait", "barrier", "taskgroup", "parallel")
    if t.is_reached and not t.kernel and t.outstanding:
        if directive.named("depend") and not directive.named("nowait"):
            t.emit(Wait(pragma.location, _awaited(t, pragma)))
        elif is_complete:
            t.emit(Wait(pragma.location, None))


# --- Threads ---


def _threads(t: Tracer, pragma: Pragma) -> None:
    words, outer = set(pragma.directive.words), (t.threads, t.is_concurrent)
    t.is_concurrent |= bool(words & {"parallel", "task", "teams", "taskloop", "simd"})
    t.threads = dict(t.threads)
    # A kernel's own clauses are worked out on the host.
    with t.within([] if pragma.directive.is_kernel else t.body):
        wishes = {o.clause.name: expressions.integer(t, o.first) for o in pragma.named(*_SIZES)}
    if "thread_limit" in wishes:
        t.threads["limit"] = wishes["thread_limit"]

    def body(cycle: Cycle | None, kinds: tuple[str, ...]) -> None:
        if not kinds:
            with _private_copies(t, pragma):
                statements.run(t, pragma.body)
            return
        number, count, clause = (
            f"omp_get_{kinds[0]}_num",
            f"omp_get_num_{kinds[0]}s",
            f"num_{kinds[0]}s",
        )
        asked = [wishes[clause]] if clause in wishes else []
        asked += [t.threads["limit"]] if kinds[0] == "thread" and "limit" in t.threads else []
        trips = make.op("min", t.numbers.between(1), asked[0]) if asked else t.numbers.between(1)

        def member(cycle: Cycle) -> None:
            cycle.runs = True
            t.threads |= {number: cycle.index, count: trips}
            body(cycle, kinds[1:])

        t.learn(make.less(make.ZERO, trips))
        loops.repeat(t, (pragma, kinds[0]), member, trips=trips)

    # The iterations of a shared loop are traced in order. Any other team runs its body many times.
    kinds = [kind for kind, word in (("team", "teams"), ("thread", "parallel")) if word in words]
    if words & _LOOPS:
        for kind in kinds:
            t.threads.pop(f"omp_get_{kind}_num", None)
        kinds = []
    body(None, tuple(kinds))
    t.threads, t.is_concurrent = outer


@contextmanager
def _private_copies(t: Tracer, pragma: Pragma) -> Iterator[None]:
    copied = _variables(pragma, "firstprivate")
    shared = _variables(pragma, "lastprivate", "reduction")
    private = [*_variables(pragma, "private"), *copied, *_counters(pragma)]
    with _rebound(t, pragma, [(v, v in copied) for v in dict.fromkeys(private) if v not in shared]):
        yield


@contextmanager
def _rebound(t: Tracer, key: Hashable, variables: list[tuple[Variable, bool]]) -> Iterator[None]:
    """Gives each variable new storage, with its value if that is asked for."""
    places = {variable: t.frame.places.get(variable) for variable, _ in variables}
    with t.block():
        for variable, is_copied in variables:
            type = variable.type.target if variable.type.kind == "reference" else variable.type
            old = objects.variable(t, variable)
            new = t.allocate(
                (key, variable), variable.name, "variable", expressions.size_of(t, type)
            )
            if is_copied:
                objects.copy_bytes(t, new, old, type)
            t.frame.places[variable] = new
        yield
    for variable, place in places.items():
        if place:
            t.frame.places[variable] = place
        else:
            del t.frame.places[variable]


def _variables(pragma: Pragma, *clauses: str) -> list[Variable]:
    return [o.first.variable for o in pragma.named(*clauses) if isinstance(o.first, c.Name)]


@cache
def _counters(pragma: Pragma) -> list[Variable]:
    """Those of its loops that are declared outside them. A `simd` loop hands its counter back."""
    depths = (item.text for clause in pragma.directive.named("collapse") for item in clause.items)
    depth = next((int(text) for text in depths if text.isdigit()), 1)
    starts = (
        node.body[0]
        for node in c.walk(pragma.body)
        if isinstance(node, c.Compound) and node.body and isinstance(node.body[-1], c.For)
        if node.body[-1].location == node.location
    )
    found, words = [], set(pragma.directive.words)
    for _, start in zip(
        range(depth if words & _LOOPS and "simd" not in words else 0), starts, strict=False
    ):
        match start:
            case c.Evaluate(expression=c.Assign(target=c.Name(variable=variable))):
                found.append(variable)
    return found


def _dependences(t: Tracer, pragma: Pragma) -> list[tuple[bool, Hashable]]:
    with t.rehearsal():
        places = [(o, expressions.place(t, o.first)) for o in pragma.named("depend")]
    return [
        ("in" not in o.clause.modifiers, (p.storage, t.numbers.key(p.offset))) for o, p in places
    ]


def _awaited(t: Tracer, pragma: Pragma) -> frozenset[Pragma]:
    wanted, found = _dependences(t, pragma), set()
    for earlier, own in reversed(t.outstanding):
        if any(key == other and (writes or too) for writes, key in own for too, other in wanted):
            found.add(earlier)
            wanted += own
    return frozenset(found)


# --- Data ---


def _device(t: Tracer, pragma: Pragma) -> Device:
    numbers = [expressions.integer(t, operand.first) for operand in pragma.named("device")]
    tests = (o for o in pragma.named("if") if o.clause.modifiers[:1] in ((), ("target",)))
    condition = make.all_of(*(expressions.truth(t, operand.first) for operand in tests))
    default = expressions.as_integer(t, t.peek(t.default_device, INTEGER))
    return Device(numbers[0] if numbers else default, condition)


def _items(t: Tracer, pragma: Pragma, *clauses: str) -> list[Mapped]:
    items = [_item(t, pragma, operand) for operand in pragma.named(*clauses)]
    is_unread = any(
        clause.items and not any(o.clause is clause for o in pragma.operands)
        for clause in pragma.directive.named(*clauses)
    )
    if is_unread:
        t.unread.append(pragma.location)
    return [item for item in items if item.first.storage.is_mappable]


def _item(t: Tracer, pragma: Pragma, operand: Operand) -> Mapped:
    modifiers = operand.clause.modifiers
    named = [word for word in (*modifiers, operand.clause.name) if word in get_args(MapKind)]
    default = {"target enter data": "to", "target exit data": "from"}.get(
        pragma.directive.name, "tofrom"
    )
    first, last = (expressions.place(t, end) for end in (operand.first, operand.last))
    end = make.add(last.offset, expressions.size_of(t, operand.last.type))
    kind = cast(MapKind, named[0] if named else default)
    item = Mapped(kind, first, end, operand, "always" in modifiers, _cell(t, operand.first))
    roots = (n for n in c.walk(operand.first) if isinstance(n, c.Name | c.This))
    item.name = next((n.variable.name if isinstance(n, c.Name) else "this" for n in roots), "")
    t.numbers.counts.append(make.sub(end, first.offset))
    reason = None
    if operand.clause.name == "map" and not set(modifiers) <= _PLAIN_MODIFIERS:
        reason = f"it is mapped with `{min(set(modifiers) - _PLAIN_MODIFIERS)}`"
    elif pragma.directive.moves_data and pragma.directive.named("nowait", "depend"):
        reason = "it is moved by a task"
    elif operand.item.text.count(":") > operand.item.text.count("[") + operand.item.text.count("?"):
        reason = None if "::" in operand.item.text else "it is moved with a stride"
    elif pragma.written is None and operand.clause.name != "reduction":
        reason = "a macro maps it"
    for storage in (first.storage, *first.storage.options):
        storage.pinned = (reason, pragma.location) if reason else storage.pinned
        if (
            storage.stated is None
            and pragma.directive.name != "target update"
            and not t.numbers.same(first.offset, end)
        ):
            storage.stated = (first.offset, end)
    return item


def _cell(t: Tracer, element: c.Expr) -> Pointer | None:
    """Where the pointer lies that a section starts from, unless it is a local variable."""
    while isinstance(element, c.Index | c.Member) and element.base.type.is_aggregate:
        element = element.base
    base = element.base if isinstance(element, c.Index | c.Member) else None
    if isinstance(base, c.Member | c.Index) or (
        isinstance(base, c.Name) and base.variable.is_on_device
    ):
        return expressions.place(t, base)
    return None


def _data(t: Tracer, pragma: Pragma) -> None:
    device, items = _device(t, pragma), _items(t, pragma, "map", "to", "from")
    phases: dict[str, Literal["enter", "update", "exit"]] = {"update": "update", "exit": "exit"}
    t.emit(
        Transfer(
            pragma.location, phases.get(pragma.directive.words[1], "enter"), pragma, items, device
        )
    )
    if pragma.body is None:
        return
    translated = _variables(pragma, "use_device_ptr", "use_device_addr")
    for operand in pragma.named("use_device_ptr", "use_device_addr"):
        is_pointer = operand.first.type.kind == "pointer"
        where = (expressions.address if is_pointer else expressions.place)(t, operand.first)
        for storage in where.storage.concrete:
            storage.pinned = (
                f"`{operand.clause.name}` hands out its device address",
                pragma.location,
            )
            storage.is_open = True
    with _rebound(t, pragma, [(variable, False) for variable in translated]):
        for variable in translated:
            memory = Pointer(t.storage((pragma, "device", variable), variable.name, "unmapped"))
            if variable.type.kind == "pointer":
                t.poke(t.frame.places[variable], ADDRESS, memory)
            else:
                t.frame.places[variable] = memory
        statements.run(t, pragma.body)
    if t.is_reached:
        t.emit(Transfer(pragma.location, "exit", pragma, items, device))


# --- Kernels ---


@cache
def _free_in(pragma: Pragma) -> tuple[list[Variable], list[c.This | c.Member]]:
    """The outer variables that its body names, and its uses of `this` and of its members."""
    nodes = list(c.walk(pragma.body))
    inner = {v for node in nodes if isinstance(node, c.Declare) for v in node.variables}
    names = (node.variable for node in nodes if isinstance(node, c.Name))
    members = [
        n
        for n in nodes
        if isinstance(n, c.This) or (isinstance(n, c.Member) and isinstance(n.base, c.This))
    ]
    return [variable for variable in dict.fromkeys(names) if variable not in inner], members


def _kernel(t: Tracer, pragma: Pragma) -> None:
    device, is_async = _device(t, pragma), bool(pragma.directive.named("nowait"))
    for operand in pragma.named(*_SIZES):
        expressions.value(t, operand.first)
    if pragma.directive.named("depend") and not is_async and t.outstanding:
        t.emit(Wait(pragma.location, _awaited(t, pragma)))
    kernel = Kernel(pragma.location, pragma, t.point(None), device, is_async)
    kernel.items = _items(t, pragma, "map")
    by_value = _capture(t, kernel)
    for variable, _ in by_value:
        own = objects.variable(t, variable)
        if variable.type.kind == "pointer" and isinstance(held := t.peek(own, ADDRESS), Pointer):
            for item in kernel.items:
                if item.first.storage is own.storage and item.operand:
                    item.first, item.end, item.is_bare = held, held.offset, True
    with _rebound(t, (pragma, "captured"), by_value):
        for variable, _ in by_value:
            t.frame.places[variable].storage.is_captured = True
        for variable in _variables(pragma, *_DEVICE_POINTERS):
            memory = Pointer(t.storage((pragma, "device", variable), variable.name, "unmapped"))
            if variable.type.kind == "pointer":
                t.poke(t.frame.places[variable], ADDRESS, memory)
        kernel.launch.time = t.numbers.tick()
        t.kernel, mark, known = kernel, t.memory.mark(), t.known
        with t.within(kernel.body):
            _threads(t, pragma)
        t.kernel, t.known, t.location, t.is_reached = None, known, pragma.location, True
        t.emit(kernel)
        returned = {item.first.storage for item in kernel.items if "from" in item.kind}
        for storage in (kernel.copied - returned) & t.memory.changes(mark).keys():
            t.memory.smudge(storage)
    if is_async:
        t.outstanding.append((pragma, _dependences(t, pragma)))


def _capture(t: Tracer, kernel: Kernel) -> list[tuple[Variable, bool]]:
    """Applies OpenMP's implicit rules. Returns the variables of which the kernel has copies."""
    pragma = kernel.pragma
    variables, members = _free_in(pragma)
    listed = {item.first.storage for item in kernel.items}
    shared = {_root(operand.first) for operand in pragma.named("reduction")}
    outputs = {*shared, *_variables(pragma, "lastprivate")}
    private = {*_variables(pragma, "private"), *_counters(pragma)} - outputs
    copied = set(_variables(pragma, "firstprivate", *_DEVICE_POINTERS)) - outputs
    defaults = list(pragma.directive.named("defaultmap"))
    maps_scalars = any("tofrom" in (*d.modifiers, *(i.text for i in d.items)) for d in defaults)
    by_value = [(variable, True) for variable in _variables(pragma, *_DEVICE_POINTERS)]
    for variable in variables:
        if variable in private or (not variable.is_static and variable not in t.frame.places):
            continue
        where = objects.variable(t, variable)
        type = variable.type.target if variable.type.kind == "reference" else variable.type
        if variable in copied or (
            type.kind == "pointer"
            and not variable.is_on_device
            and not _is_assigned(pragma, variable, where.storage in listed)
        ):
            by_value += [(variable, True)] * ((variable, True) not in by_value)
        elif variable.is_on_device or where.storage.is_captured:
            continue
        elif type.is_aggregate or variable in shared or maps_scalars:
            _map_implicitly(t, kernel, where, type, variable.name)
        elif where.storage.variable is variable:
            kernel.copied.add(where.storage)
        else:
            by_value.append((variable, True))
    for operand in pragma.named("reduction", "lastprivate"):
        if isinstance(operand.first, c.Index) and operand.first.base.type.kind == "pointer":
            item = _item(t, pragma, operand)
            kernel.items.append(Mapped("tofrom", item.first, item.end, name=item.name))
    if members and t.frame.this and t.frame.function and (owner := t.frame.function.owner):
        _map_implicitly(t, kernel, t.frame.this, owner, "this")
        for member in members:
            if isinstance(member, c.Member) and member.type.kind == "pointer":
                cell = t.frame.this.plus(make.const(member.field.offset))
                if isinstance(held := t.peek(cell, member.type), Pointer):
                    kernel.items.append(Mapped("alloc", held, held.offset, cell=cell))
    return by_value


def _root(element: c.Expr) -> Variable | None:
    while isinstance(element, c.Index | c.Member) and element.base.type.is_aggregate:
        element = element.base
    return element.variable if isinstance(element, c.Name) else None


def _is_assigned(pragma: Pragma, variable: Variable, is_listed: bool) -> bool:
    """Whether the kernel sets a pointer that it maps."""
    targets = (node.target for node in c.walk(pragma.body) if isinstance(node, c.Assign))
    return is_listed and any(isinstance(n, c.Name) and n.variable is variable for n in targets)


def _map_implicitly(t: Tracer, kernel: Kernel, where: Pointer, type: c.Type, name: str) -> None:
    size = expressions.size_of(t, type)
    while type.kind == "array":
        type = type.target
    # The compiler maps a lambda, and what it has captured, by rules of its own.
    if where.storage.is_mappable and "(lambda" not in type.spelling:
        kind: MapKind = "to" if type.is_const else "tofrom"
        kernel.items.append(Mapped(kind, where, make.add(where.offset, size), name=name))
