"""Print lowered IR as C for the support library's interface, `runtime/offloom.h`.

An array variable becomes several C variables: its data, its buffer, its extents and its strides.
The body of a launch becomes a function, whose free variables travel in a struct.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from offloom.emit import dialect
from offloom.emit.dialect import STORED_TYPES, TYPES
from offloom.emit.segments import Segment, segments
from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Block,
    Body,
    Call,
    Check,
    Const,
    Expr,
    Extent,
    Function,
    If,
    Launch,
    Leave,
    Let,
    Load,
    Loop,
    Op,
    Operand,
    Poll,
    Release,
    Repeat,
    Return,
    Source,
    Stmt,
    Store,
    Stride,
    Var,
    Variable,
    View,
)
from offloom.ir.operations import ROUNDED_FUNCTIONS
from offloom.ir.types import BOOL, F32
from offloom.support.boundary import LARGEST_EXTENT
from offloom.target.cpu import Cpu

_SERVICES = "context->services->"

_POLL = f"""\
#define POLL(work) if (__builtin_expect((fuel -= (work)) < 0, 0)) \\
    {{ if ({_SERVICES}poll(context)) return OL_STOPPED; fuel = context->fuel; }}"""

_ALLOCATE = f"""\
static ol_buffer *allocate(ol_context *context, ol_index bytes, int ndim, const ol_index *shape,
                           int zeroed) {{
    for (int axis = 0; axis < ndim; axis++)
        if ((uint64)shape[axis] > {LARGEST_EXTENT}ULL
            || __builtin_mul_overflow(bytes, shape[axis], &bytes))
            return 0;
    return {_SERVICES}allocate(context, bytes, zeroed);
}}"""


@dataclass
class _Unit:
    """One C function."""

    lines: list[str] = field(default_factory=lambda: ["    ol_index fuel = context->fuel;"])
    name: str = "offloom_main"
    depth: int = 1
    declared: set[str] = field(default_factory=set)
    captured: dict[str, str] = field(default_factory=dict)
    """The types of the names that it uses but does not declare."""


def emit_c(function: Function, cpu: Cpu) -> str:
    return _Printer(function, cpu).source()


class _Printer:
    def __init__(self, function: Function, cpu: Cpu) -> None:
        self.function, self.cpu = function, cpu
        self.unit = _Unit()
        self.definitions: dict[str, str] = {}
        self.tasks: dict[str, str] = {}
        self.names: dict[object, str] = {}
        self.out_slots = 1
        self.in_lanes = False
        self.vector_functions: set[str] = set()

    def source(self) -> str:
        self.receive(self.function.parameters, "in")
        for guard in self.function.guards:
            self.line(f"if (!{self.expr(guard)}) return OL_DECLINED;")
        self.body(self.function.body)
        main = [
            "int offloom_main(ol_context *context, const ol_value *in) {",
            *self.unit.lines,
            "    return OL_DONE;",
            "}",
        ]
        slots = f"const int offloom_out_slots = {self.out_slots};"
        parts = (
            dialect.PRELUDE,
            "\n".join(self.definitions.values()),
            *self.tasks.values(),
            slots,
            "\n".join(main),
        )
        return "\n\n".join(part.rstrip() for part in parts if part) + "\n"

    # --- Text and names ---

    def line(self, text: str) -> None:
        self.unit.lines.append("    " * min(self.unit.depth, 20) + text)

    @contextmanager
    def braces(self, opening: str) -> Iterator[None]:
        self.line(f"{opening} {{".lstrip())
        self.unit.depth += 1
        yield
        self.unit.depth -= 1
        self.line("}")

    def name(self, thing: Variable | int, hint: str) -> str:
        """The user's name, reduced to plain letters, and a number that no C keyword has."""
        if thing not in self.names:
            letters = re.sub("[^A-Za-z0-9]", "", hint).lstrip("0123456789")[:20] or "v"
            self.names[thing] = f"{letters}_{len(self.names)}"
        return self.names[thing]

    def use(self, name: str, type: str) -> str:
        if name not in self.unit.declared:
            self.unit.captured[name] = type
        return name

    def declare(self, name: str, type: str, value: str) -> None:
        self.unit.declared.add(name)
        self.line(f"{type}{'' if type.endswith('*') else ' '}{name} = {value};")

    def scalar(self, variable: Var) -> tuple[str, str]:
        """Its C name and type."""
        type = "int32" if variable.mutable and variable.type is BOOL else TYPES[variable.type]
        return self.name(variable, variable.name), type

    def fields(self, array: ArrayVar) -> list[tuple[str, str]]:
        """The C names and types of its buffer, data, extents and strides."""
        name, axes = self.name(array, array.name), range(array.type.ndim)
        sizes = [(f"{name}_{kind}{axis}", "ol_index") for kind in "ns" for axis in axes]
        return [
            (f"{name}_buffer", "ol_buffer *"),
            (name, f"{STORED_TYPES[array.type.element]} *"),
            *sizes,
        ]

    def storage(self, variable: Variable) -> list[tuple[str, str]]:
        return self.fields(variable) if isinstance(variable, ArrayVar) else [self.scalar(variable)]

    def field(self, array: ArrayVar, number: int) -> str:
        return self.use(*self.fields(array)[number])

    # --- Expressions ---

    def expr(self, expr: Expr) -> str:
        match expr:
            case Var():
                name = self.use(*self.scalar(expr))
                return f"({name} != 0)" if expr.mutable and expr.type is BOOL else name
            case Op():
                return self.operation(expr)
            case Const():
                return dialect.literal(expr)
            case Load(array, indices):
                element = self.element(array, indices)
                return f"({element} != 0)" if expr.type is BOOL else element
            case Extent(array, axis):
                return self.field(array, 2 + axis)
            case Stride(array, axis):
                return self.field(array, 2 + array.type.ndim + axis)

    def element(self, array: ArrayVar, indices: Sequence[Expr]) -> str:
        terms = [make.mul(index, make.stride_of(array, axis)) for axis, index in enumerate(indices)]
        offset = " + ".join(self.expr(term) for term in terms if term != make.ZERO)
        return f"{self.field(array, 1)}[{offset or 0}]"

    def operation(self, op: Op) -> str:
        if op.name == "threads":
            return "context->threads"
        args, type = [self.expr(arg) for arg in op.args], op.args[-1].type
        if op.name == "cast" and type.is_float and op.type.is_integer:
            self.definitions["zero"] = dialect.HIDDEN_ZERO
            name, definition = dialect.truncation(type, op.type)
        elif op.name == "cast":
            return f"(({TYPES[op.type]}){args[0]})"
        elif op.name in ROUNDED_FUNCTIONS or (op.name == "pow" and type.is_float):
            name = op.name + "f" * (type is F32)
            if self.in_lanes and name in self.cpu.vector_functions:
                self.vector_functions.add(name)
            definition = dialect.math_declaration(
                name, type, len(args), name in self.vector_functions
            )
            if shortcut := dialect.shortcut(op.name, type, self.in_lanes):
                self.definitions[name] = definition
                name, definition = shortcut
        elif pattern := dialect.pattern(op.name, type):
            return pattern.format(*args)
        else:
            name, definition = dialect.function(op.name, [arg.type for arg in op.args], op.type)
        self.definitions[name] = definition
        return f"{name}({', '.join(args)})"

    # --- Values that cross to and from the host ---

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
                sent.append((self.expr(value), TYPES[value.type]))
        for at, (text, type) in enumerate(sent):
            self.line(f"context->out[{at}].{_member(type)} = {text};")
        self.out_slots = max(self.out_slots, len(sent))

    # --- Statements ---

    def body(self, body: Body) -> None:
        for part, results in [Segment(body, None)] if self.in_lanes else segments(body):
            if results is None:
                self.statements(part)
            else:
                self.segment(part, results)

    def statements(self, body: Body) -> None:
        for stmt in body:
            self.statement(stmt)

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case Let(Var() as variable, value):
                self.declare(*self.scalar(variable), "0" if value is None else self.expr(value))  # type: ignore[arg-type]
            case Assign(Var() as variable, value):
                self.line(f"{self.use(*self.scalar(variable))} = {self.expr(value)};")  # type: ignore[arg-type]
            case Let(ArrayVar() as array, source):
                self.introduce(array, source)
            case Assign(ArrayVar() as array, source):
                self.introduce(new := ArrayVar("new", array.type, mutable=True), source)
                self.statement(Release(array, stmt.span))
                for mine, (theirs, _) in zip(self.fields(array), self.fields(new), strict=True):
                    self.line(f"{self.use(*mine)} = {theirs};")
            case Store(array, indices, value):
                self.line(f"{self.element(array, indices)} = {self.expr(value)};")
            case If(condition, then, otherwise):
                with self.braces(f"if ({self.expr(condition)})"):
                    self.body(then)
                if otherwise:
                    with self.braces("else"):
                        self.body(otherwise)
            case Loop():
                self.loop(stmt)
            case Repeat(body):
                with self.braces("for (;;)"):
                    self.body(body)
            case Block(label, body):
                with self.braces(""):
                    self.body(body)
                self.line(f"{self.name(label, 'after')}:;")
            case Leave(label):
                self.line(f"goto {self.name(label, 'after')};")
            case Check(condition, outcome, values):
                with self.braces(f"if (__builtin_expect(!{self.expr(condition)}, 0))"):
                    self.statement(Return(outcome, values, stmt.span))
            case Return(outcome, values):
                self.send(values)
                self.line(f"return {outcome};")
            case Call(outcome, values, results):
                self.send(values)
                self.line(f"if ({_SERVICES}call(context, {outcome})) return OL_STOPPED;")
                self.receive(results, "context->out")
            case Launch():
                self.launch(stmt)
            case Release(array):
                self.line(f"{_SERVICES}release(context, {self.field(array, 0)});")
            case Poll(work):
                self.line(f"POLL({self.expr(work)});")
                self.definitions["POLL"] = _POLL

    def loop(self, loop: Loop) -> None:
        index, _ = self.scalar(loop.index)
        start, stop = self.expr(loop.start), self.expr(loop.stop)
        self.unit.declared.add(index)
        if not isinstance(loop.stop, Const):
            self.declare(f"{index}_stop", "ol_index", stop)
            stop = f"{index}_stop"
        if loop.vector:
            clauses = "".join(
                f" reduction({dialect.REDUCTION_CLAUSES[operator]}:{self.storage(target)[0][0]})"
                for target, operator in loop.reductions
            )
            self.line(f"#pragma omp simd{clauses}")
        with self.braces(f"for (ol_index {index} = {start}; {index} < {stop}; {index}++)"):
            self.in_lanes = loop.vector
            self.body(loop.body)
            self.in_lanes = False

    def introduce(self, array: ArrayVar, source: Source | None) -> None:
        own = self.fields(array)
        if isinstance(source, Alloc):
            self.allocate(array, source)
            return
        if isinstance(source, View):
            sizes = map(self.expr, (*source.shape, *source.strides))
            values = [
                self.field(source.base, 0),
                f"&{self.element(source.base, source.origin)}",
                *sizes,
            ]
        elif isinstance(source, ArrayVar):
            values = [self.use(*theirs) for theirs in self.fields(source)]
        else:
            values = ["0"] * len(own)
        for (name, type), value in zip(own, values, strict=True):
            self.declare(name, type, value)
        lender = source.base if isinstance(source, View) else source
        if isinstance(lender, ArrayVar) and (array.mutable or lender.mutable):
            self.line(f"{_SERVICES}retain(context, {own[0][0]});")

    def allocate(self, array: ArrayVar, alloc: Alloc) -> None:
        buffer, data, *sizes = self.fields(array)
        element, ndim = array.type.element, array.type.ndim
        for (name, type), value in zip(
            sizes, (*alloc.shape, *make.dense_strides(alloc.shape)), strict=True
        ):
            self.declare(name, type, self.expr(value))
        if array.type.space == "private":
            self.declare(*buffer, "0")
            self.unit.declared.add(data[0])
            length = self.expr(make.product(alloc.shape))
            self.line(f"{STORED_TYPES[element]} {data[0]}[{length}]{' = {0}' * alloc.zeroed};")
            return
        self.definitions["allocate"] = _ALLOCATE
        shape = f"(ol_index[]){{{', '.join(name for name, _ in sizes[:ndim]) or 0}}}"
        self.declare(
            *buffer, f"allocate(context, {element.bits // 8}, {ndim}, {shape}, {int(alloc.zeroed)})"
        )
        self.line(f"if (!{buffer[0]}) return {alloc.failure};")
        self.declare(*data, f"{buffer[0]}->data")

    # --- Code that becomes a function of its own ---

    @contextmanager
    def outlined(self, line: int, index: str, results: dict[str, str]) -> Iterator[_Unit]:
        """Collects a task. Its free variables and its results are the members of a struct."""
        outer, self.unit = self.unit, _Unit(declared={index})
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
                *inner.lines,
                *(f"    {own}->{name} = {name};" for name in results),
                "    context->fuel = fuel;",
                "    return OL_DONE;",
                "}",
            ]
        )

    def run(self, task: _Unit, count: str) -> None:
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
        with self.outlined(launch.span.line, self.scalar(launch.index)[0], {}) as task:
            self.body(launch.body)
        with self.braces(""):
            self.run(task, self.expr(launch.count))

    def segment(self, body: Body, variables: Sequence[Variable]) -> None:
        results = dict(item for variable in variables for item in self.storage(variable))
        with self.outlined(body[0].span.line, "part", results) as task:
            self.statements(body)
            for item in results.items():
                self.use(*item)
        for name, type in results.items():
            if name not in task.captured:
                self.declare(name, type, "0")
        with self.braces(""):
            self.run(task, "1")
            for name in results:
                self.line(f"{name} = captured.{name};")


def _member(c_type: str) -> str:
    return "p" if c_type.endswith("*") else "f" if c_type in ("float", "double") else "i"
