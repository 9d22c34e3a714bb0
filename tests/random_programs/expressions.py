"""Expressions that have one right value. A shape of () asks for a scalar.

Each form takes (writer, category, shape, depth) and gives None if it does not apply.
"""

from tests.random_programs import subscripts
from tests.random_programs.model import (
    CATEGORY,
    DTYPES,
    Counter,
    Value,
    constructor,
    is_inexact,
    is_python,
    result_type,
    shape_text,
    tuple_text,
    up_to,
)

_MOST_BITS = 50
_LITERALS = {
    "bool": ["True", "False"],
    "int": ["0", "1", "1", "2", "2", "3", "5", "7", "100"],
    "float": ["0.5", "0.1", "2.0", "1.0", "0.0", "(-0.0)", "(-1.5)", "3.7", "1e-3", "math.pi"],
    "complex": ["1j", "(2 - 1j)", "(0.5 + 3j)"],
}


def value(w, category, shape=(), depth=2):
    """A value of this category, with exactly this shape."""
    w.charge(shape)
    forms = _FORMS[category] | (_ARRAY_FORMS if shape else _SCALAR_FORMS)
    while depth > 0 and w.chance(0.85):
        found = w.weighted(forms)(w, category, shape, depth - 1)
        if found and CATEGORY[found.type] == category and found.bits <= _MOST_BITS:
            return found
    return leaf(w, category, shape)


def typed(w, type_, shape=(), depth=2):
    return converted(value(w, CATEGORY[type_], shape, depth), type_)


def operand(w, category, shape, depth):
    """A value that broadcasts to `shape`."""
    stretched = [
        array
        for array in w.arrays(["stretched", "data"])
        if CATEGORY[array.type] == category
        and (array.role == "stretched" or not array.shape)
        and array.shape == shape[len(shape) - len(array.shape) :]
    ]
    if shape and stretched and w.chance(0.4):
        array = w.pick(stretched)
        return Value(array.name, array.type, is_array=True, is_view=True)
    if shape and w.chance(0.3):
        return value(w, category, (), min(depth, 1))
    if len(shape) < 2 or w.chance(0.6):
        return value(w, category, shape, depth)
    axis = w.random.randrange(len(shape))
    if w.chance(0.4) and (kept := _reduce(w, category, shape, axis, depth, ", keepdims=True")):
        return kept
    fewer = value(w, category, shape[:axis] + shape[axis + 1 :], depth)
    new_axis = f"[{':, ' * axis}{w.pick(['None', 'np.newaxis'])}]"
    return fewer._replace(text=fewer.text + new_axis) if axis else fewer


def condition(w, depth=1):
    """Text for `if`, whose type need not be known."""
    if w.flags and w.chance(0.15):
        return w.pick(w.flags)
    match w.weighted({"plain": 8, "and": 1, "or": 1, "not": 0.5, "chain": 0.5, "truth": 0.5}):
        case "and" | "or" as word:
            return f"({condition(w, 0)} {word} {condition(w, 0)})"
        case "not":
            return f"not {value(w, 'bool', (), 1)}"
        case "chain":
            return f"0 <= {value(w, w.category(['int', 'float']), (), depth)} < 5"
        case "truth":
            return value(w, w.category(), (), depth).text
    return _comparison(w, "bool", (), depth).bare


def apply(form, *operands, bits=0):
    type_ = result_type(form, *((operand.type, operand.is_array) for operand in operands))
    is_array = any(operand.is_array for operand in operands)
    return type_ and Value(form.format(*operands), type_, is_array, bits if type_ == "int" else 0)


def converted(found, type_, bits=10):
    """`found` must not be of a higher category. A Python integer is brought within `bits`."""
    if found.type == type_ == "int" and found.bits > bits:
        return Value(f"({found} % 1009)", "int", bits=10)
    if found.type == type_:
        return found
    if found.is_array:
        return Value(f"{found}.astype({constructor(type_)})", type_, is_array=True)
    if CATEGORY[found.type] == CATEGORY[type_] == "int" and "int" in (found.type, type_):
        found = found if type_ == "int64" else _small(found)
    return Value(f"{constructor(type_)}({found.bare})", type_, bits=7)


def _small(integer):
    return (
        integer if integer.text.isdigit() else integer._replace(text=f"({integer} % 100)", bits=7)
    )


def beside(w, found, other_type):
    """NumPy raises OverflowError for a Python integer that the other operand cannot hold."""
    narrow = other_type in DTYPES["int"] and other_type != "int64"
    if found.type == "int" and narrow and not w.risks("OverflowError", 0.4):
        return _small(found)
    return found


# --- Leaves ---


def literal(w, category):
    return Value(w.pick(_LITERALS[category]), category, bits=7)


def leaf(w, category, shape, roles=("data", "tame", "index", "list")):
    arrays = [array for array in w.arrays(roles) if CATEGORY[array.type] == category]
    # Recent variables are preferred, so that statements form chains.
    arrays += arrays[-2:]
    if shape:
        views = [subscripts.view(w, array, shape) for array in arrays if array.role != "list"]
        found = [view for view in views if view]
        return w.pick(found) if found and w.chance(0.95) else _made(w, category, shape)
    found = [subscripts.element(w, array) for array in arrays if subscripts.is_indexable(w, array)]
    scalars = [v for v in w.scalars() if CATEGORY[v.type] == category]
    found = found * (2 if w.counters else 1)
    found += [Value(v.name, v.type, bits=v.bits) for v in scalars + scalars[-2:]]
    if category == "int":
        found += [Value(name, "int", bits=9) for name in (*(c.name for c in w.counters), "n")]
    return w.pick(found) if found and w.chance(0.88) else literal(w, category)


def _made(w, category, shape):
    type_ = w.pick(DTYPES[category])
    lower = [array for array in w.arrays() if CATEGORY[array.type] in up_to(category)]
    if lower and (view := subscripts.view(w, w.pick(lower), shape)):
        return converted(view, type_)
    if category == "bool" or w.chance(0.3):
        fill = typed(w, type_, (), 0)
        return Value(f"np.full({shape_text(shape)}, {fill.bare})", type_, is_array=True)
    count = " * ".join(map(str, shape))
    reshape = f".reshape({', '.join(map(str, shape))})" if len(shape) > 1 else ""
    return converted(Value(f"np.arange({count}){reshape}", "int64", is_array=True), type_)


def tame(w, category, shape=(), finite=False, factors=2):
    """Floats or complex numbers whose parts are whole and at most 256, so that sums are exact."""
    w.charge(shape)
    if factors > 1 and w.chance(0.6):
        forms = ["({} * {})"] * 3 + ["({} - {})", "({} + {})"]
        forms += ["(({} - {}) ** 2)", "abs({} - {})"] * (category == "float")
        return apply(w.pick(forms), *(tame(w, category, shape, finite, 1) for _ in range(2)))
    if category == "float" and not finite and w.chance(0.15):
        clip = "np.clip({}, -8, 8)" if shape else "np.minimum(np.maximum({}, -8), 8)"
        return apply(f"np.floor({clip})", leaf(w, "float", shape))
    arrays = [array for array in w.arrays(["tame"]) if CATEGORY[array.type] in up_to(category)]
    found = [
        subscripts.view(w, array, shape)
        if shape
        else subscripts.is_indexable(w, array) and subscripts.element(w, array)
        for array in arrays
    ]
    if any(found):
        chosen = w.pick(filter(None, found))
    else:
        chosen = apply("({} % 5)", leaf(w, "int", shape), bits=3)
    if CATEGORY[chosen.type] == category:
        return chosen
    return converted(chosen, w.pick(DTYPES[category]))


def summable(w, category, shape=(), depth=1):
    """A term of a sum that may be taken in any order."""
    return tame(w, category, shape) if is_inexact(category) else value(w, category, shape, depth)


# --- Operators and functions ---


def _pair(w, category, shape, depth):
    """Two operands that have `shape` together. At least one is of `category`."""
    first = value(w, category, shape, depth)
    lower = category if w.chance(0.75) else w.category(up_to(category))
    second = literal(w, lower) if w.chance(0.2) else operand(w, lower, shape, depth)
    pair = beside(w, first, second.type), beside(w, second, first.type)
    return pair if w.chance(0.65) else pair[::-1]


def _arithmetic(w, category, shape, depth):
    symbol = w.pick("+-" if category == "complex" else "++-**")
    left, right = _pair(w, category, shape, depth)
    bits = left.bits + right.bits + 2 if symbol == "*" else max(left.bits, right.bits) + 1
    ufunc = {"+": "add", "-": "subtract", "*": "multiply"}[symbol]
    form = f"np.{ufunc}({{}}, {{}})" if w.chance(0.04) else f"({{}} {symbol} {{}})"
    return apply(form, left, right, bits=bits)


def _division(w, category, shape, depth):
    symbol = w.pick(["//", "%"] + ["/"] * (4 if category == "float" else 0))
    left, right = _pair(
        w, w.category(["int", category]) if symbol == "/" else category, shape, depth
    )
    if is_python(left.type) and is_python(right.type) and not w.risks("ZeroDivisionError", 0.7):
        one = {"bool": "True", "int": "-3", "float": "0.25"}[right.type]
        right = right._replace(text=f"({right} or {one})", bits=max(right.bits, 2))
    return apply(f"({{}} {symbol} {{}})", left, right, bits=max(left.bits, right.bits, 1))


def _bitwise(w, category, shape, depth):
    left, right = _pair(w, category, shape, depth)
    return apply(f"({{}} {w.pick('&|^')} {{}})", left, right, bits=max(left.bits, right.bits) + 1)


def _shift_or_power(w, category, shape, depth):
    found = value(w, "int", shape, depth)
    if w.chance(0.3):
        return apply(w.pick(["({} ** 2)", "({} ** 3)"]), found, bits=found.bits * 3)
    count = beside(w, value(w, "int", (), 0), found.type)
    found = beside(w, found, count.type)
    mask = " & 7" if found.type == count.type == "int" or w.chance(0.6) else ""
    return apply(f"({{}} {w.pick(['<<', '>>'])} ({{}}{mask}))", found, count, bits=found.bits + 7)


def _unary(w, category, shape, depth):
    forms = {
        "bool": ["np.logical_not({})"] + ["(~{})" if shape else "(not {})"] * 2,
        "int": ["(-{})", "abs({})", "(~{})", "np.abs({})", "np.sign({})", "np.square({})"],
        "float": [
            *("(-{})", "abs({})", "np.abs({})", "np.sqrt(abs({}))", "np.sqrt({})", "np.floor({})"),
            *("np.ceil({})", "np.trunc({})", "np.rint({})", "np.square({})", "np.sign({})"),
            *("np.clip({}, -2.5, 7)", "np.fmod({}, 3)", "np.maximum({}, 0.5)"),
        ],
        "complex": ["(-{})", "np.conj({})"],
    }[category]
    found = value(w, category, shape, depth)
    return apply(w.pick(forms), found, bits=found.bits + 1)


def _math(w, category, shape, depth):
    if shape:
        return None
    if category == "int":
        name = w.pick(["int", "round", "math.floor", "math.ceil", "math.trunc"])
        return Value(f"{name}(float({tame(w, 'float', finite=True)} / 4))", "int", bits=8)
    forms = ["math.sqrt(abs({}))", "math.fabs({})", "math.copysign({}, -1.0)"]
    if w.risks("ValueError", 0.5):
        forms = ["math.sqrt({})"]
    return apply(w.pick(forms), value(w, "float", (), depth))


def _extreme(w, category, shape, depth):
    left, right = _pair(w, category, shape, depth)
    if shape or w.chance(0.2):
        # Adding zero hides which of 0.0 and -0.0 NumPy picks, as that depends on the processor.
        call = f"np.{w.pick(['minimum', 'maximum'])}({{}}, {{}})"
        return apply(f"({call} + 0)" if category == "float" else call, left, right)
    if CATEGORY[left.type] != category:
        left, right = right, left
    right = converted(right, left.type, _MOST_BITS)
    return apply(
        f"{w.pick(['min', 'max'])}({{}}, {{}})", left, right, bits=max(left.bits, right.bits)
    )


def _comparison(w, category, shape, depth):
    compared = w.category(["int", "float", "complex"])
    left = value(w, compared, shape, depth)
    other = w.category([compared, "int"])
    right = literal(w, other) if w.chance(0.4) else operand(w, other, shape, 0)
    symbols = ["==", "!="] + ["<", "<=", ">", ">="] * (0 if compared == "complex" else 2)
    return apply(f"({{}} {w.pick(symbols)} {{}})", left, right)


def _classification(w, category, shape, depth):
    module = "np" if shape or w.chance(0.5) else "math"
    forms = [f"{module}.{name}({{0}})" for name in ("isnan", "isinf", "isfinite")]
    return apply(w.pick([*forms, "({0} != {0})"]), value(w, "float", shape, min(depth, 1)))


def _choice(w, category, shape, depth):
    if shape:
        pair = _pair(w, category, shape, depth)
        chosen = [_small(found) if found.type == "int" else found for found in pair]
        return apply("np.where({}, {}, {})", operand(w, "bool", shape, min(depth, 1)), *chosen)
    then = value(w, category, (), depth)
    otherwise = converted(value(w, category, (), depth), then.type, _MOST_BITS)
    text = f"({then} if {condition(w, 0)} else {otherwise})"
    return Value(text, then.type, bits=max(then.bits, otherwise.bits))


def _cast(w, category, shape, depth):
    type_ = w.pick(DTYPES[category] + [category] * (not shape))
    if category == "int" and not is_python(type_) and w.chance(0.2):
        whole = apply("(abs({}) / 3)", tame(w, "float", shape, finite=True))
        return converted(whole, type_)
    source = w.category(["int", "float"] if category == "bool" else up_to(category))
    return converted(value(w, source, shape, depth), type_)


def _complex_part(w, category, shape, depth):
    if not any(CATEGORY[variable.type] == "complex" for variable in w.variables):
        return None
    found = apply(w.pick(["{}.real", "{}.imag"]), value(w, "complex", shape, depth))
    return found._replace(is_view=found.is_array)


def _complex_product(w, category, shape, depth):
    return tame(w, "complex", shape, finite=True)


# --- Forms that loop ---


def _reduce(w, category, shape, axis, depth, keywords=""):
    """Reduces a value of `shape` along `axis`, or along all axes if that is None."""
    reduced = shape if axis is None else [shape[axis]]
    filled = all(w.has_elements(dim) for dim in reduced) or w.risks("ValueError", 0.5)
    names = {
        "bool": ["any", "all"],
        "int": ["sum", "sum", "prod", "count"] + ["min", "max", *["argmin", "argmax"] * 2] * filled,
        "float": ["sum", "sum"] + ["min", "max", "mean"] * filled,
        "complex": ["sum"],
    }[category]
    match name := w.pick(names):
        case "count":
            name, source = "sum", value(w, "bool", shape, max(depth, 1))
        case "argmin" | "argmax":
            source = value(w, w.category(["int", "float"]), shape, depth)
        case "min" | "max":
            source = value(w, category, shape, depth)
        case _:
            source = summable(w, category, shape, depth)
    type_ = result_type(f"{{}}.{name}()", (source.type, True))
    if axis is not None:
        keywords = f", axis={axis - len(shape) if w.chance(0.25) else axis}{keywords}"
    text = w.pick([f"np.{name}({source.bare}{keywords})", f"{source}.{name}({keywords[2:]})"])
    if category == "float" and name in ("min", "max"):
        text = f"({text} + 0)"
    return Value(text, type_, is_array=axis is not None and (len(shape) > 1))


def reduction(w, category, shape, depth):
    if len(shape) + len(w.trips) > 2:
        return None
    if not shape:
        return _reduce(w, category, w.shape(), None, depth)
    wider = [a.shape for a in w.arrays() if len(a.shape) == len(shape) + 1]
    for whole in w.random.sample(wider, len(wider)):
        for axis in w.random.sample(range(len(whole)), len(whole)):
            if whole[:axis] + whole[axis + 1 :] == shape:
                return _reduce(w, category, whole, axis, depth)
    axis = w.random.randint(0, len(shape))
    return _reduce(w, category, (*shape[:axis], w.pick(w.dims), *shape[axis:]), axis, depth)


def product(w, category, shape, depth):
    if category == "bool" or len(shape) + len(w.trips) > 2:
        return None
    inner, split = w.pick(w.dims), 1 if len(shape) == 2 else w.random.randint(0, len(shape))
    factors = [
        tame(w, category, part, True, 1) if is_inexact(category) else leaf(w, "int", part)
        for part in ((*shape[:split], inner), (inner, *shape[split:]))
    ]
    w.charge((*shape, inner))
    found = apply(w.pick(["({} @ {})", "({} @ {})", "np.dot({}, {})", "{}.dot({})"]), *factors)
    if CATEGORY[found.type] != category:
        return None
    # The sign of a zero depends on which routine of the BLAS is taken.
    return Value(f"({found} + 0)" if is_inexact(category) else found.text, found.type, bool(shape))


def _running_sum(w, category, shape, depth):
    axis = f", axis={w.random.randrange(len(shape))}" if len(shape) > 1 else ""
    found = apply("np.cumsum({})", terms := summable(w, category, shape, depth))
    return found._replace(text=f"np.cumsum({terms.bare}{axis})")


def _rearranged(w, category, shape, depth):
    if len(shape) == 1:
        return None
    if len(shape) == 2 and category != "complex" and w.chance(0.3):
        return apply("np.outer({}, {})", *(leaf(w, category, (dim,)) for dim in shape))
    found = value(w, category, shape[::-1], depth)
    forms = ["{}.T", "np.transpose({})", f"{{}}.reshape{tuple_text(shape)}"]
    forms += [f"{{}}.ravel().reshape({tuple_text(shape)})"]
    return found._replace(text=w.pick(forms).format(found))


def comprehension(w, dim, make):
    """What `make` gives for each index of `dim`, and the clause that counts them."""
    name = w.fresh("j")
    counter = Counter(name, dim.symbol, cut=dim.cut)
    with w.changed(counters=[*w.counters, counter], trips=(*w.trips, dim.symbol)):
        return make(), f"for {name} in range({subscripts.offset(dim.symbol, -dim.cut)})"


def _listed(w, category, shape, depth):
    if len(shape) > 1 or shape[0].halved or len(w.trips) > 1:
        return None
    type_ = w.pick(DTYPES[category])
    item, clause = comprehension(w, shape[0], lambda: typed(w, type_, (), depth))
    dtype = "" if w.has_elements(shape[0]) else f", dtype=np.{type_}"
    return Value(f"np.array([{item.bare} {clause}]{dtype})", type_, is_array=True)


def _generated(w, category, shape, depth):
    if len(w.trips) > 1:
        return None
    (term, test), clause = comprehension(
        w, w.pick(w.dims), lambda: (summable(w, category, (), depth), condition(w, 0))
    )
    items = f"{term.bare} {clause}" + (f" if {test}" if w.chance(0.3) else "")
    if category == "bool":
        return Value(f"{w.pick(['any', 'all'])}({items})", "bool")
    # The conversion gives an empty sum the same type as any other.
    text = f"{constructor(term.type)}(sum({w.pick([items, f'[{items}]'])}))"
    return Value(text, term.type, bits=term.bits + 9 if term.type == "int" else 0)


def _call(w, category, shape, depth):
    callees = [callee for callee in w.callees if CATEGORY[callee.type] == category]
    if not callees:
        return None
    callee = w.pick(callees)
    arguments = [typed(w, type_, (), min(depth, 1)).bare for type_ in callee.parameters]
    return Value(f"{callee.name}({', '.join(arguments)})", callee.type, bits=10)


_EVERYWHERE = {_unary: 1.2, _choice: 1, _cast: 0.8}
_REAL = _EVERYWHERE | {_arithmetic: 9, _division: 2, _extreme: 1, _math: 0.8}
_FORMS = {
    "bool": _EVERYWHERE | {_comparison: 8, _bitwise: 2, _classification: 1},
    "int": _REAL | {_bitwise: 1.5, _shift_or_power: 1},
    "float": _REAL | {_complex_part: 1},
    "complex": _EVERYWHERE | {_arithmetic: 6, _complex_product: 3},
}
_SCALAR_FORMS = {reduction: 0.5, product: 0.2, _generated: 0.25, _call: 3}
_ARRAY_FORMS = {reduction: 1, product: 0.7, _running_sum: 0.2, _rearranged: 0.8, _listed: 0.3}
