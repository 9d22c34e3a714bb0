"""The ways in which a random program declares, names, maps and frees its arrays.

Every array has at least `n` elements, or rows of `M`, and `n` is at most `N`.
"""

from dataclasses import dataclass, field, replace
from random import Random


@dataclass(frozen=True)
class Array:
    name: str
    length: str
    blocks: frozenset[str]
    """The allocations that it may lie in."""
    shape: str = "vector"
    """Or `matrix` (a[i][j]), `flat` (a[i * M + j]), `rows` (separate blocks), `records`."""
    partner: str = ""
    """The pointer that it is swapped with. The two never point to the same block."""
    declare_target: bool = False

    @property
    def is_grid(self) -> bool:
        return self.shape in ("matrix", "flat", "rows")

    def at(self, index: str, column: str = "0") -> str:
        match self.shape:
            case "matrix" | "rows":
                return f"{self.name}[{index}][{column}]"
            case "flat":
                return f"{self.name}[{grouped(index)} * M + {column}]"
            case "records":
                return f"{self.name}[{index}].{'y' if column == '1' else 'x'}"
        return f"{self.name}[{index}]"

    def section(self) -> str:
        length = f"{self.length} * M" if self.shape == "flat" else self.length
        return f"{self.name}[0:{length}]"

    def overlaps(self, other: "Array") -> bool:
        return bool(self.blocks & other.blocks) and self.partner != other.name


@dataclass
class Storage:
    arrays: list[Array]
    file_scope: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    cleanup: list[str] = field(default_factory=list)
    globals: list[Array] = field(default_factory=list)


def grouped(expression: str) -> str:
    return f"({expression})" if " " in expression else expression


def fill(array: Array, random: Random) -> list[str]:
    value = f"(i * {random.randint(2, 9)} + {random.randint(1, 50)}) % 97"
    loop = f"for (int i = 0; i < {array.length}; i++)"
    if array.is_grid:
        return [loop, f"  for (int j = 0; j < M; j++) {array.at('i', 'j')} = {value} + j;"]
    if array.shape == "records":
        return [f"{loop} {array.at('i', '0')} = {array.at('i', '1')} = {value};"]
    return [f"{loop} {array.at('i')} = {value};"]


KINDS = {
    "stack": 5,
    "malloc": 6,
    "calloc": 2,
    "global": 3,
    "global pointer": 1,
    "declare target": 1,
    "matrix": 1,
    "matrix pointer": 0.5,
    "flat": 1.5,
    "rows": 0.7,
    "records": 0.7,
    "fields": 1.5,
    "pointer fields": 1.5,
    "swapped": 3,
}


def declare(kind: str, name: str, element: str, random: Random) -> Storage:
    """Arrays of one of the `KINDS`, with every element set."""
    storage = _declaration(kind, name, element, random)
    zeroed = kind in ("calloc", "global", "declare target")
    if not zeroed or random.random() < 0.6:
        storage.setup += [line for array in storage.arrays for line in fill(array, random)]
    return storage


def _declaration(kind: str, name: str, element: str, random: Random) -> Storage:
    fixed = random.choice(["N", "N", "N + 3", "2 * N"])
    varying = random.choice(["n", "n", "n", "n + 3", "2 * n", "N"])
    free = [f"free({name});"]

    def array(length, spelling=name, **traits):
        return Array(spelling, length, frozenset([spelling]), **traits)

    def malloc(length):
        return f"malloc({grouped(length)} * sizeof({element}))"

    match kind:
        case "stack":
            return Storage([array(fixed)], setup=[f"{element} {name}[{fixed}];"])
        case "malloc":
            return Storage([array(varying)], [], [f"{element} *{name} = {malloc(varying)};"], free)
        case "calloc":
            setup = [f"{element} *{name} = calloc({varying}, sizeof *{name});"]
            return Storage([array(varying)], [], setup, free)
        case "global":
            lines = [f"{random.choice(['', 'static '])}{element} {name}[{fixed}];"]
            return Storage([array(fixed)], lines, globals=[array(fixed)])
        case "global pointer":
            setup = [f"{name} = {malloc('N')};"]
            return Storage([array("N")], [f"{element} *{name};"], setup, free, [array("N")])
        case "declare target":
            arrays = [array(fixed, declare_target=True)]
            lines = [f"{element} {name}[{fixed}];", "#pragma omp end declare target"]
            return Storage(arrays, ["#pragma omp declare target", *lines], globals=arrays)
        case "matrix":
            return Storage([array("N", shape="matrix")], setup=[f"{element} {name}[N][M];"])
        case "matrix pointer":
            setup = [f"{element} (*{name})[M] = malloc(n * sizeof *{name});"]
            return Storage([array("n", shape="matrix")], [], setup, free)
        case "flat":
            setup = [f"{element} *{name} = {malloc('n * M')};"]
            return Storage([array("n", shape="flat")], [], setup, free)
        case "rows":
            each = "for (int r = 0; r < n; r++)"
            setup = [
                f"{element} **{name} = malloc(n * sizeof *{name});",
                f"{each} {name}[r] = {malloc('M')};",
            ]
            return Storage(
                [array("n", shape="rows")], [], setup, [f"{each} free({name}[r]);", *free]
            )
        case "records":
            lines = [f"struct {name}_cell {{ {element} x, y; }};"]
            setup = [f"struct {name}_cell *{name} = malloc(n * sizeof *{name});"]
            return Storage([array("n", shape="records")], lines, setup, free)
        case "fields" | "pointer fields":
            indirect = random.random() < 0.3
            members = [f"{name}{'->' if indirect else '.'}{member}" for member in ("u", "v")]
            setup = [f"struct {name}_fields {name};"]
            cleanup = []
            if indirect:
                setup, cleanup = [f"struct {name}_fields *{name} = malloc(sizeof *{name});"], free
            if kind == "fields":
                length, fields = "N", "u[N], v[N]"
            else:
                length, fields = varying, "*u, *v"
                setup += [f"{member} = {malloc(length)};" for member in members]
                cleanup = [f"free({member});" for member in members] + cleanup
            lines = [f"struct {name}_fields {{ {element} {fields}; }};"]
            return Storage([array(length, member) for member in members], lines, setup, cleanup)
        case "swapped":
            old, new = f"{name}_old", f"{name}_new"
            if random.random() < 0.5:
                length, cleanup = varying, [f"free({old});", f"free({new});"]
                setup = [f"{element} *{old} = {malloc(length)}, *{new} = {malloc(length)};"]
            else:
                length, cleanup = "N", []
                setup = [f"{element} {name}0[N], {name}1[N], *{old} = {name}0, *{new} = {name}1;"]
            pair = [
                Array(own, length, frozenset([name]), partner=other)
                for own, other in ((old, new), (new, old))
            ]
            return Storage(pair, [], setup, cleanup)
    raise ValueError(kind)


def interior(array: Array) -> tuple[str, Array] | None:
    """A pointer past the start of the array that still has `n` elements, and what it points to."""
    match array.length.split():
        case [length, "+", offset]:
            return f"{array.name} + {offset}", replace(array, length=length)
        case ["2", "*", length]:
            return f"&{array.name}[{length}]", replace(array, length=length)
    return None
