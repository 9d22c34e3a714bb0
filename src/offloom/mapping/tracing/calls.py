"""Trace calls. A function with a body is gone through; any other may do all that it can."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial

from offloom.frontend.c import syntax as c
from offloom.frontend.c.syntax import ADDRESS, Function, Type
from offloom.ir import make
from offloom.mapping.storage import Closure, Pointer, Storage, Value, ordered, reach
from offloom.mapping.trace import Cycle, Frame, Recursion, Reentry
from offloom.mapping.tracing import containers, expressions, libc, loops, objects, statements
from offloom.mapping.tracing.summaries import descendants, offloads, passes_on, texts_under
from offloom.mapping.tracing.tracer import Tracer
from offloom.support.diagnostics import CompileError

_MOST_EFFORT = 30_000
"""Statements spent on one function that offloads nothing, after which its calls are summarised."""
_SHORT = 60


def call(t: Tracer, expr: c.Call, goal: Pointer | None = None) -> tuple[Value, bool]:
    """The result, and whether that is the place of it. A record is made at `goal`."""
    function = expr.callee
    makes_record = not isinstance(function, Function) or function.result.kind != "reference"
    if goal is None and expr.type.record and makes_record:
        goal = t.allocate(expr, "temporary", "variable", make.const(expr.type.size))
    if not isinstance(function, Function):
        type = function.type.target if function.type.is_address else function.type
        pointer = expressions.address(t, function)
        return indirect(t, expr, pointer, expr.arguments, goal), "&(" in type.spelling
    if function.origin == "c++":
        return containers.call(t, expr, function, goal)
    is_place = function.result.kind == "reference"
    this = None if expr.receiver is None else expressions.address(t, expr.receiver)
    if (
        this
        and function.name == "operator()"
        and not (function.owner and function.owner.record and function.owner.record.fields)
    ):
        code = t.peek(this, ADDRESS)
        if isinstance(code, Pointer) and any(s.closure for s in code.storage.concrete):
            return indirect(t, expr, code, expr.arguments, goal), False
    if function.role in ("constructor", "copy", "move"):
        this = goal or t.allocate(expr, "temporary", "variable", make.const(expr.type.size))
    if this and expr.is_virtual:
        return _virtual(t, expr, function, this, goal), is_place
    arguments = arguments_of(t, function, expr.arguments)
    if not t.is_reached:
        return None, False
    if function.is_implicit and this and function.owner:
        _implicit(t, function, function.owner, this, arguments)
        return this, is_place
    if function.is_inherited and this and function.owner:
        objects.construct_as_base(t, this, function.owner, function, arguments)
        return this, False
    if function.origin == "c":
        return libc.call(t, expr, function, arguments), False
    result = enter(t, function, arguments, this, goal, expr)
    return (goal if makes_record and goal else result), is_place


def arguments_of(t: Tracer, function: Function, written: Sequence[c.Expr]) -> list[Value]:
    types = [*function.parameter_types, *[c.VOID] * len(written)]
    return [
        expressions.place(t, argument)
        if type.kind == "reference"
        else expressions.value(t, argument)
        for argument, type in zip(written, types, strict=False)
    ]


def _implicit(
    t: Tracer, function: Function, type: Type, this: Pointer, arguments: list[Value]
) -> None:
    if function.role == "constructor":
        objects.construct_parts(t, this, type, ())
    elif function.role == "destructor":
        objects.destroy(t, this, type)
    elif function.role != "plain" or function.name == "operator=":
        source = expressions.as_pointer(t, arguments[0], ADDRESS)
        objects.copy(t, this, source, type, "=" if function.role == "plain" else function.role)


def enter(
    t: Tracer,
    function: Function,
    arguments: Sequence[Value],
    this: Pointer | None = None,
    goal: Pointer | None = None,
    key: Hashable = None,
    captures: dict[c.Variable, Pointer] | None = None,
) -> Value:
    given = [v for v in (*arguments, this, *(captures or {}).values()) if isinstance(v, Pointer)]
    if function.definition is None:
        return unseen(t, function, given, goal, key)
    if function in t.recursions:
        return _reenter(t, function, arguments, given, goal, key)
    is_active = any(frame.function is function for frame in t.frame.chain())
    is_costly = t.effort[function] > max(_MOST_EFFORT, _SHORT * t.calls[function])
    if is_active and offloads(function):
        raise CompileError(
            f"`{function.name}` offloads, and calls itself through a pointer", t.location.span
        )
    if is_active or (is_costly and t.calls[function] > 8 and not offloads(function)):
        t.summarised |= {function, *descendants(function)}
        return _summarise(t, function, given, goal, key)
    # Those that `...` takes come out of `va_arg` as unknown pointers, or go on to a library.
    extras = (
        v.storage
        for v in arguments[len(function.definition.parameters) :]
        if isinstance(v, Pointer)
    )
    for storage in reach(*extras):
        t.memory.escaped.add(storage)
        _use(
            t,
            storage,
            any(
                "scanf" in callee.name for text in texts_under(function) for callee in text.callees
            ),
        )
    outer = (t.frame, t.visible, t.location, t.memory.site, t.steps)
    t.frame = Frame(function, function.definition, t.frame, t.context((key, function)), this)
    t.visible = None
    for variable, where in (captures or {}).items():
        objects.bind(t, variable, where)
    t.results.append(goal)
    if offloads(function) and function in descendants(function) and not t.kernel:
        result = _recursion(t, function, arguments, goal)
    else:
        result = _activate(t, function, arguments)
    t.results.pop()
    t.frame, t.visible, t.location, t.memory.site, steps = outer
    t.calls[function] += 1
    t.effort[function] += t.steps - steps
    return result


def _activate(t: Tracer, function: Function, arguments: Sequence[Value]) -> Value:
    definition = function.definition
    assert definition
    with t.block(), t.scope("return") as returned:
        returned.scope.is_last = function.name == "main"
        for position, parameter in enumerate(definition.parameters):
            _receive(t, parameter, arguments[position] if position < len(arguments) else None)
        if function.role in ("constructor", "copy", "move") and t.frame.this and function.owner:
            objects.construct_parts(t, t.frame.this, function.owner, definition.initialisers)
        statements.run(t, definition.body)
    return returned.value


def _receive(t: Tracer, parameter: c.Variable, argument: Value) -> None:
    type = parameter.type
    objects.note_lengths(t, type)
    if type.kind == "reference":
        where = expressions.as_pointer(t, argument, ADDRESS)
    elif type.is_aggregate:
        where = t.allocate(parameter, parameter.name, "variable", make.const(type.size))
        objects.copy_bytes(t, where, expressions.as_pointer(t, argument, ADDRESS), type)
    else:
        where = objects.local(t, parameter)
        t.store(where, type, argument)
    objects.bind(t, parameter, where)


# --- Recursion ---


def _recursion(
    t: Tracer, function: Function, arguments: Sequence[Value], goal: Pointer | None
) -> Value:
    """One activation stands for all, so what differs between them is unknown in it."""
    assert function.definition
    parameters = function.definition.parameters

    def body(cycle: Cycle) -> None:
        assert isinstance(cycle, Recursion)
        general, loose = list(arguments), []
        for position, (parameter, given) in enumerate(zip(parameters, arguments, strict=False)):
            way = passes_on(function, position)
            if way == "moved" and isinstance(given, Pointer):
                general[position] = given._replace(offset=t.numbers.fresh())
            elif way != "same" and isinstance(given, Pointer):
                origins: set[Hashable] = {cycle.location, *reach(given.storage)}
                type = parameter.type if parameter.type.element else ADDRESS
                general[position] = made = t.unknown(type, parameter, origins)
                assert isinstance(made, Pointer)
                made.storage.name, made.storage.is_argument = parameter.name, True
                loose.append(made.storage)
            elif way != "same":
                general[position] = t.unknown(parameter.type, parameter)
        t.recursions[function] = (cycle, loose)
        _activate(t, function, general)
        for storage in reach(*loose) if t.is_reached else ():
            t.touch(Pointer(storage), None, "read", is_guess=True)
        del t.recursions[function]

    loops.repeat(t, function, body, trips=make.ONE, kind=Recursion)
    return _result(t, function, goal, function, None)


def _reenter(
    t: Tracer,
    function: Function,
    arguments: Sequence[Value],
    given: list[Pointer],
    goal: Pointer | None,
    key: Hashable,
) -> Value:
    cycle, loose = t.recursions[function]
    others = (v for n, v in enumerate(arguments) if passes_on(function, n) == "other")
    for storage in reach(*(v.storage for v in others if isinstance(v, Pointer))):
        for parameter in loose:
            parameter.origins |= {storage} - {parameter}
        t.touch(Pointer(storage), None, "read", is_guess=True)
        t.touch(Pointer(storage), None, "may write", is_guess=True)
    t.emit(Reentry(t.location, cycle))
    hints = t.hints[next(f for f in t.frame.chain() if f.function is function).context, function]
    for storage, spread in hints.smudges:
        t.memory.smudge(storage, spread)
    for (storage, offset), carried in hints.cells.items():
        t.memory.smudge(
            storage, t.memory.spread(Pointer(storage, make.const(offset)), carried.type)
        )
    for storage in reach(*(pointer.storage for pointer in given)):
        if storage.born >= cycle.start:
            t.memory.smudge(storage)
    return _result(t, function, goal, key, None)


def _summarise(
    t: Tracer, function: Function, given: list[Pointer], goal: Pointer | None, key: Hashable
) -> Value:
    texts = texts_under(function)
    if any(text.calls_unseen for text in texts):
        unseen(t, function, given, None, key)
    statics = sorted({v for text in texts for v in text.statics}, key=lambda v: v.name)
    roots = [*given, *(objects.variable(t, variable) for variable in statics)]
    reached = reach(*(pointer.storage for pointer in roots))
    writes = any(text.writes_memory for text in texts)
    assigned = {v for text in texts for v in text.assigned}
    for storage in reached:
        variable = storage.variable
        is_spared = (
            variable in statics
            and variable not in assigned
            and not (variable and variable.type.is_aggregate)
        )
        _use(t, storage, writes and not is_spared, reached)
    return _result(t, function, goal, key, {*reached, function})


# --- Code that is not seen ---


def _use(t: Tracer, storage: Storage, writes: bool, others: Sequence[Storage] = ()) -> None:
    t.touch(Pointer(storage), None, "read", is_guess=True)
    type = storage.variable.type if storage.variable else None
    while type and type.kind == "array":
        type = type.target
    if writes and not (type and type.is_const):
        t.clobber(Pointer(storage))
        if storage.holds and others:
            t.memory.let_hold(storage, set(others))


def unseen(
    t: Tracer, function: Function, given: Sequence[Pointer], goal: Pointer | None, key: Hashable
) -> Value:
    """It may keep what it is given, other than single numbers, for any later such call."""
    roots = [pointer.storage for pointer in given]
    if not t.kernel:
        roots += ordered(t.memory.escaped)
        if function.origin == "user":
            roots += (place.storage for v, place in t.statics.items() if v.is_exported)
    reached = reach(*roots)
    for storage in reached:
        is_number = storage.variable and storage.variable.type.kind in ("integer", "float")
        if not is_number and storage not in t.memory.escaped and storage.is_mappable:
            t.memory.escaped.add(storage)
            t.memory.growth += 1
        _use(t, storage, writes=True)
    call_back(t, reached, key, is_detached="thread" in function.name)
    if function.never_returns:
        t.leave(None)
    return _result(t, function, goal, key, None)


def _result(
    t: Tracer,
    function: Function,
    goal: Pointer | None,
    key: Hashable,
    origins: set[Hashable] | None,
) -> Value:
    if goal and function.result.record:
        t.memory.escaped.add(goal.storage)
        t.clobber(goal, make.const(function.result.size))
        return goal
    return t.unknown(function.result, key, origins)


def reached_by(t: Tracer, expr: c.Opaque) -> list[Storage]:
    values = (expressions.value(t, part) for part in expr.parts)
    reached = reach(*(value.storage for value in values if isinstance(value, Pointer)))
    for storage in reached:
        _use(t, storage, writes=True)
    return reached


def opaque(t: Tracer, expr: c.Opaque) -> Value:
    reached = reached_by(t, expr)
    if expr.type.element:
        t.memory.escaped.update(reached)
    if expr.type.is_aggregate:
        return t.allocate(expr, "temporary", "variable", make.const(expr.type.size), True)
    return t.unknown(expr.type, expr)


def call_back(
    t: Tracer, reached: Sequence[Storage], key: Hashable, is_detached: bool = False
) -> None:
    """A library may call the functions among these, on any of the rest."""
    data: set[Hashable] = {storage for storage in reached if storage.is_mappable}
    for closure in (storage.closure for storage in reached if storage.closure):
        if not closure.function.definition or any(
            f.function is closure.function for f in t.frame.chain()
        ):
            continue

        def body(_: Cycle, closure: Closure = closure) -> None:
            types = (
                type if not type.record else ADDRESS for type in closure.function.parameter_types
            )
            arguments = [t.unknown(type, (key, n), data) for n, type in enumerate(types)]
            enter(t, closure.function, arguments, closure.this, None, key, closure.captures)

        outer = (t.is_concurrent, t.is_detached)
        t.is_concurrent, t.is_detached = True, t.is_detached or is_detached
        loops.repeat(t, (key, closure.function), body, trips=t.numbers.between(0))
        t.is_concurrent, t.is_detached = outer


# --- Functions as values ---


def function_pointer(t: Tracer, function: Function) -> Pointer:
    if function not in t.code:
        t.code[function] = Storage(function.name, "unmapped", closure=Closure(function, {}, None))
    return Pointer(t.code[function])


def class_pointer(t: Tracer, type: Type) -> Pointer:
    """What an object with virtual functions starts with."""
    assert type.record
    return Pointer(t.code.setdefault(type.record.key, Storage("class", "unmapped", element=type)))


def class_of(t: Tracer, this: Pointer) -> Type | None:
    classes = _classes(t, this)
    return classes[0] if len(classes) == 1 else None


def _classes(t: Tracer, this: Pointer) -> list[Type]:
    found = t.peek(this, ADDRESS)
    options = ordered(found.storage.concrete) if isinstance(found, Pointer) else []
    return [one.element for one in options if one.name == "class" and one.element]


def closure(t: Tracer, expr: c.Lambda) -> Pointer:
    definition = expr.function.definition
    names = (n for n in c.walk(definition.body if definition else None) if isinstance(n, c.Name))
    captures = {}
    for variable in dict.fromkeys(name.variable for name in names):
        if any(written.lstrip("&").startswith(f"{variable.name}=") for written in expr.copied):
            captures[variable] = objects.captured(t, variable)
        elif where := t.frame.places.get(variable):
            if variable.name in expr.copied or (
                "=" in expr.copied and f"&{variable.name}" not in expr.copied
            ):
                type = variable.type.target if variable.type.kind == "reference" else variable.type
                own = t.allocate((expr, variable), variable.name, "variable", make.const(type.size))
                own.storage.is_captured = not type.is_aggregate
                objects.copy(t, own, where, type, "copy")
                where = own
            captures[variable] = where
    code = t.storage((expr, "code"), "lambda", "unmapped")
    code.closure = Closure(expr.function, captures, t.frame.this)
    held = (*captures.values(), *filter(None, [t.frame.this]))
    code.holds.update(one for place in held for one in place.storage.concrete)
    t.code[expr] = code
    made = t.allocate(expr, "lambda", "variable", make.const(expr.type.size))
    t.poke(made, ADDRESS, Pointer(code))
    return made


def indirect(
    t: Tracer, expr: c.Call, pointer: Pointer, written: Sequence[c.Expr], goal: Pointer | None
) -> Value:
    options = [one for one in ordered(pointer.storage.concrete) if one.kind != "null"]
    closures = {s.closure.function: s.closure for s in reach(*options) if s.closure}
    for origin in (o for one in options for o in one.origins if isinstance(o, Storage)):
        if origin.closure:
            closures[origin.closure.function] = origin.closure
    if not all(one.closure for one in options):
        closures |= {s.closure.function: s.closure for s in t.code.values() if s.closure}
        unknown = Function("a function", "user", (), expr.type)
        closures = {f: k for f, k in closures.items() if len(f.parameter_types) == len(written)}
        closures[unknown] = Closure(unknown, {}, None)

    def run(closure: Closure) -> Value:
        arguments = arguments_of(t, closure.function, written)
        if closure.function.origin == "c":
            return libc.call(t, expr, closure.function, arguments)
        return enter(t, closure.function, arguments, closure.this, goal, expr, closure.captures)

    return _any_of(t, [partial(run, closure) for closure in closures.values()])


def _virtual(
    t: Tracer, expr: c.Call, function: Function, this: Pointer, goal: Pointer | None
) -> Value:
    classes = _classes(t, this)
    if not classes and function.owner and (base := function.owner.record):
        made = (s.element for s in t.code.values() if s.element and s.element.record)
        classes = [type for type in made if type.record and type.record.offset_of(base) is not None]
    overriders = (type.record.overrider(function.signature) for type in classes if type.record)
    found = list(dict.fromkeys(overrider or function for overrider in overriders)) or [function]

    def run(chosen: Function) -> Value:
        return enter(t, chosen, arguments_of(t, function, expr.arguments), this, goal, expr)

    return _any_of(t, [partial(run, chosen) for chosen in found])


def _any_of(t: Tracer, ways: Sequence[Callable[[], Value]]) -> Value:
    if len(ways) <= 1:
        return ways[0]() if ways else None
    return t.branch(t.numbers.flag(), ways[0], lambda: _any_of(t, ways[1:]))
