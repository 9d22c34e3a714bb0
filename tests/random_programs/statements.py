"""Statements of every kind, in any combination. Each gives a false value if it does not apply."""

import re
from dataclasses import replace

from tests.random_programs import loops, subscripts
from tests.random_programs.expressions import (
    apply,
    beside,
    comprehension,
    condition,
    converted,
    leaf,
    operand,
    typed,
    value,
)
from tests.random_programs.model import (
    CATEGORY,
    DTYPES,
    Callee,
    Result,
    Value,
    Variable,
    is_inexact,
    is_python,
    shape_text,
    up_to,
)

_DEEPEST = 4
_RAISED_BY_USERS = ("AssertionError", "RuntimeError", "ValueError")


def statement(w):
    compound = {} if w.depth >= _DEEPEST else _COMPOUND
    weights = _SIMPLE | {form: weight / (1 + w.depth) for form, weight in compound.items()}
    if w.trips:
        weights |= {store: 14, jump: 2}
    if w.hazard:
        weights |= {complain: 24} if w.hazard in _RAISED_BY_USERS else {provoke: 8}
    return w.attempt(weights)


def body(w):
    outer = len(w.variables)
    for _ in range(w.pick([1, 1, 2, 2, 3])):
        statement(w)
    for variable in w.variables[outer:][-2:]:
        _keep_alive(w, variable, w.variables[:outer])


def _keep_alive(w, variable, outer):
    """Stores a variable whose scope is ending, because dead code tests nothing."""
    targets = [
        array
        for array in outer
        if array.writable and subscripts.is_indexable(w, array)
        if CATEGORY[variable.type] in up_to(CATEGORY[array.type])
        if not array.family & variable.family
    ]
    if variable.role == "list" or not targets:
        return
    target = w.pick(targets)
    if variable.shape is None:
        found = Value(variable.name, variable.type, bits=variable.bits)
    elif subscripts.is_indexable(w, variable):
        found = subscripts.element(w, variable)
    else:
        return
    w.emit(f"{subscripts.element(w, target)} = {converted(found, target.type).bare}")


# --- Scalars and elements ---


def stored(w, type_, shape=(), depth=2):
    """A value that an array of this type takes without an exception."""
    category = CATEGORY[type_]
    found = (operand if shape else value)(
        w, category if w.chance(0.85) else w.category(up_to(category)), shape, depth
    )
    if category == "int" and not found.is_array and not is_python(found.type):
        return converted(found, type_)
    return beside(w, found, type_)


def updated(w, type_, shape=()):
    """An operator and an operand for an augmented assignment."""
    category = CATEGORY[type_]
    symbols = {"bool": "|&^", "int": "+++-*^|&", "float": "+++-*/", "complex": "+-"}[category]
    found = operand(w, category, shape, 1)
    return w.pick(symbols), found if category == "float" else converted(found, type_)


def define(w):
    found = value(w, w.category(), (), 2)
    found = converted(found, found.type, 30)
    name = w.fresh("x")
    w.emit(f"{name} = {found.bare}")
    return w.declare(name, found.type, bits=max(found.bits, 10))


def assign(w):
    if not (scalars := [v for v in w.scalars() if v.assignable]):
        return None
    target = w.pick(scalars)
    if w.may_update(target.type) and not is_python(target.type) and w.chance(0.5):
        symbol, found = updated(w, target.type)
        return w.emit(f"{target.name} {symbol}= {converted(found, target.type).bare}")
    with w.assigning(target):
        return w.emit(f"{target.name} = {typed(w, target.type).bare}")


def store(w):
    if not (targets := [array for array in w.targets() if subscripts.is_indexable(w, array)]):
        return None
    target = w.pick(targets)
    place = subscripts.element(w, target)
    if w.may_update(target.type) and w.chance(0.35):
        symbol, found = updated(w, target.type)
        return w.emit(f"{place} {symbol}= {found.bare}")
    with w.assigning(target):
        return w.emit(f"{place} = {stored(w, target.type).bare}")


def exchange(w):
    """Swaps of elements, scalars and whole arrays."""
    indexable = [array for array in w.targets() if subscripts.is_indexable(w, array)]
    if indexable and w.chance(0.4):
        array = w.pick(indexable)
        first, second = (subscripts.element(w, array) for _ in range(2))
        return w.emit(f"{first}, {second} = {second}, {first}")
    named = [v for v in w.variables if v.assignable and v.role == "data"]
    pairs = [(a, b) for a in named for b in named if a is not b and _facts(a) == _facts(b)]
    if not pairs:
        return None
    first, second = w.pick(pairs)
    relate(w, first, second)
    return w.emit(f"{first.name}, {second.name} = {second.name}, {first.name}")


def _facts(variable):
    return variable.type, variable.shape, variable.writable, variable.bits


def relate(w, first, second):
    family = first.family | second.family
    for variable in (first, second, *w.variables):
        if variable.family & family:
            variable.family |= family


def unpack(w):
    items = [value(w, w.category(), (), 1) for _ in range(w.pick([2, 2, 3]))]
    items = [converted(item, item.type) for item in items]
    names, text = [w.fresh("x") for _ in items], ", ".join(item.text for item in items)
    if w.chance(0.5):
        pair = w.fresh("pair")
        w.emit(f"{pair} = {text}")
        by_position = ", ".join(f"{pair}[{n - len(items) * (n % 2)}]" for n in range(len(items)))
        text = w.pick([pair, by_position])
    w.emit(f"{', '.join(names)} = {text}")
    return [w.declare(name, item.type) for name, item in zip(names, items, strict=True)]


def change_type(w):
    name = w.fresh("x")
    first = value(w, "int", (), 1)
    # Small, so that the integer has the same value in any more general type.
    w.emit(f"{name} = {first} % 64")
    if w.depth == 0 and w.chance(0.5):
        with w.block(f"if {condition(w)}:"):
            w.emit(f"{name} = {typed(w, 'float', (), 1).bare}")
        w.results.append(Result(name, {"general_type": True}))
        return True
    second = apply("{} / 4", first._replace(text=name))
    w.emit(f"{name} = {second}")
    if w.chance(0.5):
        return w.declare(name, second.type)
    shape = w.shape()
    third = apply("{} * {}", second._replace(text=name), leaf(w, "float", shape))
    w.emit(f"{name} = {third}")
    return w.declare(name, third.type, shape)


# --- Whole arrays ---


def own(found):
    return f"{found}.copy()" if found.is_view else found.bare


def compute(w, shape=None):
    shape = shape or w.shape()
    found, name = value(w, w.category(), shape, w.pick([1, 2, 2, 3])), w.fresh("t")
    w.emit(f"{name} = {own(found)}")
    return w.declare(name, found.type, shape)


def create(w):
    shape, type_, name = w.shape(), w.pick(DTYPES[w.category()]), w.fresh("t")
    size, dtype = shape_text(shape), w.pick([f"np.{type_}", f"dtype=np.{type_}"])
    w.charge(shape)
    match w.pick(["zeros", "ones", "empty", "like", "like", "eye"]):
        case "like" if w.arrays():
            model = w.pick(w.arrays())
            shape, type_ = model.shape, model.type
            w.emit(f"{name} = np.{w.pick(['zeros', 'ones'])}_like({model.name})")
        case "eye":
            shape = (shape[0], shape[0])
            w.emit(f"{name} = np.eye({shape[0]}, dtype=np.{type_})")
        case "empty":
            w.emit(f"{name} = np.empty({size}, {dtype})")
            w.emit(f"{name}[...] = {stored(w, type_, shape, 1).bare}")
        case maker:
            w.emit(f"{name} = np.{'ones' if maker == 'ones' else 'zeros'}({size}, {dtype})")
    return w.declare(name, type_, shape)


def take_view(w):
    if not (arrays := [array for array in w.arrays(["data", "tame"]) if array.shape]):
        return None
    array = w.pick(arrays)
    shape = subscripts.part_of(w, array)[:: w.pick([1, 1, -1])]
    if not (view := subscripts.view(w, array, shape)):
        return None
    name = w.fresh("v")
    w.emit(f"{name} = {view}")
    facts = {"role": array.role, "writable": array.writable, "family": array.family}
    return w.declare(name, array.type, shape, **facts)


def write_slice(w, shape=None):
    if not (targets := [array for array in w.targets() if array.shape]):
        return None
    target = w.pick(targets)
    shape = shape or subscripts.part_of(w, target)
    if not (place := subscripts.view(w, target, shape)):
        return None
    w.writes_slices = True
    whole = place.text == target.name
    text = place.text if place.text.endswith("]") else place.text + w.pick(["[:]", "[...]"])
    if w.risks("ValueError", 0.3):
        shape = (*shape[:-1], w.pick(w.dims))
    if w.may_update(target.type) and w.chance(0.45):
        symbol, found = updated(w, target.type, shape)
        return w.emit(f"{place if whole and target.assignable else text} {symbol}= {found.bare}")
    with w.assigning(target):
        found = stored(w, target.type, shape)
    return w.emit(f"{text} = {own(found) if len(shape) == 1 else found.bare}")


def rebind(w):
    if not (arrays := [array for array in w.targets() if array.assignable and array.shape]):
        return None
    target = w.pick(arrays)
    others = [a for a in w.targets() if a is not target and _facts(a) == _facts(target)]
    if others and w.chance(0.5):
        relate(w, target, other := w.pick(others))
        return w.emit(f"{target.name} = {other.name}")
    if w.chance(0.2):
        return w.emit(f"{target.name} = {target.name}[::-1]")
    with w.assigning(target):
        return w.emit(f"{target.name} = {own(typed(w, target.type, target.shape))}")


def make_list(w):
    if w.trips:
        return None
    dim, type_, name = w.pick(w.dims), w.pick(["int", "float", "float64"]), w.fresh("items")
    item, clause = comprehension(w, dim, lambda: typed(w, type_, (), 1))
    w.emit(f"{name} = [{item.bare} {clause}]")
    return w.declare(name, type_, (dim,), role="list", writable=False, assignable=False)


# --- Control ---


def branch(w):
    with w.block(f"if {condition(w)}:"):
        body(w)
    if w.chance(0.2):
        with w.block(f"elif {condition(w)}:"):
            statement(w)
    if w.chance(0.45):
        with w.block("else:"):
            body(w)
    return True


def loop(w):
    if len(w.trips) >= 3:
        return None
    jumps = ("break", "continue")
    match w.weighted({"count": 6, "items": 3 * bool(loops.sequences(w)), "while": 1.5, "time": 1}):
        case "count":
            heading = loops.counting(w, w.pick(w.dims), jumps)
        case "items":
            heading = loops.iterating(w, jumps)
        case "while":
            heading = loops.repeating(w, w.pick(w.dims), condition(w, 0))
        case "time":
            heading = loops.stepping(w)
    has_else = w.chance(0.12)
    with heading:
        if has_else:
            jump(w)
        body(w)
    if has_else:
        with w.block("else:"):
            statement(w)
    return True


def jump(w):
    if not w.jumps:
        return None
    with w.block(f"if {condition(w)}:"):
        if w.chance(0.3):
            assign(w)
        return w.emit(w.pick(w.jumps))


def _seldom(w, one_in=7):
    """A condition that mostly fails, so that most calls reach the end."""
    rare = f"{leaf(w, 'int', ())} % {one_in} == {w.pick(range(one_in))}"
    return f"{rare} and {condition(w, 0)}" if w.trips or w.chance(0.5) else rare


def return_early(w):
    with w.block(f"if {_seldom(w)}:"):
        if w.helper_type:
            return w.emit(f"return {typed(w, w.helper_type, (), 1).bare}")
        options = ["", *[f" 'early', {value(w, w.category(), (), 1)}"] * 4]
        return w.emit("return" + w.pick(options + [f" {a.name}" for a in w.arrays()[:2]]))


def _message(w):
    number = leaf(w, "float", ())
    return w.pick(
        ["'no good'", f'f"got {{{leaf(w, "int", ())}}}"', f'f"{{{number}:.3f}} of {{n}}"']
    )


def complain(w):
    w.raises_in_loop |= bool(w.trips)
    if w.hazard == "AssertionError":
        return w.emit(f"assert not ({_seldom(w, 4)})" + w.pick(["", f", {_message(w)}"]))
    if w.hazard in ("RuntimeError", "ValueError"):
        with w.block(f"if {_seldom(w, 4)}:"):
            return w.emit(f"raise {w.hazard}({_message(w)})")
    return w.emit(f"assert n >= 0, {_message(w)}")


def provoke(w):
    """An operation that raises the program's hazard for some values."""
    number, name = converted(leaf(w, "int", ()), "int"), w.fresh("x")
    match w.hazard:
        case "ZeroDivisionError":
            text, type_ = f"{w.pick(['7.0 /', '2.5 //', '-1.5 %'])} ({number} % 11)", "float"
        case "OverflowError":
            text, type_ = f"np.int8(3) + {number} * 9", "int8"
        case _:
            array = w.pick([array for array in w.arrays() if array.shape] or [None])
            if not array:
                return None
            text, type_ = f"{array.name}[{', '.join([number.bare] * len(array.shape))}]", array.type
    w.emit(f"{name} = {text}")
    return w.declare(name, type_)


def show(w):
    items = [_message(w), value(w, w.category(), (), 1).bare, leaf(w, "int", ()).bare]
    if not w.trips and w.chance(0.2):
        items[-1] = leaf(w, w.category(), w.shape()).bare
    ending = w.pick(["", "", ", sep=';'", ", end=' '"])
    return w.emit(f"print({', '.join(items[w.pick([0, 1, 2]) :])}{ending})")


# --- Functions ---


def scalar_function(w, name, nested):
    """Defines a function without effects: a closure if `nested`, else at the module's level."""
    type_ = w.pick([category := w.category(), *DTYPES[category]])
    parameters = [Variable(w.fresh("p"), t) for t in (type_, w.pick(["int", "float", "float32"]))]
    captured = [replace(v, assignable=False, writable=False) for v in w.variables if nested]
    scope = {"variables": captured + parameters, "helper_type": type_, "jumps": ()}
    names, first = ", ".join(p.name for p in parameters), len(w.lines)
    if not nested:
        scope |= {"counters": [], "callees": [], "flags": [], "depth": 0, "lines": []}
    # It may be called in any loop, so it gets no loops of its own.
    with w.changed(**scope, trips=("1",) * 3):
        if nested and w.chance(0.6):
            w.emit(f"{name} = lambda {names}: {typed(w, type_).bare}")
        else:
            with w.block(f"def {name}({names}):"):
                if not nested:
                    w.emit("n, m = 4, 5")
                if w.chance(0.5):
                    define(w)
                if w.chance(0.5):
                    with w.block(f"if {condition(w)}:"):
                        w.emit(f"return {typed(w, type_).bare}")
                w.emit(f"return {typed(w, type_).bare}")
        if not nested:
            w.definitions += [*w.lines, "", ""]
    captures = frozenset(re.findall(r"[\w.]+", " ".join(w.lines[first:])))
    return Callee(name, tuple(p.type for p in parameters), type_, captures)


def define_function(w):
    if w.depth:
        return None
    callee = scalar_function(w, w.fresh("g"), nested=w.chance(0.6))
    w.callees.append(callee)
    name = w.fresh("x")
    arguments = ", ".join(typed(w, type_, (), 1).bare for type_ in callee.parameters)
    w.emit(f"{name} = {callee.name}({arguments})")
    return w.declare(name, callee.type)


def call_procedure(w):
    """Moves some statements into a helper, which may write the arrays that it is given."""
    if w.helper_type:
        return None
    name, type_ = w.fresh("helper"), w.pick(["int", "float", "float64", "int32"])
    given = w.random.sample(w.variables, min(len(w.variables), 4))
    parameters = [replace(v, name=v.name.replace(".", "_")) for v in given]
    counters = [counter.name for counter in w.counters]
    scope = {"variables": parameters, "callees": [], "flags": [], "jumps": (), "helper_type": type_}
    with w.changed(**scope, lines=[], depth=0):
        names = ", ".join([*(p.name for p in parameters), *counters, "n", "m"])
        with w.block(f"def {name}({names}):"):
            body(w)
            w.emit(f"return {typed(w, type_, (), 1).bare}")
        w.definitions += [*w.lines, "", ""]
    arguments = [*(v.name for v in given), *counters, w.pick(["n, m", "n, m=m", "m=m, n=n"])]
    result = w.fresh("x")
    w.emit(f"{result} = {name}({', '.join(arguments)})")
    return w.declare(result, type_)


def blend(w):
    if not (targets := [array for array in w.targets() if array.shape]):
        return None
    target = w.pick(targets)
    if is_inexact(target.type) and not w.exact:
        return None
    w.writes_slices = True
    mask = value(w, "bool", target.shape, 1)
    kept = f"np.where({mask.bare}, {typed(w, target.type, (), 0).bare}, {target.name})"
    return w.emit(f"{target.name}[...] = {kept}")


_SIMPLE = {define: 3, assign: 3, store: 2, exchange: 1.2, unpack: 0.6, change_type: 0.8}
_SIMPLE |= {compute: 2.5, create: 1.2, take_view: 1.5, write_slice: 3, rebind: 1}
_SIMPLE |= {blend: 0.3, make_list: 0.4, return_early: 0.8, complain: 0.2, show: 0.5}
_COMPOUND = {branch: 5, loop: 14, define_function: 1.5, call_procedure: 2}
