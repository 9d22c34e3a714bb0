"""A program's parameters, and the source text of the arguments for each call."""

import math
from dataclasses import dataclass, field

from tests.random_programs import statements
from tests.random_programs.model import (
    CATEGORY,
    DTYPES,
    INTEGERS,
    THREE,
    M,
    N,
    Variable,
    constructor,
    is_python,
    tuple_text,
)

_SHAPES = (
    [(N,)] * 6 + [(M,)] * 2 + [(N, M)] * 4 + [(N, N)] * 2 + [(M, N), (N, THREE), (N, M, THREE)]
)
_EXTENTS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 8, 9, 16, 17, 33, 67, 131]
_MOST_WORK = 4000
"""Steps in one call. Sums of that many tame terms are exact in float32."""
_OVERLAPS = ["same", "same", "ahead", "behind", "far", "mirrored", "transposed"]
_RECORDS = {"dataclass": "config", "namedtuple": "point", "self": "self"}


@dataclass
class Signature:
    inputs: list[Variable] = field(default_factory=list)
    """The numbers, arrays and lists that each call makes anew."""
    parameters: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    """Format strings over the names of `inputs`, with dots as underscores."""
    choices: dict[str, list[str]] = field(default_factory=dict)
    """Parameters that are not numbers, with the values to pass."""
    default: str = ""
    closure: str = ""
    """The value of the closure variable `captured`, if the function has one."""
    preamble: list[str] = field(default_factory=list)

    @property
    def is_method(self):
        return self.parameters[0] == "self"

    def add(self, parameter, argument=None):
        position = 0 if parameter == "self" else len(self.parameters)
        self.parameters.insert(position, parameter)
        self.arguments.insert(position, argument or f"{{{parameter}}}")


def _dtype(w):
    return w.pick(DTYPES[w.weighted({"float": 10, "int": 7, "complex": 1.6, "bool": 0.9})])


def write_signature(w):
    signature = Signature()

    def given(stem, type_, shape=None, name=None, **facts):
        facts = {"writable": False, "assignable": name is None, **facts}
        variable = w.declare(name or w.fresh(stem), type_, shape, **facts)
        signature.inputs.append(variable)
        if name is None:
            signature.add(variable.name)
        return variable

    first = given("a", _dtype(w), w.pick([(N,), (N,), (N, M), (N, N)]), writable=True)
    for _ in range(w.pick([1, 2, 2, 3])):
        type_ = first.type if w.chance(0.6) else _dtype(w)
        shape = first.shape if w.chance(0.4) else w.pick([*_SHAPES, ()])
        given("a", type_, shape, writable=w.chance(0.5))
    for _ in range(w.pick([1, 1, 2])):
        type_ = w.pick(DTYPES["complex" if CATEGORY[first.type] == "complex" else "float"])
        given("w", type_, w.pick([first.shape, *_SHAPES]), role="tame")
    if w.chance(0.4):
        given("k", w.pick([*INTEGERS, "int64", "int64", "int32"]), (N,), role="index")
    if w.chance(0.2):
        given("b", first.type, first.shape[w.pick([0, -1]) :], role="stretched")
    if w.chance(0.15):
        given("items", w.pick(["int", "float"]), (N,), role="list", assignable=False)
    for _ in range(w.pick([1, 2, 2])):
        given(
            "c", w.pick(["int", "int", "float", "float", "bool", "complex", _dtype(w), first.type])
        )

    if w.chance(0.3):
        kind = w.pick(_RECORDS)
        name = _RECORDS[kind]
        given("", w.pick(["int", "float"]), name=f"{name}.rate")
        given("", first.type, w.pick(_SHAPES), name=f"{name}.grid", writable=w.chance(0.6))
        signature.add(name, f"Record({{{name}_rate}}, {{{name}_grid}})")
        if kind != "self":
            heading = ["@dataclass", "class Record:"]
            heading = heading if kind == "dataclass" else ["class Record(NamedTuple):"]
            w.definitions += [*heading, "    rate: float", "    grid: np.ndarray", "", ""]
    _add_other_sources(w, signature)
    _bind_extents(w, signature, first)
    return signature


def _add_other_sources(w, signature):
    for name, values, flags in [
        (
            "mode",
            ["'fast'", "'slow'"],
            ["mode == 'fast'", "mode != 'fast'", "mode in ('a', 'slow')"],
        ),
        ("limit", ["None", "2.5"], ["limit is None", "(limit is not None and limit < n)"]),
        ("window", ["(1, 4)", "(0, 9)"], ["window[0] < n < window[1]"]),
    ]:
        if w.chance(0.1):
            signature.add(name)
            signature.choices[name] = values
            w.flags += flags
            signature.preamble += [f"if {w.pick(flags)}:", f"    print({name})"] * w.chance(0.5)
    if w.chance(0.12):
        callee = statements.scalar_function(w, w.fresh("g"), nested=False)
        signature.add("function", callee.name)
        w.callees.append(callee._replace(name="function"))
    if w.chance(0.15):
        w.definitions += [f"GAIN = {w.pick(['0.75', '3.0'])}", "", ""]
        w.declare("GAIN", "float", assignable=False)
    if w.chance(0.1) and not signature.is_method:
        signature.closure = w.pick(["3", "-2"])
        w.declare("captured", "int", assignable=False)
    if w.chance(0.1):
        signature.default = w.pick(["scale=1.5", "*, scale=0.5"])
        w.declare("scale", "float")


def _bind_extents(w, signature, first):
    lines = [f"n = {w.pick([f'len({first.name})', f'{first.name}.shape[0]'])}"]
    holders = [array for array in w.arrays(["data", "tame"]) if M in array.shape]
    if first.shape == (N, M) and w.chance(0.7):
        lines = [f"n, m = {first.name}.shape"]
    elif holders and w.chance(0.7):
        lines.append(f"m = {holders[0].name}.shape[{holders[0].shape.index(M)}]")
    else:
        signature.add("m")
    if w.chance(0.2) and lines[0].startswith("n ="):
        signature.add("n")
        del lines[0]
    signature.preamble[:0] = lines


# --- Calls ---


def write_calls(w, signature):
    """Lines for each call. The first three share layouts, so they meet the same compiled code."""
    arrays = [v for v in signature.inputs if v.shape is not None and v.role != "list"]
    usual, unusual = ({a: _layout(w, a, odds) for a in arrays} for odds in (0.2, 0.6))
    overlap = _overlap(w, arrays)
    settings = {name: w.pick(values) for name, values in signature.choices.items()}
    others = {name: w.pick(values) for name, values in signature.choices.items()}
    return [
        _call(w, signature, settings, usual, None, smallest=4, long=w.wants_long_loops),
        _call(w, signature, settings, usual, None, smallest=2),
        _call(w, signature, settings, usual, None, largest=w.pick([1, 3, 200])),
        _call(w, signature, others, unusual, overlap, smallest=2),
    ]


def _layout(w, array, odds):
    if not w.chance(odds):
        return "c"
    layouts = ["fortran", "fortran", "stepped", "reversed", "padded"]
    if not array.writable or w.risks("ValueError", 0.5):
        layouts += ["broadcast", "read-only"]
    elif not w.writes_slices:
        layouts += ["folded"]
    return w.pick(layouts)


def _overlap(w, arrays):
    data = [array for array in arrays if array.role == "data"]
    pairs = [(a, b) for a in data for b in data if a is not b and a.type == b.type and a.writable]
    return (*w.pick(pairs), w.pick(_OVERLAPS)) if pairs and w.chance(0.85) else None


def _extents(w, smallest, largest, long):
    smallest = max(smallest, w.least_extent)
    options = [n for n in _EXTENTS if smallest <= n <= max(largest, smallest)]
    extents = {"n": w.pick(options), "m": w.pick(options), "3": 3, "1": 1}
    if long:
        extents |= {"n": w.pick([35, 53, 70]), "m": w.pick([4, 5, 9])}
    while sum(math.prod(extents[symbol] for symbol in space) for space in w.spaces) > _MOST_WORK:
        longer = max("nm", key=extents.get)
        if extents[longer] <= 3:
            break
        extents[longer] = max(extents[longer] * 3 // 4, 3)
    return extents


def _call(w, signature, settings, layouts, overlap, smallest=0, largest=200, long=False):
    extents = _extents(w, smallest, largest, long)
    content = w.pick(["plain", "plain", "special"])
    texts, lines = {"n": extents["n"], "m": extents["m"], **settings}, []

    def shape_of(array):
        stretched = array.role == "stretched"
        return tuple(1 if stretched and w.chance(0.5) else extents[d.symbol] for d in array.shape)

    if overlap:
        first, second, how = overlap
        shapes = f"{shape_of(first)}, {shape_of(second)}"
        call = f"overlapping(np.{first.type}, {shapes}, {content!r}, {w.pick(range(999))}, {how!r})"
        lines.append(f"one, other = {call}")
    for variable in signature.inputs:
        if overlap and variable in overlap:
            text = "one" if variable is overlap[0] else "other"
        elif variable.shape is None:
            text = _number(w, variable.type, content)
        elif variable.role == "list":
            numbers = (_number(w, variable.type, content) for _ in range(extents["n"]))
            text = f"[{', '.join(numbers)}]"
        else:
            filling = _filling(w, variable, extents["n"], content)
            details = f"{shape_of(variable)}, {filling!r}, {w.pick(range(999))}"
            text = f"array(np.{variable.type}, {details}, {layouts[variable]!r})"
        texts[variable.name.replace(".", "_")] = text
    arguments = [argument.format(**texts) for argument in signature.arguments]
    if len(tuple_text(arguments)) < 80:
        return [*lines, f"return {tuple_text(arguments)}"]
    return [*lines, "return (", *(f"    {argument}," for argument in arguments), ")"]


def _filling(w, array, n, content):
    if array.role != "index":
        return "tame" if array.role == "tame" else content
    reach = min(n + w.risks("IndexError", 0.3), 127)
    signed = not array.type.startswith("u") and w.chance(0.4)
    return range(-reach if signed else 0, reach)


def _number(w, type_, content):
    match CATEGORY[type_]:
        case "bool":
            text = w.pick(["True", "False"])
        case "int" if content == "special" and not is_python(type_):
            text = f"np.iinfo(np.{type_}).{w.pick(['min', 'max'])}"
        case "int":
            text = str(w.pick([0, 1, 2, 3, 7, 100] + [-1, -2, -7] * (not type_.startswith("u"))))
        case "float" if content == "special":
            text = w.pick(["math.nan", "math.inf", "-math.inf", "-0.0", "1e30", "0.3"])
        case "float":
            text = w.pick(["0.0", "1.0", "0.1", "-2.5", "3.3", "7.0"])
        case "complex":
            text = w.pick(["1j", "(0.1 - 2j)", "(3 + 0j)"])
    return text if is_python(type_) else f"{constructor(type_)}({text})"
