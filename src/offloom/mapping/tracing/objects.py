"""Variables and other objects: making, initialising, copying and ending them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Literal

from offloom.frontend.c import syntax as c
from offloom.frontend.c.syntax import ADDRESS, Type, Variable
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.mapping.storage import NULL, Pointer, Storage, Value, reach
from offloom.mapping.trace import Cycle, Death, Visible
from offloom.mapping.tracing import calls, containers, expressions, loops
from offloom.mapping.tracing.memory import EVERYTHING, Contents, Spread
from offloom.mapping.tracing.tracer import Tracer

_MOST_ELEMENTS = 16
"""Of an array whose elements are followed one by one."""


def variable(t: Tracer, declared: Variable) -> Pointer:
    found = t.frame.places.get(declared)
    is_gone = declared in t.undeclared and not (found and t.memory.exists(found.storage))
    if found and not is_gone:
        return found
    if not declared.is_static:
        # libclang shows no declaration for those in the headers of some statements, or of lambdas.
        t.undeclared.add(declared)
        declare(t, declared)
        return t.frame.places[declared]
    if declared not in t.statics:
        _preset(t, declared)
    found = t.statics[declared]
    if (
        t.kernel
        and t.frame is not t.kernel.launch.frame
        and found.storage.is_mappable
        and not (
            declared.is_on_device
            or declared.is_linked
            or declared.type.is_const
            or declared.type.target.is_const
        )
    ):
        t.kernel.strays.setdefault(found.storage, t.location)
    return found


def static(t: Tracer, declared: Variable) -> Pointer:
    type = declared.type
    is_folded = type.is_const and not type.is_aggregate
    kind: Literal["variable", "outside"] = "variable" if declared.is_defined else "outside"
    extent = _extent(t, declared) if type.size else None
    storage = Storage(declared.name, kind, t.location, extent, variable=declared)
    storage.is_captured, storage.element = is_folded, type.element if type.kind == "array" else None
    t.memory.at_start[storage] = Contents({}, {}, is_zeroed=declared.is_defined)
    t.statics[declared] = Pointer(storage)
    return t.statics[declared]


def _extent(t: Tracer, declared: Variable) -> Expr:
    """In terms of the macros that its declaration has."""
    size, count = expressions.size_of(t, declared.type), declared.count
    if count and all(isinstance(node, c.Literal | c.Binary | c.Cast) for node in c.walk(count)):
        named = make.mul(expressions.integer(t, count), make.const(declared.type.target.size))
        return named if t.numbers.same(named, size) else size
    return size


def _preset(t: Tracer, declared: Variable) -> None:
    """A static variable that is first met here has had its value since the program began."""
    storage = static(t, declared).storage
    if declared.initial is not None and not _is_constant(declared.initial):
        t.memory.at_start[storage] = Contents({}, {EVERYTHING: t.memory.stamp()})
    if declared.initial is None or not _is_constant(declared.initial):
        return
    kernel, t.kernel = t.kernel, None
    with t.rehearsal():
        initialise(t, Pointer(storage), declared.type, declared.initial)
        contents = t.memory.contents(storage)
    t.memory.at_start[storage], t.kernel = contents, kernel


def _is_constant(initial: c.Expr) -> bool:
    return not any(
        isinstance(node, c.Call | c.New)
        or (isinstance(node, c.Name) and not node.variable.is_static)
        or (
            isinstance(node, c.Index | c.Member | c.Name)
            and not (node.type.is_const or node.type.is_aggregate)
        )
        for node in c.walk(initial)
    )


def declare(t: Tracer, declared: Variable) -> None:
    type = declared.type
    note_lengths(t, type)
    if declared.is_static:
        where, initial = variable(t, declared), declared.initial
        if initial and not _is_constant(initial) and declared not in t.program.globals:
            t.branch(t.numbers.flag(), lambda: initialise(t, where, type, initial), lambda: None)
    elif type.kind == "reference":
        where = expressions.place(t, declared.initial) if declared.initial else NULL
    else:
        where = local(t, declared)
        t.frame.places[declared] = where
        if declared.initial:
            initialise(t, where, type, declared.initial)
        if type.kind == "pointer" and isinstance(held := t.peek(where, type), Pointer):
            christen(held.storage, c.Name(type, declared))
    bind(t, declared, where)


def captured(t: Tracer, declared: Variable) -> Pointer:
    """One that a lambda's header declares, and that lives as long as the lambda."""
    type, initial = declared.type, declared.initial
    if type.kind == "reference" and initial:
        return expressions.place(t, initial)
    where = t.allocate(declared, declared.name, "variable", make.const(type.size))
    where.storage.is_captured = not type.is_aggregate
    if initial:
        initialise(t, where, type, initial)
    return where


def local(t: Tracer, declared: Variable, key: Hashable = None) -> Pointer:
    """It ends with the innermost block."""
    where = t.allocate((declared, key), declared.name, "variable", _extent(t, declared))
    storage = where.storage
    storage.variable = None if declared.is_static else declared

    def end() -> None:
        for function in t.program.functions(declared.cleanup) if declared.cleanup else ():
            calls.enter(t, function, [where], key=declared)
        if t.memory.exists(storage):
            destroy(t, where, declared.type)
        if not t.kernel:
            t.emit(Death(t.location, storage))
        t.memory.put(storage, None)

    t.blocks[-1].append(end)
    return where


def bind(t: Tracer, declared: Variable, where: Pointer) -> None:
    if not declared.is_static or where != t.statics.get(declared):
        t.frame.places[declared] = where
    t.visible = Visible(declared, where, t.visible)


def note_lengths(t: Tracer, type: Type, is_declared: bool = True) -> None:
    if type.length and (is_declared or type.spelling.endswith("[]")):
        t.lengths[t.frame.context, type] = expressions.integer(t, type.length)
    if type.element:
        note_lengths(t, type.element, is_declared)


def christen(storage: Storage, holder: c.Expr) -> None:
    """Allocated memory is known by the first pointer that it is given to."""
    while isinstance(holder, c.Index | c.Unary):
        holder = holder.base if isinstance(holder, c.Index) else holder.operand
    if storage.name == "memory" and isinstance(holder, c.Name | c.Member):
        storage.name = holder.variable.name if isinstance(holder, c.Name) else holder.field.name


def holding(t: Tracer, expr: c.Expr, value: Value) -> Pointer:
    where = t.allocate((expr, "held"), "temporary", "variable", make.const(expr.type.size))
    t.store(where, expr.type, value)
    return where


def temporary(t: Tracer, expr: c.Expr) -> Pointer:
    where = t.allocate(expr, "temporary", "variable", make.const(expr.type.size))
    initialise(t, where, expr.type, expr)
    return where


def initialise(t: Tracer, where: Pointer, type: Type, expr: c.Expr) -> None:
    while (
        isinstance(expr, c.Cast)
        and expr.type.record
        and expr.operand.type.record is expr.type.record
    ):
        expr = expr.operand
    if type.kind == "reference":
        t.store(where, type, expressions.place(t, expr))
    elif isinstance(expr, c.InitList):
        _from_list(t, where, type, expr)
    elif type.kind == "array" and isinstance(expr, c.Call):
        _each(t, expr, where, type.target, expressions.size_of(t, type), expr)
    elif type.kind == "record" and isinstance(expr, c.Call):
        result, is_place = calls.call(t, expr, where)
        if is_place and isinstance(result, Pointer):
            copy_bytes(t, where, result, type)
    elif type.is_aggregate:
        copy_bytes(t, where, expressions.address(t, expr), type)
    else:
        t.store(where, type, expressions.value(t, expr))


def _each(
    t: Tracer, key: Hashable, first: Pointer, type: Type, size: Expr, initial: c.Expr
) -> None:
    """Constructs each element of an array."""
    while type.kind == "array":
        type = type.target
    step = make.const(type.size or 1)

    def body(cycle: Cycle) -> None:
        initialise(t, first.plus(make.mul(cycle.index, step)), type, initial)

    loops.repeat(t, (key, "each"), body, trips=make.op("floordiv", size, step))


def _from_list(t: Tracer, where: Pointer, type: Type, expr: c.InitList) -> None:
    if not type.is_aggregate:
        zero = c.Literal(type, 0)
        initialise(t, where, type, expr.parts[0][1] if expr.parts else zero)
        return
    fields = list(type.record.fields.values()) if type.record else []
    t.touch(where, expressions.size_of(t, type), "write")
    construct(t, where, type)
    is_understood, position = True, 0
    if where.storage.variable and where.storage.variable.type is type:
        t.memory.put(where.storage, t.memory.contents(where.storage)._replace(is_zeroed=True))
    else:
        for offset, leaf in _leaves(type):
            if leaf.kind in ("integer", "pointer"):
                t.poke(where.plus(make.const(offset)), leaf, NULL if leaf.is_address else make.ZERO)
    for named, part in expr.parts:
        position = next(
            (n for n, f in enumerate(fields) if named and f.name == named.name), position
        )
        slot = c.Field("", position * type.target.size, type.target)
        if type.record:
            slot = fields[position] if position < len(fields) else slot
        position += 1
        # Braces may be left out, and designators may skip about.
        is_understood &= slot.type.is_aggregate == part.type.is_aggregate or slot.type.is_address
        is_understood &= not isinstance(part, c.Opaque) and (
            slot.type.kind != "array" or part.type.kind == "array"
        )
        if is_understood and not (isinstance(part, c.Literal) and len(expr.parts) > _MOST_ELEMENTS):
            initialise(t, where.plus(make.const(slot.offset)), slot.type, part)
        elif isinstance(part, c.Opaque):
            is_understood = False
            for inner in part.parts:
                _let_hold(t, where, expressions.value(t, inner))
        else:
            is_understood = False
            _let_hold(t, where, None if isinstance(part, c.Literal) else expressions.value(t, part))
    if not is_understood:
        t.memory.smudge(where.storage)


def _let_hold(t: Tracer, holder: Pointer, value: Value) -> None:
    if isinstance(value, Pointer):
        t.memory.let_hold(holder.storage, set(reach(value.storage)))


def _leaves(type: Type, start: int = 0) -> Iterator[tuple[int, Type]]:
    """The numbers and pointers in it, and the arrays of those that are too long to follow."""
    if type.kind == "array":
        count = type.size // (type.target.size or 1)
        if count <= _MOST_ELEMENTS:
            for n in range(count):
                yield from _leaves(type.target, start + n * type.target.size)
        elif any(_leaves(type.target)):
            yield start, type
    elif type.record and type.record.fields:
        for field in type.record.fields.values():
            if not field.overlaps or field.type.kind == "pointer":
                yield from _leaves(field.type, start + field.offset)
    elif type.record:
        yield from ((start + offset, leaf) for offset, leaf in containers.hidden_fields(type))
    elif type.kind in ("integer", "pointer", "reference"):
        yield start, type


def copy_bytes(t: Tracer, goal: Pointer, source: Pointer, type: Type) -> None:
    size = expressions.size_of(t, type)
    t.touch(source, size, "read")
    values = []
    for offset, leaf in _leaves(type):
        part = source.plus(make.const(offset))
        is_link = t.kernel and leaf.kind == "pointer"
        values.append((offset, leaf, t.load(part, leaf) if is_link else t.peek(part, leaf)))
    t.touch(goal, size, "write")
    for offset, leaf, value in values:
        part = goal.plus(make.const(offset))
        if leaf.kind == "array":
            start = t.numbers.value(part.offset)
            window = () if start is None else (start, start + leaf.size)
            t.memory.smudge(goal.storage, Spread("any", *window))
            t.memory.let_hold(
                goal.storage, set().union(*(s.holds for s in source.storage.concrete))
            )
        elif leaf.kind == "pointer":
            t.store(part, leaf, value)
        else:
            t.poke(part, leaf, value)


def _parts(t: Tracer, where: Pointer, type: Type) -> Iterator[tuple[Pointer, c.Field]]:
    """A record's bases, as fields without names, and its own fields."""
    assert type.record
    bases = [c.Field("", offset, base) for offset, base in type.record.layout.bases]
    for field in (*bases, *type.record.layout.fields):
        yield where.plus(make.const(field.offset)), field


def _is_plain(type: Type) -> bool:
    """Whether it is made, copied and ended without any code."""
    if type.kind == "array":
        return _is_plain(type.target)
    if not type.record:
        return True
    layout = type.record.layout
    parts = [*(base for _, base in layout.bases), *(field.type for field in layout.fields)]
    has_code = layout.methods or any(field.initial for field in layout.fields)
    return not (has_code or containers.owns_memory(type)) and all(map(_is_plain, parts))


def construct(t: Tracer, where: Pointer, type: Type) -> None:
    """By default."""
    if _is_plain(type):
        return
    if type.kind == "array":
        count = type.size // (type.target.size or 1)
        for n in range(count if count <= _MOST_ELEMENTS else 0):
            construct(t, where.plus(make.const(n * type.target.size)), type.target)
        if count > _MOST_ELEMENTS:
            t.memory.smudge(where.storage)
    elif containers.owns_memory(type):
        containers.construct(t, where, type)
    elif type.record and (written := type.record.layout.methods.get("new")):
        calls.enter(t, written, [], where, key=t.numbers.key(where.offset))
    else:
        construct_parts(t, where, type, ())


def construct_parts(
    t: Tracer, where: Pointer, type: Type, initialisers: tuple[tuple[c.Field, c.Expr], ...]
) -> None:
    given = {field.name or field.type.record: value for field, value in initialisers}
    if type.record in given:
        initialise(t, where, type, given[type.record])
        return
    this, t.frame.this = t.frame.this, where
    for part, field in _parts(t, where, type):
        if value := given.get(field.name or field.type.record) or field.initial:
            initialise(t, part, field.type, value)
            if field.type.kind == "pointer" and isinstance(
                held := t.peek(part, field.type), Pointer
            ):
                christen(held.storage, c.Member(field.type, value, field))
        else:
            construct(t, part, field.type)
    t.frame.this = this
    if type.record and type.record.has_virtuals:
        t.poke(where, ADDRESS, calls.class_pointer(t, type))


def construct_as_base(
    t: Tracer, where: Pointer, type: Type, inherited: c.Function, arguments: list[Value]
) -> None:
    """With a constructor that `using Base::Base` gave it."""
    assert type.record
    construct_parts(t, where, type, ())
    for part, field in _parts(t, where, type):
        base = None if field.name else field.type.record
        if base and (written := base.overrider(inherited.signature)):
            calls.enter(t, written, arguments, part, key=inherited)
            break
    else:
        given = (value for value in (where, *arguments) if isinstance(value, Pointer))
        calls.unseen(t, inherited, list(given), None, inherited)
    if type.record.has_virtuals:
        t.poke(where, ADDRESS, calls.class_pointer(t, type))


def copy(t: Tracer, goal: Pointer, source: Pointer, type: Type, how: str) -> None:
    """`how` is "copy", "move" or "=": memberwise, with the members' own ways."""
    if _is_plain(type) or not type.record:
        copy_bytes(t, goal, source, type)
        return
    if containers.owns_memory(type):
        containers.copy(t, goal, source, type, how)
        return
    for part, field in _parts(t, goal, type):
        other = source.plus(make.const(field.offset))
        methods = field.type.record.layout.methods if field.type.record else {}
        if written := methods.get(how) or (how == "move" and methods.get("copy")):
            calls.enter(t, written, [other], part, key=(how, field.offset))
        else:
            copy(t, part, other, field.type, how)
    if how != "=" and type.record.has_virtuals:
        t.poke(goal, ADDRESS, calls.class_pointer(t, type))


def destroy(t: Tracer, where: Pointer, type: Type) -> None:
    if not type.record or _is_plain(type):
        return
    if containers.owns_memory(type):
        containers.destroy(t, where, type)
        return
    if written := type.record.layout.methods.get("~"):
        calls.enter(t, written, [], where, key=(where.storage, t.numbers.key(where.offset)))
    for part, field in reversed(list(_parts(t, where, type))):
        destroy(t, part, field.type)


def new(t: Tracer, expr: c.New) -> Pointer:
    type = expr.type.target
    size = expressions.size_of(t, type)
    if expr.count:
        size = make.mul(expressions.integer(t, expr.count), size)
    is_zeroed = expr.count is not None and isinstance(expr.initial, c.Opaque | c.Literal)
    if expr.address:
        where = expressions.address(t, expr.address)
    else:
        where = t.allocate(expr, "memory", "heap", size, is_zeroed)
    if expr.initial and not expr.count:
        initialise(t, where, type, expr.initial)
    elif isinstance(expr.initial, c.Call) and not _is_plain(type):
        _each(t, expr, where, type, size, expr.initial)
    elif expr.initial and not is_zeroed:
        if isinstance(expr.initial, c.InitList):
            for _, part in expr.initial.parts:
                _let_hold(t, where, expressions.value(t, part))
        t.clobber(where, size, is_guess=False)
    return where


def delete(t: Tracer, where: Pointer, type: Type) -> None:
    if type.record and where.storage.is_mappable:
        is_single = (
            where.storage.extent is None or t.numbers.value(where.storage.extent) is not None
        )
        if is_single:
            destroy(t, where, calls.class_of(t, where) or type)
    free(t, where)


def free(t: Tracer, where: Pointer) -> None:
    if where.storage.is_mappable and not (t.kernel or t.is_ending):
        t.emit(Death(t.location, where.storage))
