"""The shapes of code that optimisers look for, and their near misses."""

from tests.random_programs import loops, statements, subscripts
from tests.random_programs.expressions import (
    apply,
    condition,
    converted,
    leaf,
    product,
    reduction,
    summable,
    tame,
    typed,
    value,
)
from tests.random_programs.model import (
    CATEGORY,
    DTYPES,
    THREE,
    N,
    Result,
    Value,
    Variable,
    constructor,
    shape_text,
)

_ULPS = {"ulps": 4}


def pattern(w):
    return w.attempt(_PATTERNS)


def _looped_shape(w):
    return tuple(dim._replace(halved=False) for dim in w.shape())


def _target(w, ndim=None):
    targets = [
        array
        for array in w.targets()
        if array.shape and ndim in (None, len(array.shape))
        if not any(dim.halved for dim in array.shape)
    ]
    return w.pick(targets) if targets else None


def _zeros(w, type_, shape):
    """An array that is not yet in scope, so that only the pattern touches it."""
    array = Variable(w.fresh("t"), type_, shape, writable=True, assignable=True)
    w.emit(f"{array.name} = np.zeros({shape_text(shape)}, np.{type_})")
    return array


def _term(w, category):
    return value(w, category) if w.may_update(category) and w.chance(0.7) else summable(w, category)


def _update(w, place, symbol, term):
    forms = [f"{place} {symbol}= {term.bare}"] * 3 + [f"{place} = {place} {symbol} {term}"]
    line = w.pick(forms + [f"{place} = {term} {symbol} {place}"] * (symbol != "-"))
    if w.chance(0.25):
        with w.block(f"if {condition(w)}:"):
            return w.emit(line)
    return w.emit(line)


def _sometimes_more(w):
    if w.chance(0.15):
        statements.statement(w)


def elementwise(w):
    """Each iteration writes its own element; what it reads may or may not be written too."""
    if not (target := _target(w)):
        return None
    with loops.nest(w, target.shape) as counters:
        with w.hiding(target) if w.chance(0.6) else w.assigning(target):
            for _ in range(w.pick([0, 0, 1, 2])):
                statements.define(w)
            place = f"{target.name}[{', '.join(counters)}]"
            w.emit(f"{place} = {statements.stored(w, target.type, depth=3).bare}")
        _sometimes_more(w)
    return True


def recurrence(w):
    """Reads a neighbour of the element that it writes, in any direction."""
    if not (target := _target(w)):
        return None

    def inner(w, dim):
        return loops.counting(w, dim, margins=(1, 1))

    with loops.nest(w, target.shape, inner) as counters:
        shifts = [w.pick([-1, -1, 0, 1]) for _ in counters]
        shifts[w.random.randrange(len(shifts))] = w.pick([-2, -1, -1, 1])
        near = ", ".join(map(subscripts.offset, counters, shifts))
        with w.hiding(target):
            other = typed(w, target.type, (), 1)
        symbol = "^" if target.type == "bool_" else w.pick("+-")
        w.emit(f"{target.name}[{', '.join(counters)}] = {target.name}[{near}] {symbol} {other}")
        _sometimes_more(w)
    return True


def scalar_reduction(w, shape=None):
    category, name = w.category(["int", "float", "complex"]), w.fresh("s")
    type_ = w.pick([*DTYPES[category], category])
    symbol = w.pick("++++-*^|" if type_ in DTYPES["int"] else "++++-")
    # A literal start makes the type depend on whether the loop runs.
    varies = w.chance(0.5)
    start = w.pick(
        ["1"] if symbol == "*" else ["0", "0", "2"] + ["0.0", "-0.0"] * (category != "int")
    )
    w.emit(f"{name} = {start if varies else f'{constructor(type_)}({start})'}")
    with loops.nest(w, shape or _looped_shape(w)[: 3 - len(w.trips)]):
        _sometimes_more(w)
        for _ in range(w.pick([1, 1, 1, 2])):
            _update(w, name, symbol, converted(_term(w, category), type_))
        seen = [a for a in w.targets() if a.type == type_ and subscripts.is_indexable(w, a)]
        if seen and w.chance(0.2):
            w.emit(f"{subscripts.element(w, w.pick(seen))} = {name}")
    if varies and w.depth == 0 and w.chance(0.5):
        w.results.append(Result(name, {"general_type": True}))
        return True
    if varies:
        w.emit(f"{name} = {constructor(type_)}({name})")
    return w.declare(name, type_, bits=26)


def row_reduction(w):
    """A private accumulator inside a loop that may be parallel."""
    dim = w.pick(w.dims)
    with w.changed(lines=[]), loops.covering(w, dim) as i:
        total = scalar_reduction(w, (w.pick(w.dims),))
        name = w.fresh("t")
        w.emit(f"{name}[{i}] = {total.name}")
        lines = w.lines
    type_ = {"int": "int64", "float": "float64", "complex": "complex128"}.get(
        total.type, total.type
    )
    w.emit(f"{name} = np.empty({dim}, np.{type_})")
    w.lines += lines
    return w.declare(name, type_, (dim,))


def search(w):
    """A running minimum or maximum, perhaps with its position."""
    type_ = w.pick(DTYPES[w.category(["int", "float"])])
    best, where = w.fresh("best"), w.fresh("at")
    w.emit(f"{best} = {typed(w, type_, (), 0).bare}")
    w.emit(f"{where} = -1")
    with loops.nest(w, _looped_shape(w)) as counters:
        found = typed(w, type_, (), 1)
        if w.chance(0.5):
            operands = [best, found.bare][:: w.pick([1, -1])]
            w.emit(f"{best} = {w.pick(['min', 'max'])}({', '.join(operands)})")
        else:
            with w.block(f"if {found} {w.pick(['<', '>', '<=', '>='])} {best}:"):
                w.emit(f"{best} = {found.bare}")
                if w.chance(0.6):
                    w.emit(f"{where} = {counters[0]}")
    return w.declare(best, type_), w.declare(where, "int")


def array_reduction(w):
    """Products of matrices, column sums and the like, with the loops in any order."""
    shape, category = _looped_shape(w)[:2], w.category(["int", "float", "complex"])
    total = _zeros(w, w.pick(DTYPES[category]), shape)
    with loops.nest(w, (*shape, w.pick(w.dims))) as counters:
        place = f"{total.name}[{', '.join(counters[:-1])}]"
        _update(w, place, w.pick("+++-"), converted(_term(w, category), total.type))
    w.variables.append(total)
    return True


def histogram(w):
    category = w.category(["int", "float"])
    bins = _target(w, 1) if w.chance(0.3) else None
    if given := bins and bins.shape == (N,) and bins.type != "bool_" and w.may_update(bins.type):
        category = CATEGORY[bins.type]
    else:
        bins = _zeros(w, w.pick(DTYPES[category]), (w.pick([N, N, w.dims[-1]]),))
    with loops.counting(w, N) as i:
        slot = subscripts.indirect(w, N, i) + ("" if bins.shape == (N,) else " % 3")
        term = converted(_term(w, category), bins.type) if w.chance(0.7) else Value("1", "int")
        place = f"{bins.name}[{slot}]"
        match w.weighted({"add": 6, "max": category != "complex", "scatter": 1, "read": 1}):
            case "max":
                w.emit(f"{place} = max({place}, {converted(term, bins.type).bare})")
            case "scatter":
                w.emit(f"{place} = {term.bare}")
            case "read":
                _update(w, place, "+", term)
                with w.block(f"if {place} == 2:"):
                    statements.store(w) or w.emit("pass")
            case "add":
                _update(w, place, "+", term)
    if not given:
        w.variables.append(bins)
    return True


def unordered_histogram(w):
    """Atomic updates of integers and appends, whose order does not show in the result."""
    bins, firsts, i = _zeros(w, w.pick(DTYPES["int"]), (N,)), w.fresh("found"), w.fresh("i")
    seen = _zeros(w, "int32", (N,))
    w.emit(f"{firsts} = []")
    with loops.over(w, N, i, "ol.prange"):
        slot, term = subscripts.indirect(w, N, i), typed(w, bins.type, (), 1)
        w.emit(f"ol.atomic.{w.pick(['add', 'min', 'max'])}({bins.name}, {slot}, {term.bare})")
        with w.block(f"if ol.atomic.exchange({seen.name}, {slot}, 1) == 0:"):
            w.emit(f"{firsts}.append({i})")
    w.variables += [bins, seen]
    w.results.append(Result(f"len({firsts})"))
    return True


def explicit_kernel(w):
    """Groups whose lanes pass values to one another."""
    type_, name = w.pick(DTYPES[w.category(["int", "float"])]), w.fresh("kernel")
    result, i, j = _zeros(w, type_, (N, THREE)), w.fresh("i"), w.fresh("i")
    given = Variable(w.fresh("t"), type_, (N, THREE))
    w.emit(f"{given.name} = np.empty((n, 3), np.{type_})")
    with loops.over(w, N, i), loops.over(w, THREE, j):
        w.emit(f"{given.name}[{i}, {j}] = {typed(w, type_).bare}")
    w.definitions += [
        f"def {name}(x, y):",
        "    for group in ol.outer(len(x)):",
        "        row = ol.shared(3, x.dtype)",
        "        for lane in ol.inner(3):",
        "            row[lane] = x[group, lane]",
        "        for lane in ol.inner(3):",
        f"            y[group, lane] = row[{w.pick(['2 - lane', '(lane + 1) % 3', 'group % 3'])}]",
        "",
    ]
    w.emit(f"{name}({given.name}, {result.name})")
    w.variables.append(result)
    return True


def recursive_helper(w):
    """Divides a range, and puts the results together in an order that shows."""
    type_, name = w.pick(DTYPES[w.category(["int", "float"])]), w.fresh("divide")
    leaves, i = _zeros(w, type_, (N,)), w.fresh("i")
    with loops.over(w, N, i):
        w.emit(f"{leaves.name}[{i}] = {typed(w, type_).bare}")
    calls = [f"{name}(x, low, middle)", f"{name}(x, middle, high)"]
    body = [f"left, right = {', '.join(calls[:: w.pick([1, -1])])}"]
    if w.chance(0.4):
        body = [f"left = {calls[0]}", "x[middle] = left", f"right = {calls[1]}"]
    w.definitions += [
        f"def {name}(x, low, high):",
        "    if high - low < 2:",
        f"        return x[low] if low < high else np.{type_}(1)",
        f"    middle = {w.pick(['(low + high) // 2', 'low + 1', '(low + 3 * high) // 4'])}",
        *(f"    {line}" for line in body),
        f"    return {w.pick(['left - right', 'max(left, right)', 'right if low % 2 else left'])}",
        "",
    ]
    w.emit(f"{(result := w.fresh('x'))} = {name}({leaves.name}, 0, n)")
    w.variables.append(leaves)
    return w.declare(result, type_)


def carried_scalar(w):
    """A scalar that each iteration overwrites: always, only sometimes, or after reading it."""
    if not (target := _target(w)):
        return None
    name = w.fresh("x")
    w.emit(f"{name} = {typed(w, target.type, (), 0).bare}")
    with loops.nest(w, target.shape) as counters, w.hiding(target):
        use = f"{target.name}[{', '.join(counters)}] = {name}"
        if used_first := w.chance(0.25):
            w.emit(use)
        if w.chance(0.35):
            with w.block(f"if {condition(w)}:"):
                w.emit(f"{name} = {typed(w, target.type).bare}")
        else:
            w.emit(f"{name} = {typed(w, target.type).bare}")
        if not used_first:
            w.emit(use)
    return w.chance(0.5) or w.declare(name, target.type)


def compaction(w):
    """An index that advances with the loop, always or under a condition."""
    dim, position = w.pick(w.dims), w.fresh("k")
    kept = _zeros(w, w.pick(DTYPES[w.category()]), (dim,))
    w.emit(f"{position} = 0")
    with loops.counting(w, dim), w.block(f"if {condition(w)}:") if w.chance(0.7) else w.changed():
        w.emit(f"{kept.name}[{position}] = {statements.stored(w, kept.type).bare}")
        w.emit(f"{position} += 1")
    w.variables.append(kept)
    w.results.append(Result(f"{kept.name}[:{position}].copy()"))
    return w.declare(position, "int")


def scratch(w):
    """A work array that each iteration refills, wholly or in part, and then reads."""
    if not (target := _target(w)):
        return None
    dim, outside = w.pick(w.dims), w.chance(0.65)
    work = _zeros(w, target.type, (dim,)) if outside else None
    with loops.covering(w, target.shape[0]) as i, w.hiding(target):
        work = work or _zeros(w, target.type, (dim,))
        if w.chance(0.25):
            w.emit(f"{work.name}[:] = {statements.stored(w, work.type, (dim,)).bare}")
        else:
            with (loops.covering if w.chance(0.6) else loops.counting)(w, dim) as j:
                w.emit(f"{work.name}[{j}] = {statements.stored(w, work.type).bare}")
        with loops.nest(w, target.shape[1:] or (dim,)) as counters:
            place = f"{target.name}[{', '.join([i, *counters][: len(target.shape)])}]"
            with w.changed() if w.has_elements(dim) else w.block(f"if {dim} > 0:"):
                w.emit(f"{place} = {work.name}[{subscripts.index(w, dim)}]")
    if outside and w.chance(0.4):
        w.variables.append(work)
    return True


def shifted_update(w):
    """Both sides of an assignment are views of one array, or of two that may overlap."""
    if not (target := _target(w)) or target.type == "bool_":
        return None
    shape = tuple(dim._replace(cut=dim.cut + w.pick([0, 1, 1, 2])) for dim in target.shape)
    twins = [a for a in w.arrays(["data"]) if (a.type, a.shape) == (target.type, target.shape)]
    source = w.pick([target, w.pick(twins)])
    place, first, second = (subscripts.view(w, a, shape) for a in (target, source, source))
    if not (place and first and second) or place == first:
        return None
    w.charge(shape)
    w.writes_slices = True
    text = place.text if place.text.endswith("]") else f"{place}[:]"
    forms = [f"{text} = {first} - {second}"] * (source is not target or w.may_update(target.type))
    forms += [f"{text} += {first}", f"{text} -= {first}"] * (
        w.may_update(target.type) or not w.trips
    )
    forms += [f"{text} = {first}"] * (source is target or len(shape) > 1)
    forms += [f"{text} = ({first} + {second}) / 4"] * (CATEGORY[target.type] == "float")
    return w.emit(w.pick(forms))


def chain(w):
    """Array statements of one shape, which may be fused."""
    shape = subscripts.part_of(w, w.pick([array for array in w.arrays() if array.shape]))
    # Temporaries that are not returned may be contracted.
    with w.changed(variables=list(w.variables)):
        for _ in range(w.pick([2, 3, 4])):
            (w.chance(0.35) and statements.write_slice(w, shape)) or statements.compute(w, shape)
        last = w.variables[-1]
    if last not in w.variables:
        w.variables.append(last)
    return True


def contraction(w):
    """NumPy's reductions and products, which random expressions seldom reach."""
    shape, name = w.pick([(), w.shape(), w.shape()[:1]]), w.fresh("t")
    found = w.pick([reduction, reduction, product])(w, w.category(), shape, 1)
    if not found:
        return None
    w.emit(f"{name} = {found.bare}")
    return w.declare(name, found.type, shape or None)


def time_loop(w):
    """Sweeps that repeat, perhaps between two buffers that swap."""
    if not (target := _target(w)):
        return None
    if not target.assignable or w.chance(0.4):
        with loops.stepping(w):
            for _ in range(w.pick([1, 2])):
                w.attempt({shifted_update: 2, elementwise: 2, chain: 1, statements.rebind: 1})
        return True
    name = w.fresh("t")
    w.emit(f"{name} = {target.name}.copy()")
    with loops.stepping(w):
        with loops.nest(w, target.shape) as counters:
            w.emit(f"{name}[{', '.join(counters)}] = {statements.stored(w, target.type).bare}")
        w.emit(f"{target.name}, {name} = {name}, {target.name}")
    return w.declare(name, target.type, target.shape, family=target.family)


def rounded_function(w):
    """Functions that may be a few ULP off. Their values go straight to the result."""
    shape, name = _looped_shape(w), w.fresh("r")
    if w.chance(0.15):
        form = w.pick(["np.abs({0})", "{0} / ({1} + 0.5j)", "np.exp({0} / 64)"])
        found = apply(form, *(tame(w, "complex", shape, True, 1) for _ in range(2)))
        w.emit(f"{name} = {found}")
    elif w.chance(0.5):
        names = ["exp", "log", "sin"] * 3 + ["cos", "tanh", "arctan", "log1p", "expm1", "cbrt"]
        forms = [f"np.{name}({{0}})" for name in names]
        forms += ["np.hypot({0}, 2)", "np.arctan2({0}, 3)", "abs({0}) ** 1.5", "{0} ** 3"]
        w.emit(f"{name} = {apply(w.pick(forms), value(w, 'float', shape, 1))}")
    else:
        w.emit(f"{name} = np.zeros({shape_text(shape)})")
        with loops.nest(w, shape) as counters:
            anywhere = ["math.tanh({})", "math.atan({})", "math.erf({})", "math.log1p(abs({}))"]
            bounded = ["math.exp({} / 7)", "math.sin({})", "math.cos({})", "math.pow(1.1, {})"]
            if w.chance(0.5):
                call = w.pick(anywhere).format(value(w, "float", (), 1))
            else:
                call = w.pick(bounded).format(tame(w, "float"))
            w.emit(f"{name}[{', '.join(counters)}] = {call}")
    w.results.append(Result(name, _ULPS))
    return True


def large_integer(w):
    """A Python integer that may outgrow 64 bits, in which case OverflowError is right."""
    if w.hazard != "OverflowError":
        return None
    number = converted(leaf(w, "int", ()), "int")
    forms = ["{} * 2305843009213693952", "{} + 9223372036854775800", "{} << 60", "{} ** 19"]
    w.results.append(Result(w.pick(forms).format(number)))
    return True


_PATTERNS = {elementwise: 4, recurrence: 2.5, scalar_reduction: 3, row_reduction: 1.5, search: 1.5}
_PATTERNS |= {array_reduction: 2, histogram: 2, carried_scalar: 1.5, compaction: 0.7, scratch: 2}
_PATTERNS |= {shifted_update: 5, chain: 3, time_loop: 1.5, rounded_function: 3}
_PATTERNS |= {contraction: 4, large_integer: 3, unordered_histogram: 1, explicit_kernel: 1}
_PATTERNS |= {recursive_helper: 1.5}
