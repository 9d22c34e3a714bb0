"""IR as text, for people and for tests. Nothing parses it.

Variables and labels are numbered in order of appearance, so equal programs print alike.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from offloom.ir import nodes as ir
from offloom.ir.types import BOOL, F64, INDEX, ArrayType, Type

_INFIX = (
    {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%"}
    | {"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"}
    | {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
)


def show(node: ir.Function | ir.Body | ir.Stmt | ir.Source) -> str:
    printer = _Printer()
    if isinstance(node, ir.Function):
        return "\n".join(printer.function(node))
    if isinstance(node, tuple):
        return "\n".join(printer.body(node))
    if isinstance(node, ir.Stmt):
        return "\n".join(printer.statement(node))
    return printer.value(node)


def show_type(type_: Type) -> str:
    """An array's type lists its strides, with `?` for those that only a run can know."""
    if not isinstance(type_, ArrayType):
        return type_.label
    strides = ", ".join("?" if stride is None else str(stride) for stride in type_.strides)
    space = "" if type_.space == "global" else f"{type_.space} "
    return f"{space}{'dense ' * type_.dense}{type_.element.label}[{strides}]"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines] or ["  pass"]


class _Printer:
    def __init__(self) -> None:
        self._names: dict[ir.Variable, str] = {}
        self._namesakes: Counter[str] = Counter()
        self._labels: dict[int, int] = {}

    def function(self, function: ir.Function) -> Iterator[str]:
        yield f"function {function.name}({', '.join(map(self._declared, function.parameters))}):"
        for names in sorted(sorted(map(self._name, group)) for group in function.overlaps):
            yield f"  overlap {', '.join(names)}"
        for guard in function.guards:
            yield f"  guard {self.value(guard)}"
        yield from _indented(self.body(function.body))

    def body(self, body: ir.Body) -> Iterator[str]:
        for statement in body:
            yield from self.statement(statement)

    def statement(self, statement: ir.Stmt) -> Iterator[str]:
        yield self._heading(statement)
        match statement:
            case ir.If(_, then, otherwise):
                yield from _indented(self.body(then))
                if otherwise:
                    yield "else:"
                    yield from _indented(self.body(otherwise))
            case ir.Loop() | ir.Repeat() | ir.Block() | ir.Launch():
                yield from _indented(self.body(statement.body))
            case ir.Enqueue(kernel):
                heading = ", ".join(map(self._declared, kernel.parameters))
                yield f"  kernel({heading}){' in step' * kernel.in_step}:"
                yield from _indented(_indented(self.body(kernel.body)))

    def _heading(self, statement: ir.Stmt) -> str:
        value = self.value
        match statement:
            case ir.Let(variable, source):
                declared = f"{'var' if variable.mutable else 'let'} {self._declared(variable)}"
                return declared if source is None else f"{declared} = {value(source)}"
            case ir.Assign(variable, source):
                return f"{value(variable)} = {value(source)}"
            case ir.Store(array, indices, stored):
                return f"{value(array)}[{self._list(indices)}] = {value(stored)}"
            case ir.If(condition):
                return f"if {value(condition)}:"
            case ir.Loop(index, start, stop):
                marks = ["unordered"] * statement.unordered + ["parallel"] * statement.parallel
                marks += ["vector"] * statement.vector + [f"{statement.level}"] * bool(
                    statement.level
                )
                marks += [f"{statement.width} at once"] * bool(statement.width)
                heading = f"for {value(index)} in {self._operand(start)}..{self._operand(stop)}"
                marks += [f"reduce({op} {value(target)})" for target, op in statement.reductions]
                marks += [f"scan({op} {value(target)})" for target, op in statement.scans]
                marks += [f"apart({value(array)})" for array in statement.apart]
                marks += [f"stream({value(array)})" for array in statement.streams]
                marks += [f"{statement.ends} ends"] * bool(statement.ends)
                return " ".join([heading, *marks]) + ":"
            case ir.Repeat():
                return "repeat:"
            case ir.Block(label):
                return f"block {self._label(label)}:"
            case ir.Reenter(label):
                return f"reenter {self._label(label)}"
            case ir.Leave(label):
                return f"leave {self._label(label)}"
            case ir.Check(condition, outcome, values):
                late = " deferrable" * statement.deferrable
                return f"check {value(condition)} else #{outcome}({self._list(values)}){late}"
            case ir.Return(outcome, values):
                return (
                    f"{'raise' if statement.error else 'return'} #{outcome}({self._list(values)})"
                )
            case ir.Call(outcome, values, results, writes, label):
                text = f"call {statement.effect} {label} #{outcome}({self._list(values)})"
                text += f" writes {self._list(writes)}" if writes else ""
                return (
                    f"let {', '.join(map(self._declared, results))} = {text}" if results else text
                )
            case ir.Launch(index, count):
                return f"launch {value(index)} below {value(count)}:"
            case ir.Release(array):
                return f"release {value(array)}"
            case ir.Prefetch():
                return f"prefetch {value(statement.place)}"
            case ir.Poll(work):
                return f"poll {value(work)}"
            case ir.Use(array, section, side, mode):
                ranges = ", ".join(f"{value(first)} to {value(last)}" for first, last in section)
                return f"{mode} {value(array)}[{ranges}] on {side}"
            case ir.Enqueue(_, arguments, groups, lanes, rows):
                grid = f"{value(groups)} groups of {value(rows)} by {value(lanes)}"
                return f"enqueue({self._list(arguments)}) on {grid}"
            case ir.Atomic(operator, array, indices, term):
                text = f"atomic {operator} {value(array)}[{self._list(indices)}], {value(term)}"
                old = statement.variable
                return f"let {self._declared(old)} = {text}" if old else text
            case ir.Swap(variable, array, indices, expected, new):
                place = f"{value(array)}[{self._list(indices)}], {self._list((expected, new))}"
                return f"let {self._declared(variable)} = swap({place})"
            case ir.Barrier():
                return "barrier"
            case ir.Shuffle(variable, sent, lane):
                return f"let {self._declared(variable)} = shuffle({self._list((sent, lane))})"
            case ir.Fail(outcome, values):
                return f"fail #{outcome}({self._list(values)})"

    def value(self, value: ir.Source) -> str:
        match value:
            case ir.Const(number, type_):
                return repr(number) if type_ in (BOOL, INDEX, F64) else f"{number!r}:{type_.label}"
            case ir.Var() | ir.ArrayVar():
                return self._name(value)
            case ir.Op(name, (left, right)) if name in _INFIX:
                return f"{self._operand(left)} {_INFIX[name]} {self._operand(right)}"
            case ir.Op(name, args, type_):
                return f"{type_.label if name == 'cast' else name}({self._list(args)})"
            case ir.Load(array, indices):
                return f"{self._name(array)}[{self._list(indices)}]"
            case ir.Extent(array, axis):
                return f"extent({self._name(array)}, {axis})"
            case ir.Stride(array, axis):
                return f"stride({self._name(array)}, {axis})"
            case ir.Alloc(shape, zeroed, failure, home):
                maker, place = "zeros" if zeroed else "alloc", f" for {home}" * (home != "host")
                return f"{maker}({self._list(shape)}){place} else #{failure}"
            case ir.View(base, origin, shape, strides):
                return (
                    f"view {self._name(base)}[{self._list(origin)}] "
                    f"shape({self._list(shape)}) strides({self._list(strides)})"
                )
        return repr(value)  # The verifier prints malformed IR too.

    def _operand(self, expr: ir.Expr) -> str:
        is_infix = isinstance(expr, ir.Op) and expr.name in _INFIX
        return f"({self.value(expr)})" if is_infix else self.value(expr)

    def _list(self, values: Iterable[ir.Source]) -> str:
        return ", ".join(map(self.value, values))

    def _declared(self, variable: ir.Variable) -> str:
        return f"{self._name(variable)}: {show_type(variable.type)}"

    def _name(self, variable: ir.Variable) -> str:
        if variable not in self._names:
            earlier = self._namesakes[variable.name]
            self._namesakes[variable.name] += 1
            self._names[variable] = f"{variable.name}'{earlier}" if earlier else variable.name
        return self._names[variable]

    def _label(self, label: int) -> str:
        return f"L{self._labels.setdefault(label, len(self._labels))}"
