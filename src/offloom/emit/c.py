"""Print lowered IR as C for the support library's interface, `runtime/offloom.h`.

Each array has a buffer too. The body of a launch becomes a function, whose free variables travel in
a struct. Kernels are printed by `kernels.py`, which says what arguments each takes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from offloom.emit import dialect
from offloom.emit.dialect import C, Dialect
from offloom.emit.kernels import Module
from offloom.emit.printer import Field, Printer, Unit
from offloom.emit.segments import Segment, segments
from offloom.emit.stores import FENCE, in_pieces, in_whole_vectors
from offloom.emit.vectors import VectorPrinter
from offloom.ir import make
from offloom.ir.nodes import (
    LARGEST_MODEST,
    Alloc,
    ArrayVar,
    Assign,
    Atomic,
    Body,
    Call,
    Check,
    Const,
    Enqueue,
    Expr,
    Fail,
    Function,
    If,
    Launch,
    Load,
    Loop,
    Op,
    Operand,
    Poll,
    Prefetch,
    Release,
    Return,
    Source,
    Stmt,
    Store,
    Swap,
    Use,
    Variable,
    View,
)
from offloom.ir.operations import ROUNDED_FUNCTIONS
from offloom.ir.traverse import contains, has_loop, nodes_in, walk
from offloom.ir.types import F32, U64, ScalarType
from offloom.support.boundary import BRANCHES_IN_LANES, LARGEST_EXTENT
from offloom.target.cpu import Cpu
from offloom.target.gpu import Gpu

_BRANCHING = {"select", "pow", *ROUNDED_FUNCTIONS}
_LARGEST_UNROLLED = 120
"""In expression nodes."""
_SERVICES = "context->services->"
_FUEL = "    ol_index fuel = context->fuel;"
_MODES = {"read": "OL_READ", "update": "OL_READ | OL_WRITE", "overwrite": "OL_WRITE"}

_SWAP = "__atomic_compare_exchange(p, &a, &c, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)"

_POLL = f"""\
#define POLL(work) if (__builtin_expect((fuel -= (work)) < 0, 0)) \\
    {{ if ({_SERVICES}poll(context)) return OL_STOPPED; fuel = context->fuel; }}"""

_SIZE = f"""\
static ol_index size_of(ol_index bytes, int ndim, const ol_index *shape) {{
    for (int axis = 0; axis < ndim; axis++)
        if ((unsigned long long)shape[axis] > {LARGEST_EXTENT}ULL
            || __builtin_mul_overflow(bytes, shape[axis], &bytes))
            return -1;
    return bytes;
}}"""


class Emitted(NamedTuple):
    host: str
    kernels: str
    kernel_lanes: tuple[int, ...]


def emit_c(function: Function, cpu: Cpu, gpu: Gpu | None = None) -> Emitted:
    module = Module(gpu) if gpu else None
    printer = _HostPrinter(cpu, module)
    return _emitted(printer.source(printer.function(function, "int offloom_main")), module)


def emit_functions(
    functions: Sequence[Function],
    cpu: Cpu,
    gpu: Gpu | None,
    with_lines: bool = False,
    language: Dialect = C,
) -> Emitted:
    """For a program without Python. They keep their names, and share one module of kernels."""
    module = Module(gpu, with_lines) if gpu else None
    printer = _HostPrinter(cpu, module, language)
    texts = [printer.function(function, f"static int {function.name}") for function in functions]
    return _emitted(printer.source(*texts), module)


def _emitted(host: str, module: Module | None) -> Emitted:
    return Emitted(host, module.source(), tuple(module.lanes)) if module else Emitted(host, "", ())


class _HostPrinter(Printer):
    def __init__(self, cpu: Cpu, module: Module | None, language: Dialect = C) -> None:
        super().__init__(language)
        self.cpu, self.module = cpu, module
        self.tasks: dict[str, str] = {}
        self.out_slots = 1
        self.in_lanes = False
        self.vector_functions: set[str] = set()

    def function(self, function: Function, heading: str) -> str:
        self.unit = Unit()
        self.receive(function.parameters, "in")
        for guard in function.guards:
            self.line(f"if (!{self.expr(guard)}) return OL_DECLINED;")
        self.body(function.body)
        opening = f"{heading}(ol_context *context, const ol_value *in) {{"
        return "\n".join([opening, _FUEL, *self.unit.lines, "    return OL_DONE;", "}"])

    def source(self, *functions: str) -> str:
        parts = (
            '#include "offloom.h"',
            "\n".join(self.definitions.values()),
            *self.tasks.values(),
            f"const int offloom_out_slots = {self.out_slots};",
            *functions,
        )
        return "\n\n".join(part.rstrip() for part in parts if part) + "\n"

    def buffer(self, array: ArrayVar) -> Field:
        return Field(f"{self.name(array, array.name)}_buffer", "ol_buffer *")

    def fields(self, array: ArrayVar) -> list[Field]:
        return [self.buffer(array), *super().fields(array)]

    def storage(self, variable: Variable) -> list[Field]:
        return self.fields(variable) if isinstance(variable, ArrayVar) else [self.scalar(variable)]

    def operation(self, op: Op, args: list[str]) -> str:
        if op.name == "threads":
            return "context->threads"
        if op.name == "block":
            return f"offloom_block({args[0]})"
        type = op.args[-1].type
        if op.name == "cast" and type.is_float and op.type.is_integer:
            self.define("zero", dialect.HIDDEN_ZERO)
            name = self.define(*C.truncation(type, op.type, "(({type}){value} + hidden_zero)"))
        elif op.name in ROUNDED_FUNCTIONS or (op.name == "pow" and type.is_float):
            name = op.name + "f" * (type is F32)
            if self.in_lanes and name in self.cpu.vector_functions:
                self.vector_functions.add(name)
            in_vectors = name in self.vector_functions
            self.define(name, dialect.math_declaration(name, type, len(args), in_vectors))
            if shortcut := dialect.shortcut(op.name, type, self.in_lanes):
                name = self.define(*shortcut)
        else:
            return super().operation(op, args)
        return f"{name}({', '.join(args)})"

    # --- Values that cross to and from Python ---

    def receive(self, variables: Sequence[Variable], slots: str) -> None:
        at = 0
        for variable in variables:
            for name, type in self.storage(variable):
                self.declare(name, type, f"{slots}[{at}].{_member(type)}")
                at += 1
        self.out_slots = max(self.out_slots, at if slots != "in" else 0)

    def send(self, values: Sequence[Operand]) -> None:
        sent: list[tuple[str, str]] = []
        for value in values:
            if isinstance(value, ArrayVar):
                sent += [(self.use(name, type), type) for name, type in self.fields(value)]
            else:
                sent.append((self.expr(value), C.types[value.type]))
        for at, (text, type) in enumerate(sent):
            self.line(f"context->out[{at}].{_member(type)} = {text};")
        self.out_slots = max(self.out_slots, len(sent))

    def native(self, call: Call) -> None:
        (_, address), *given = (
            ("void *", self.use(*self.data(value)))
            if isinstance(value, ArrayVar)
            else (C.types[value.type], self.expr(value))
            for value in call.values
        )
        if call.native == "store":
            self.line(f"*({given[0][0]} *){address} = {given[0][1]};")
            return
        ((name, result),) = self.storage(call.results[0])
        types, arguments = (", ".join(pair[part] for pair in given) for part in (0, 1))
        called = f"(({result} (*)({types})){address})({arguments})"
        self.declare(name, result, called if call.native == "call" else f"*({result} *){address}")

    # --- Statements ---

    def body(self, body: Body) -> None:
        for part, results in [Segment(body, None)] if self.in_lanes else segments(body):
            if results is None:
                super().body(part)
            else:
                self.segment(part, results)

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case Check(condition, outcome, values):
                with self.braces(f"if (__builtin_expect(!{self.expr(condition)}, 0))"):
                    self.statement(Return(outcome, values, stmt.span))
            case Return(outcome, values):
                self.send(values)
                self.line(f"return {outcome};")
            case Call(_, (ArrayVar() as table, ArrayVar() as array), native="give" | "keep"):
                self.count("give" if stmt.native == "give" else "retain", array)
                for at, (name, type) in enumerate(self.fields(array)):
                    self.line(
                        f"{self.element(table, [make.const(at)])} = (long){self.use(name, type)};"
                    )
            case Call(_, (ArrayVar() as table, *_), (ArrayVar() as array,), native="take"):
                for at, (name, type) in enumerate(self.fields(array)):
                    self.declare(name, type, f"({type}){self.element(table, [make.const(at)])}")
            case Call() if stmt.native:
                self.native(stmt)
            case Call(outcome, values, results):
                self.send(values)
                self.line(f"if ({_SERVICES}call(context, {outcome})) return OL_STOPPED;")
                self.receive(results, "context->out")
            case Launch():
                self.launch(stmt)
            case Release(array):
                self.count("release", array)
            case Poll(work):
                self.line(f"{self.define('POLL', _POLL)}({self.expr(work)});")
            case Atomic(operator, array) if array.type.space == "global":
                self.call_atomic(stmt, self.atomic(operator, array.type.element))
            case Swap(seen, array, indices, expected, value) if array.type.space == "global":
                given = (
                    f"&{self.element(array, indices)}, {self.expr(expected)}, {self.expr(value)}"
                )
                self.declare(*self.scalar(seen), f"{self.swap(seen.type)}({given})")
            case Prefetch(Load(array, indices)):
                self.line(f"__builtin_prefetch(&{self.element(array, indices)});")
            case Use():
                self.prepare(stmt)
            case Enqueue():
                self.enqueue(stmt)
            case _:
                super().statement(stmt)

    def atomic(self, operator: str, type: ScalarType) -> str:
        own, name = C.stored(type), f"atomic_{operator}_{type.label}"
        body = f"return __atomic_fetch_{operator}(p, b, __ATOMIC_ACQ_REL);"
        if type.is_float or operator not in ("add", "and", "or", "xor"):
            is_kept = "!__builtin_memcmp(&a, &c, sizeof a)"
            body = (
                f"{own} a = *(volatile {own} *)p, c; do c = {self.updated(operator, type)}; "
                f"while (!({is_kept} || {_SWAP})); return a;"
            )
        return self.define(name, f"static inline {own} {name}({own} *p, {own} b) {{ {body} }}")

    def swap(self, type: ScalarType) -> str:
        own, name = C.stored(type), f"swap_{type.label}"
        heading = f"static inline {own} {name}({own} *p, {own} a, {own} c)"
        return self.define(name, f"{heading} {{ {_SWAP}; return a; }}")

    def array_of(self, array: ArrayVar) -> str:
        return f"_Alignas({self.cpu.vector_bytes}) {super().array_of(array)}"

    def loop(self, loop: Loop) -> None:
        unit = self.unit
        unit.loops += 1
        if loop.width:
            self.in_lanes = True
            VectorPrinter(self, loop, self.cpu).print()
            self.in_lanes = False
        elif loop.streams:
            unit.has_streamed = True
            with in_pieces(loop, self, self.cpu) as piece:
                self.loop(piece)
        elif loop.ends:
            in_whole_vectors(loop, self, self.cpu)
        else:
            self.plain_loop(loop)
        unit.loops -= 1
        if unit.has_streamed and not unit.loops:
            self.line(FENCE)
            unit.has_streamed = False

    def plain_loop(self, loop: Loop) -> None:
        if loop.vector and (contains(loop.body, If) or any(map(_branches, nodes_in(loop.body)))):
            self.define("branches", BRANCHES_IN_LANES)
        clauses = (
            f" reduction({dialect.REDUCTION_CLAUSES[operator]}:{self.storage(target)[0].name})"
            for target, operator in loop.reductions
            if not (self.cpu.compiler == "gcc" and _is_plain_update(loop, target, operator))
        )
        pragma = f"omp simd{''.join(clauses)}" if loop.vector else ""
        with self.braces(self.heading(loop, pragma + _unrolling(loop, self.cpu))):
            self.in_lanes = loop.vector
            self.body(loop.body)
            self.in_lanes = False

    # --- Memory ---

    def count(self, service: str, array: ArrayVar) -> None:
        self.line(f"{_SERVICES}{service}(context, {self.use(*self.buffer(array))});")

    def introduce(self, array: ArrayVar, source: Source | None) -> None:
        if isinstance(source, Alloc) and array.type.space == "global":
            self.allocate(array, source)
            return
        lender = source.base if isinstance(source, View) else source
        buffer = self.use(*self.buffer(lender)) if isinstance(lender, ArrayVar) else "0"
        self.declare(*self.buffer(array), buffer)
        super().introduce(array, source)
        if isinstance(lender, ArrayVar) and (array.mutable or lender.mutable):
            self.count("retain", array)

    def repoint(self, array: ArrayVar, new: ArrayVar) -> None:
        self.count("release", array)
        super().repoint(array, new)

    def allocate(self, array: ArrayVar, alloc: Alloc) -> None:
        self.declare_sizes(array, alloc)
        buffer, ndim = self.buffer(array), array.type.ndim
        extents = ", ".join(name for name, _ in self.sizes(array)[:ndim])
        shape = f"{array.type.element.bits // 8}, {ndim}, (ol_index[]){{{extents or 0}}}"
        size = f"{self.data(array).name}_bytes"
        self.declare(size, "ol_index", f"{self.define('size_of', _SIZE)}({shape})")
        on_host = f"{size} < 0 ? -1 : 0" if alloc.home in ("device", "partials") else size
        self.declare(*buffer, f"{_SERVICES}allocate(context, {on_host}, {int(alloc.zeroed)})")
        self.line(f"if (!{buffer.name}) return {alloc.failure};")
        self.declare(*self.data(array), f"{buffer.name}->data")
        if alloc.home != "host":
            held = "ZEROS" if alloc.zeroed else "UNSET"
            held = "NUMBERS" if alloc.home in ("numbers", "partials") else held
            self.on_device("fresh", buffer.name, size, f"OL_{held}")

    # --- Devices ---

    def on_device(self, service: str, *arguments: object) -> None:
        listed = ", ".join(map(str, arguments))
        self.line(f"if (context->device->{service}(context, {listed})) return OL_STOPPED;")

    def prepare(self, use: Use) -> None:
        array = use.array
        buffer, data, *sizes = (self.use(*field) for field in self.fields(array))
        axes = ", ".join(
            "{{{}, {}, {}, {}}}".format(*map(self.expr, ends), *sizes[axis :: array.type.ndim])
            for axis, ends in enumerate(use.section)
        )
        section = array.type.ndim, f"(ol_axis[]){{{axes}}}" if axes else 0
        how = f"OL_{use.side.upper()}", _MODES[use.mode]
        self.on_device("use", buffer, data, array.type.element.bits // 8, *section, *how)

    def enqueue(self, stmt: Enqueue) -> None:
        assert self.module is not None
        number, wanted = self.module.add(stmt.kernel)
        given = dict(zip(stmt.kernel.parameters, stmt.arguments, strict=True))
        arguments = []
        for parameter, size in wanted:
            value = given[parameter]
            if not isinstance(value, ArrayVar):
                member = "single" if value.type is F32 else _member(C.types[value.type])
                arguments.append(f"{{{{.{member} = {self.expr(value)}}}, {value.type.bits // 8}}}")
            elif size is None:
                buffer, data = (self.use(*field) for field in self.fields(value)[:2])
                arguments.append(
                    f"{{{{.p = {data}}}, {value.type.element.bits // 8}, 1, {buffer}}}"
                )
            else:
                arguments.append(f"{{{{.i = {self.use(*self.sizes(value)[size])}}}, 8}}")
        failures = [len(s.values) for s in walk(stmt.kernel.body) if isinstance(s, Fail)]
        self.out_slots = max([self.out_slots, *failures])
        wide = " | ".join(self.expr(_is_large(size)) for size in stmt.sizes) or 0
        shape = ", ".join(map(self.expr, (stmt.groups, stmt.lanes, stmt.rows)))
        grid = f"&(ol_grid){{{number}, {int(bool(failures))}, {wide}, {shape}}}"
        listed = f"(ol_argument[]){{{', '.join(arguments)}}}" if arguments else 0
        self.on_device("enqueue", grid, len(arguments), listed)

    # --- Code that becomes a function of its own ---

    @contextmanager
    def outlined(self, line: int, index: str, results: dict[str, str]) -> Iterator[Unit]:
        """Collects a task. Its free variables and its results are the members of a struct."""
        outer, self.unit = self.unit, Unit(declared={index})
        yield (inner := self.unit)
        self.unit = outer
        inner.name = task = f"task_{len(self.tasks)}"
        members = " ".join(f"{type} {name};" for name, type in (inner.captured | results).items())
        own = f"((struct {task} *)captured)"
        self.tasks[task] = "\n".join(
            [
                f"/* line {line} */",
                f"struct {task} {{ {members or 'char unused;'} }};",
                "__attribute__((noinline))",
                f"static int {task}(ol_context *context, const void *captured, ol_index {index})",
                "{",
                *(f"    {type} {name} = {own}->{name};" for name, type in inner.captured.items()),
                _FUEL,
                *inner.lines,
                *(f"    {own}->{name} = {name};" for name in results),
                "    context->fuel = fuel;",
                "    return OL_DONE;",
                "}",
            ]
        )

    def run(self, task: Unit, count: str) -> None:
        values = ", ".join(self.use(*item) for item in task.captured.items())
        direct = f"{task.name}(context, &captured, 0)"
        shared = f"{_SERVICES}launch(context, {task.name}, &captured, {count})"
        self.line(f"struct {task.name} captured = {{{values or 0}}};")
        self.line("context->fuel = fuel;")
        self.line(
            f"int status = {direct if count == '1' else f'{count} == 1 ? {direct} : {shared}'};"
        )
        self.line("if (status != OL_DONE) return status;")
        self.line("fuel = context->fuel;")

    def launch(self, launch: Launch) -> None:
        with self.outlined(launch.span.line, self.scalar(launch.index).name, {}) as task:
            self.body(launch.body)
        with self.braces(""):
            self.run(task, self.expr(launch.count))

    def segment(self, body: Body, variables: Sequence[Variable]) -> None:
        results = dict(item for variable in variables for item in self.storage(variable))
        with self.outlined(body[0].span.line, "part", results) as task:
            super().body(body)
            for item in results.items():
                self.use(*item)
        for name, type in results.items():
            if name not in task.captured:
                self.declare(name, type, "0")
        with self.braces(""):
            self.run(task, "1")
            for name in results:
                self.line(f"{name} = captured.{name};")


def _unrolling(loop: Loop, cpu: Cpu) -> str:
    """For a target that names its factor. Loops of known lengths are the C compiler's affair."""
    if not cpu.unroll or isinstance(loop.stop, Const) or has_loop(loop.body) or loop.rare:
        return ""
    if not loop.vector:
        return f"GCC unroll {cpu.unroll}" * (len(nodes_in(loop.body)) <= _LARGEST_UNROLLED)
    touched = (
        n.array for n in (*nodes_in(loop.body), *walk(loop.body)) if isinstance(n, Load | Store)
    )
    bits = max((array.type.element.bits for array in touched), default=64)
    return f" simdlen({cpu.vector_bytes * 8 // max(bits, 8) * cpu.unroll})"


def _is_plain_update(loop: Loop, target: Variable, operator: str) -> bool:
    """gcc finds such a reduction itself. Told of it, it would combine the lanes one by one."""
    updates = [s for s in walk(loop.body) if isinstance(s, Assign) and s.variable is target]
    match updates:
        case [Assign(_, Op(name, (first, _), type)) as update]:
            return update in loop.body and (name, first) == (operator, target) and type.is_integer
    return False


def _is_large(size: Expr) -> Expr:
    shifted = make.add(make.cast(size, U64), make.const(LARGEST_MODEST, U64))
    return make.less(make.const(2 * LARGEST_MODEST, U64), shifted)


def _member(c_type: str) -> str:
    return "p" if c_type.endswith("*") else "f" if c_type in ("float", "double") else "i"


def _branches(node: object) -> bool:
    """Extremes of floats test for NaN, and gcc threads jumps through a chain of those tests."""
    return isinstance(node, Op) and (
        node.name in _BRANCHING or (node.name in ("min", "max") and node.type.is_float)
    )
