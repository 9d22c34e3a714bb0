"""Random C programs whose host code and kernels share arrays, and which lack their mappings.

A program means what it does with its directives ignored. It has no race and no undefined
behaviour: a kernel writes only arrays that overlap nothing else that it uses, values are small
whole numbers, and every element is set before it is read. A kernel changes a scalar only through
a clause that says so.
"""

from dataclasses import dataclass, replace
from random import Random

from tests.mapping.storage import KINDS, Array, declare, fill, interior

Statement = list[str]
"""The lines of one statement."""


@dataclass(frozen=True)
class RandomProgram:
    source: str
    runs: tuple[tuple[int, ...], ...]
    """Arguments to try: the length `n`, and the number of `steps`."""


@dataclass(frozen=True)
class Function:
    name: str
    parameters: int
    globals: tuple[Array, ...]
    takes_aliases: bool = False


@dataclass(frozen=True)
class Scope:
    arrays: tuple[Array, ...]
    leave: str
    """The statement that leaves the function."""
    depth: int = 0
    counters: tuple[str, ...] = ()
    """Of the enclosing loops."""
    label: str = ""
    order: Array | None = None
    """A permutation of 0 to n - 1."""
    resident: bool = False
    """Whether the program has already mapped the arrays here."""

    def inner(self, **changes) -> "Scope":
        return replace(self, depth=self.depth + 1, **changes)


def generate(seed: int, mapped: float | None = None) -> RandomProgram:
    """`mapped` is the share of kernels that map their arrays both ways; 1 makes it right."""
    return _Generator(seed, mapped).program()


def _indented(lines: list[str]) -> list[str]:
    return [line if line.startswith("#") else f"  {line}" for line in lines]


def _lines(statements: list[Statement]) -> list[str]:
    return [line for statement in statements for line in statement]


def _braced(head: str, body: list[Statement]) -> Statement:
    return [f"{head} {{".lstrip(), *_indented(_lines(body)), "}"]


def _apart(array: Array, others) -> bool:
    return not any(array.overlaps(other) for other in others)


def _map_clauses(kind: str, arrays) -> str:
    # A `declare target` array is always present, so a plain clause would copy nothing.
    return "".join(
        f" map({'always, ' if array.declare_target else ''}{kind}: {array.section()})"
        for array in arrays
    )


class _Generator:
    def __init__(self, seed: int, mapped: float | None):
        self.random = Random(seed)
        self.element = self.pick(["double", "double", "long", "int", "float"])
        self.mapped = self.pick([0, 0, 0, 0, 0.3, 1]) if mapped is None else mapped
        # Leaving features out keeps one refusal or one cautious mapping from hiding the rest.
        self.kinds = self.some_of(KINDS, always=("stack", "malloc"))
        self.makers = self.some_of(
            {
                self.kernel: 9,
                self.host_read: 2,
                self.host_write: 3,
                self.loop: 3,
                self.branch: 2,
                self.call: 4,
                self.swap: 7,
                self.jump: 2.5,
                self.temporary: 0.7,
                self.data_region: 0.5,
                self.concurrent_kernels: 0.5,
            },
            always=(self.kernel, self.host_read, self.loop, self.swap),
        )
        self.uses_if_clauses = self.chance(0.15)
        self.functions: list[Function] = []
        self.names = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, options):
        return self.random.choice(list(options))

    def weighted(self, weights: dict):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def some_of(self, weights: dict, always) -> dict:
        return {key: value for key, value in weights.items() if key in always or self.chance(0.6)}

    def fresh(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def disjoint(self, arrays, most: int, taken=()) -> list[Array]:
        chosen: list[Array] = []
        for array in self.random.sample(list(arrays), len(arrays)):
            if len(chosen) < most and _apart(array, [*chosen, *taken]):
                chosen.append(array)
        return chosen

    # The whole program

    def program(self) -> RandomProgram:
        capacity = self.pick([12, 16, 24])
        stores = [
            declare(self.weighted(self.kinds), name, self.element, self.random)
            for name in "abcd"[: self.random.randint(2, 4)]
        ]
        arrays = [array for store in stores for array in store.arrays]
        shared = [array for store in stores for array in store.globals]
        sizes, runs = self.sizes(capacity)
        body = [sizes, ["long total = 0;"], *(store.setup for store in stores)]
        body += self.aliases(arrays)
        scope = Scope(tuple(arrays), "return 0;", label="done" if self.chance(0.3) else "")
        if self.chance(0.3):
            scope = replace(scope, order=Array("order", "N", frozenset(["order"])))
            value = self.pick(["n - 1 - i", "(i + 3) % n"])
            body += [["int order[N] = {0};", f"for (int i = 0; i < n; i++) order[i] = {value};"]]
        wanted = self.random.randint(1, 3) if self.call in self.makers else 0
        functions = [self.function(shared) for _ in range(wanted)]
        work = [self.statement(scope) for _ in range(self.random.randint(2, 5))]
        work.insert(self.random.randint(0, len(work)), self.kernel(scope))
        body += [statement for statements in work for statement in statements]
        if scope.label:
            body.append([f"{scope.label}:;"])
        for array in self.random.sample(arrays, self.random.randint(1, len(arrays) - 1)):
            body += self.checksum(array, f"i = 0; i < {array.length}")
        body += [['printf("total %ld\\n", total);'], *(s.cleanup for s in stores), ["return 0;"]]
        parts = [
            [f"#include <{header}.h>" for header in ("stdio", "stdlib", "string")],
            [self.pick([f"#define N {capacity}", f"enum {{ N = {capacity} }};"]), "#define M 3"],
            _lines([store.file_scope for store in stores]),
            *functions,
            _braced("int main(int argc, char **argv)", body),
        ]
        return RandomProgram("\n".join("\n".join(part) + "\n" for part in parts if part), runs)

    def sizes(self, capacity: int):
        middle = self.random.randint(5, capacity - 1)
        if self.chance(0.3):
            length = self.pick(["N", str(middle)])
            lines = [f"{self.pick(['const ', ''])}int n = {length};"]
        else:
            lines = [f"int n = {self.pick(['', 'argc < 2 ? N : '])}atoi(argv[1]);"]
            lines += ["if (n < 0 || n > N) return 1;"] * self.chance(0.5)
        lines.append(f"int steps = {self.pick(['atoi(argv[2])', 'atoi(argv[2])', '3'])};")
        return lines, ((capacity, 3), (middle, 2), (middle, 0), (self.pick([1, 2]), 1), (0, 2))

    def aliases(self, arrays: list[Array]) -> list[Statement]:
        """Declare more names for the arrays, and add them to the list."""
        vectors = [a for a in arrays if a.shape == "vector" and not a.partner]
        if not vectors or self.chance(0.6):
            return []
        name = self.fresh("p")
        pointer, array = self.pointer_into(self.pick(vectors))
        other = self.pick(vectors)
        if other.declare_target == array.declare_target and self.chance(0.25):
            pointer = f"steps > 2 ? {pointer} : {other.name}"
            array = replace(array, length="n", blocks=array.blocks | other.blocks)
        arrays.append(replace(array, name=name))
        return [[f"{self.element} *{name} = {pointer};"]]

    def pointer_into(self, array: Array) -> tuple[str, Array]:
        return (self.chance(0.6) and interior(array)) or (array.name, array)

    # Functions

    def function(self, shared: list[Array]) -> list[str]:
        name = self.fresh("work")
        names = "xyz"[: self.random.randint(1, 3)]
        arrays = [Array(letter, "n", frozenset([letter])) for letter in names]
        seen = [array for array in shared if self.chance(0.3)]
        scope = Scope((*arrays, *seen), "return total;", depth=1)
        takes_aliases = not self.mapped and len(arrays) > 1 and self.chance(0.2)
        if takes_aliases:
            terms = " + ".join(array.at("i") for array in arrays)
            loop = f"for (int i = 0; i < n; i++) x[i] = (long)({terms} + 1) % 1009;"
            body = [["#pragma omp target teams distribute parallel for", loop]]
        else:
            body = self.block(scope)
        if self.chance(0.2):
            rotated = ", ".join(names[1:] + names[0])
            again = [f"if (steps > 0) total += {name}({rotated}, n, steps - 1);"]
            body.insert(self.pick([0, len(body)]), again)
        reached = [*seen, *(array for callee in self.functions for array in callee.globals)]
        self.functions.append(Function(name, len(arrays), tuple(reached), takes_aliases))
        parameters = ", ".join(f"{self.element} *{letter}" for letter in names)
        head = f"{self.pick(['static ', ''])}long {name}({parameters}, int n, int steps)"
        return _braced(head, [["long total = 0;"], *body, ["return total;"]])

    def call(self, scope: Scope) -> list[Statement]:
        if not self.functions:
            return []
        callee = self.pick(self.functions)
        rival = self.pick(f for f in self.functions if f.parameters == callee.parameters)
        # The callee's own clauses would not copy a `declare target` array.
        has_clauses = self.mapped or self.data_region in self.makers
        vectors = [
            array
            for array in scope.arrays
            if array.shape == "vector" and not (array.declare_target and has_clauses)
        ]
        arrays = self.disjoint(vectors, callee.parameters, callee.globals + rival.globals)
        if len(arrays) < callee.parameters:
            return []
        pointers = [self.pointer_into(array)[0] for array in arrays]
        if callee.takes_aliases and rival.takes_aliases and self.chance(0.5):
            pointers[1] = pointers[0]
        length = self.pick(["n", "n", "n", "n / 2"])
        arguments = ", ".join([*pointers, length, self.pick(["steps", "steps", "1"])])
        if self.chance(0.8):
            return [[f"total += {callee.name}({arguments}) % 1009;"]]
        pointer = self.fresh("chosen")
        types = ", ".join([f"{self.element} *"] * callee.parameters)
        choice = f"{self.condition(scope)} ? {callee.name} : {rival.name}"
        return [
            [f"long (*{pointer})({types}, int, int) = {choice};"],
            [f"total += {pointer}({arguments}) % 1009;"],
        ]

    # Control flow

    def statement(self, scope: Scope) -> list[Statement]:
        while True:
            if statements := self.weighted(self.makers)(scope):
                return statements

    def block(self, scope: Scope) -> list[Statement]:
        count = self.random.randint(1, 3 if scope.depth < 3 else 1)
        return [statement for _ in range(count) for statement in self.statement(scope)]

    def governed(self, head: str, body: list[Statement]) -> Statement:
        if len(body) == 1 and self.chance(0.6):
            return [head, *_indented(body[0])]
        return _braced(head, body)

    def condition(self, scope: Scope, reads_arrays: bool = True) -> str:
        options = ["n > 4", "steps > 2", "steps == 0", "n % 2", "total % 2"]
        if reads_arrays:
            options.append(f"n > 0 && (long){self.element_of(self.pick(scope.arrays))} % 2")
        for counter in scope.counters:
            options += [f"{counter} == 1", f"{counter} % 2 == 0", f"{counter} > 0"] * 2
        return self.pick(options)

    def loop(self, scope: Scope) -> list[Statement]:
        if scope.depth > 2 or len(scope.counters) > 1:
            return []
        counter, count = self.fresh("t"), self.pick(["steps", "steps", "steps", "2", "3"])
        body = self.block(scope.inner(counters=(*scope.counters, counter)))
        match self.weighted({"for": 6, "while": 1, "do": 1}):
            case "while":
                return [
                    [f"int {counter} = -1;"],
                    self.governed(f"while (++{counter} < {count})", body),
                ]
            case "do":
                *lines, _ = _braced("do", body)
                return [[f"int {counter} = 0;"], [*lines, f"}} while (++{counter} < {count});"]]
        return [self.governed(f"for (int {counter} = 0; {counter} < {count}; {counter}++)", body)]

    def branch(self, scope: Scope) -> list[Statement]:
        if scope.depth > 2:
            return []
        head, body = f"if ({self.condition(scope)})", self.block(scope.inner())
        if self.chance(0.7):
            return [self.governed(head, body)]
        return [_braced(head, body) + self.governed("else", self.block(scope.inner()))]

    def jump(self, scope: Scope) -> list[Statement]:
        jumps = [scope.leave, *["break;", "continue;"] * 2 * bool(scope.counters)]
        jumps += [f"goto {scope.label};"] * 3 * bool(scope.label)
        jump = [self.pick(jumps)]
        # Without output, a run that leaves `main` early would show nothing.
        body = [*self.host_read(scope), jump] if jump == ["return 0;"] else [jump]
        return [self.governed(f"if ({self.condition(scope)})", body)]

    def temporary(self, scope: Scope) -> list[Statement]:
        if scope.depth > 2:
            return []
        kind = self.pick(["stack", "malloc", "calloc"])
        store = declare(kind, self.fresh("scratch"), self.element, self.random)
        inner = scope.inner(arrays=(*scope.arrays, *store.arrays))
        body = [*self.kernel(inner, store.arrays[0]), *self.block(inner), *self.kernel(inner)]
        return [_braced("", [store.setup, *body, store.cleanup])]

    # Host code

    def element_of(self, array: Array) -> str:
        return array.at(self.pick(["0", "n - 1", "n / 2"]), self.pick("01"))

    def range_in(self, array: Array) -> str:
        whole = f"i = 0; i < {array.length}"
        parts = ["i = 0; i < n / 2", "i = n / 2; i < n", "i = 1; i < n - 1", "i = 0; i < n"]
        return self.pick([whole, whole, "i = 0; i < n", *parts])

    def checksum(self, array: Array, span: str) -> list[Statement]:
        loops = [f"for (int {span}; i++)"]
        if array.is_grid or array.shape == "records":
            loops.append(f"  for (int j = 0; j < {'M' if array.is_grid else 2}; j++)")
        value = array.at("i", "j")
        if array.shape == "records":
            value = f"(j ? {array.at('i', '1')} : {array.at('i', '0')})"
        loops[-1] += f" total = (total * 31 + (long){value}) % 1000003;"
        return [loops, [f'printf("{array.name} %ld\\n", total);']]

    def host_read(self, scope: Scope) -> list[Statement]:
        array = self.pick(scope.arrays)
        if self.chance(0.4):
            return [[f'if (n > 0) printf("%ld\\n", (long){self.element_of(array)});']]
        return self.checksum(array, self.range_in(array))

    def host_write(self, scope: Scope) -> list[Statement]:
        target, *others = self.disjoint(scope.arrays, 2)
        size = f"{self.pick(['n', 'n', 'n / 2'])} * sizeof({self.element})"
        is_vector = target.shape == "vector"
        match self.pick(["element", "element", "fill", "loop", "loop", "memset", "memcpy"]):
            case "element":
                return [[f"if (n > 0) {self.element_of(target)} {self.pick(['= 7', '+= 2'])};"]]
            case "fill":
                return [fill(target, self.random)]
            case "memset" if is_vector:
                return [[f"memset({target.name}, 0, {size});"]]
            case "memcpy" if is_vector and others and others[0].shape == "vector":
                return [[f"memcpy({target.name}, {others[0].name}, {size});"]]
        return [self.computation(replace(scope, order=None), target, others)[1]]

    def swap(self, scope: Scope) -> list[Statement]:
        if not (swapped := [array for array in scope.arrays if array.partner]):
            return []
        array, held = self.pick(swapped), self.fresh("held")
        return [
            *self.kernel(scope, array),
            [f"{self.element} *{held} = {array.name};"],
            [f"{array.name} = {array.partner};"],
            [f"{array.partner} = {held};"],
        ]

    # Kernels

    def computation(self, scope: Scope, target: Array, sources: list[Array]):
        """The arrays used by a loop whose iterations are independent, and the loop."""
        used = [target, *sources]
        span, step, written, reads = "i = 0; i < n", "i++", "i", ["i", "i", "i", "n - 1 - i", "0"]
        forms = {"plain": 5, "whole": 2, "part": 2, "stencil": 2, "stride": 1, "shift": 1}
        match self.weighted(forms | {"scatter": 3, "gather": 3} if scope.order else forms):
            case "whole":
                span = f"i = 0; i < {target.length}"
                used = [array for array in used if array.length == target.length]
                reads = ["i"]
            case "part":
                span = self.pick(["i = 0; i < n / 2", "i = n / 2; i < n", "i = 2; i <= n - 1"])
            case "stencil":
                span, reads = "i = 1; i < n - 1", ["i - 1", "i + 1"]
            case "stride" if self.chance(0.5):
                step = f"i += {self.pick('23')}"
            case "stride":
                span, written = "i = 0; i < n / 2", self.pick(["2 * i", "2 * i + 1"])
            case "shift":
                span, written = "i = 0; i < n - 1", self.pick(["i + 1", "n - 1 - i"])
            case "scatter":
                written = "order[i]"
            case "gather":
                reads = ["order[i]"]
        nested = target.is_grid and self.chance(0.8)
        column = "j" if nested else self.pick("01")
        terms = [
            array.at(index, column if array.is_grid else self.pick("01"))
            for array in used[1:]
            for index in (reads if reads[0] == "i - 1" else [self.pick(reads)])
        ]
        place = target.at(written, column)
        terms += [place] * self.chance(0.25)
        terms += [self.pick(["i", "2 * i", "steps", "total % 5", *scope.counters])]
        value = f"(long)({' + '.join(terms)} + {self.random.randint(1, 9)})"
        line = f"{place} += {value} % 7;" if self.chance(0.3) else f"{place} = {value} % 1009;"
        if self.chance(0.2):
            guard = self.pick(["i % 3 == 0", "i < 4", "steps > 2", f"(long)({terms[0]}) % 2"])
            line = f"if ({guard}) {line}"
            line += f" else {place} = 3;" * self.chance(0.3)
        body = ["for (int j = 0; j < M; j++)", f"  {line}"] if nested else [line]
        used += [scope.order] * ("order[" in line)
        return used, self.governed(f"for (int {span}; {step})", [body])

    def kernel(self, scope: Scope, target: Array | None = None, clauses="") -> list[Statement]:
        is_reduction = not target and not clauses and self.chance(0.15)
        target = target or self.pick(scope.arrays)
        sources = self.disjoint(scope.arrays, self.random.randint(0, 2), [target])
        construct = self.pick(["teams distribute parallel for"] * 6 + ["parallel for", ""])
        if is_reduction:
            used = [target, *sources[:1]]
            terms = " + ".join(array.at("i", self.pick("01")) for array in used)
            loop = [f"for (int i = 0; i < n; i++) total += (long)({terms}) % 1009;"]
            clauses = " reduction(+: total)" if construct else " map(tofrom: total)"
        else:
            used, loop = self.computation(scope, target, sources)
            if construct and "int j" in loop[1] and self.chance(0.5):
                clauses += " collapse(2)"
        is_mapped = not scope.resident and self.chance(self.mapped)
        rows = [array for array in used if is_mapped and array.shape == "rows"]
        if is_mapped:
            clauses += _map_clauses("tofrom", [array for array in used if array not in rows])
        if self.uses_if_clauses and not scope.resident and not rows and self.chance(0.4):
            clauses += f" if(target: {self.condition(scope, reads_arrays=False)})"
        kernel = [f"#pragma omp target {construct}".rstrip() + clauses, *loop]
        return self.with_rows_mapped(rows, [kernel])

    def with_rows_mapped(self, arrays: list[Array], body: list[Statement]) -> list[Statement]:
        for array in arrays:
            each, row = "for (int r = 0; r < n; r++)", f"{array.name}[r][0:M]"
            body = [
                [f"#pragma omp target enter data map(alloc: {array.section()})"],
                _braced(each, [[f"#pragma omp target enter data map(to: {row})"]]),
                *body,
                _braced(each, [[f"#pragma omp target exit data map(from: {row})"]]),
                # libomptarget counts a reference for each attached row, and never drops it.
                [f"#pragma omp target exit data map(delete: {array.section()})"],
            ]
        return body

    def concurrent_kernels(self, scope: Scope) -> list[Statement]:
        # Mappings of one struct's members share an entry, which two tasks would race to create.
        plain = [a for a in scope.arrays if a.shape != "rows" and a.name.isidentifier()]
        if not (arrays := self.disjoint(plain, 3)):
            return []
        groups = [arrays[:1], arrays[1:]] if len(arrays) > 1 else [arrays]
        kernels = [
            self.kernel(replace(scope, arrays=tuple(group), order=None), clauses=" nowait")
            for group in groups
        ]
        return [*(kernel for (kernel,) in kernels), ["#pragma omp taskwait"]]

    def data_region(self, scope: Scope) -> list[Statement]:
        """Kernels under a mapping that is already right."""
        # A kernel cannot find a struct's members if an alias mapped one of them as a block apart.
        named = [
            a for a in scope.arrays if a.name in a.blocks or all(map(str.isidentifier, a.blocks))
        ]
        if not (arrays := self.disjoint([a for a in named if a.shape != "rows"], 3)):
            return []
        inner = scope.inner(arrays=tuple(arrays), order=None, resident=True)
        counter = self.fresh("t")
        loop = f"for (int {counter} = 0; {counter} < steps; {counter}++)"
        body = [*self.kernel(inner), self.governed(loop, self.kernel(inner))]
        if self.chance(0.4):
            read = self.pick(arrays)
            body += [[f"#pragma omp target update from({read.section()})"]]
            body += self.checksum(read, self.range_in(read))
        if self.chance(0.6):
            directive = "#pragma omp target data" + _map_clauses("tofrom", arrays)
            return [[directive, *_braced("", body)]]
        return [
            ["#pragma omp target enter data" + _map_clauses("to", arrays)],
            *body,
            ["#pragma omp target exit data" + _map_clauses("from", arrays)],
        ]
