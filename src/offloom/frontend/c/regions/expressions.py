"""C's expressions."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from offloom.frontend.c import syntax
from offloom.frontend.c.regions.usage import STEPS
from offloom.frontend.c.regions.values import (
    INT,
    NULL,
    Fixed,
    Linear,
    Local,
    Place,
    Pointer,
    Value,
    parts_of,
)
from offloom.frontend.c.regions.variables import Variables
from offloom.frontend.c.syntax import Type
from offloom.ir import make
from offloom.ir.make import FALSE, TRUE, const
from offloom.ir.nodes import Assign, Const, Expr, If, Let, Load, Op, Var
from offloom.ir.traverse import defined_in, nodes_in
from offloom.ir.types import BOOL, I64, ScalarType

NOTHING = const(0, INT)
"""The value of what has the type `void`."""
OPERATORS = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
_SHIFTS = {"<<": "shl", ">>": "shr"}
_RELATIONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "lt", ">=": "le"}

_Parts = deque[tuple[syntax.Field | None, syntax.Expr]]


def promoted(*types: ScalarType) -> ScalarType:
    """C's usual arithmetic conversions."""
    return max((INT, *types), key=lambda type: (type.is_float, type.bits, not type.is_signed))


class Expressions(Variables):
    def call(self, call: syntax.Call) -> Value:
        raise NotImplementedError

    def statement(self, stmt: syntax.Stmt) -> None:
        raise NotImplementedError

    def number(self, expr: syntax.Expr) -> Expr:
        value = self.value(expr)
        return self.escaped(value).address if isinstance(value, Pointer) else value

    def pointer(self, expr: syntax.Expr) -> Pointer:
        value = self.value(expr)
        return value if isinstance(value, Pointer) else self.at_address(make.cast(value, I64))

    def truth(self, value: Value) -> Expr:
        if isinstance(value, Pointer):
            return self.compared("!=", value, NULL)
        if isinstance(value, Op) and value.name == "cast" and value.args[0].type is BOOL:
            return value.args[0]
        return make.op("ne", value, const(0, value.type))

    def converted(self, value: Value, type: Type) -> Value:
        if type.kind == "void":
            return NOTHING
        if type.is_bool:
            return make.cast(self.truth(value), self.number_type(type))
        if isinstance(value, Pointer):
            if type.is_address or type.record:
                return value
            value = self.escaped(value).address
        if type.kind == "pointer":
            return self.at_address(self.let(make.cast(value, I64)))
        return make.cast(value, self.number_type(type))

    def place(self, expr: syntax.Expr) -> Place:
        match expr:
            case syntax.Name():
                return self.place_of(expr.variable)
            case syntax.Unary(operator="*"):
                return self.pointer(expr.operand)
            case syntax.Index():
                base = self.pointer(expr.base)
                return base.plus(
                    self.linear(self.number(expr.index)).times(self.size_of(expr.type))
                )
            case syntax.Member():
                base = self.pointer(expr.base)
                if expr.field.is_bit_field:
                    self.refuse("it uses a bit field")
                holder = expr.base.type.target if expr.base.type.is_address else expr.base.type
                sizes = {part.size or 1 for part in parts_of(expr.type)}
                if any(expr.field.offset % size or holder.size % size for size in sizes):
                    self.refuse("it uses a packed struct")
                if expr.field.overlaps and isinstance(base.base, Local):
                    self.refuse("it uses a private union")
                self.region.has_unions |= expr.field.overlaps
                return base.plus(expr.field.offset)
        return (
            self.pointer(expr) if expr.type.is_aggregate else self.refuse("it takes this address")
        )

    def value(self, expr: syntax.Expr) -> Value:
        match expr:
            case syntax.Name() | syntax.Index() | syntax.Member() | syntax.Unary(operator="*"):
                name = f".{expr.field.name}" if isinstance(expr, syntax.Member) else ""
                return self.read(self.place(expr), expr.type, name)
            case syntax.Literal(value=int() | float() as number):
                return const(number, self.number_type(expr.type))
            case syntax.Cast():
                if expr.type.kind == "void":
                    self.effects(expr.operand)
                    return NOTHING
                return self.converted(self.value(expr.operand), expr.type)
            case syntax.Binary():
                return self._binary(expr)
            case syntax.Assign():
                value, place = self.value(expr.value), self.place(expr.target)
                if expr.operator:
                    old = self.read(place, expr.type)
                    value = self.operate(expr.operator, old, value, expr.type)
                return self.write(place, expr.type, self.converted(value, expr.type))
            case syntax.Unary():
                return self._unary(expr)
            case syntax.Conditional():
                return self._conditional(expr)
            case syntax.Call():
                return self.call(expr)
            case syntax.SizeOf():
                return make.cast(self.size_of(expr.operand).expr, self.number_type(expr.type))
            case syntax.InitList():
                made = self.allocate("literal", expr.type)
                self.initialise(made, expr.type, expr)
                return self.load(made, expr.type)
            case syntax.Statements():
                *first, last = expr.body.body or (expr.body,)
                for stmt in first:
                    self.statement(stmt)
                if isinstance(last, syntax.Evaluate):
                    return self.value(last.expression)
                self.statement(last)
                return NOTHING
            case syntax.Literal():
                self.refuse("it uses a string, or a number that devices lack")
            case syntax.FunctionName():
                self.refuse("it uses a pointer to a function")
        self.refuse("it uses an extension of C that offloom does not translate")

    def effects(self, expr: syntax.Expr) -> None:
        is_empty = isinstance(expr, syntax.Opaque) and not expr.parts
        if not (is_empty or isinstance(expr, syntax.Name | syntax.Literal)):
            self.value(expr)

    def _unary(self, expr: syntax.Unary) -> Value:
        operator = expr.operator
        if operator == "&":
            place = self.place(expr.operand)
            if isinstance(place, Pointer):
                return place
            self.lessons.in_memory.add(place.variable if isinstance(place, Fixed) else place.key)
            return NULL
        if operator in STEPS:
            place = self.place(expr.operand)
            old = self.read(place, expr.type)
            new = self.operate(operator[-1], old, const(1, INT), expr.type)
            new = self.write(place, expr.type, self.converted(new, expr.type))
            return old if operator[0] == "x" else new
        if operator == "!":
            return make.cast(make.negate(self.truth(self.value(expr.operand))), INT)
        if operator == "+":
            return self.converted(self.value(expr.operand), expr.type)
        name = {"-": "neg", "~": "not"}.get(operator) or self.refuse("it uses complex numbers")
        operand = make.cast(self.number(expr.operand), self.number_type(expr.type))
        if isinstance(operand, Const):
            return const(-operand.value - (name == "not"), operand.type)
        return make.op(name, operand)

    def _binary(self, expr: syntax.Binary) -> Value:
        operator = expr.operator
        if operator == ",":
            self.effects(expr.left)
            return self.value(expr.right)
        left = self.value(expr.left)
        if operator in ("&&", "||"):
            return make.cast(self._lazily(operator == "&&", self.truth(left), expr.right), INT)
        pointed = expr.left.type if expr.left.type.is_address else expr.right.type
        return self.operate(operator, left, self.value(expr.right), pointed)

    def _lazily(self, is_and: bool, left: Expr, right: syntax.Expr) -> Expr:
        if isinstance(left, Const):
            return self.truth(self.value(right)) if left.value == is_and else left
        with self.nested() as body:
            second = self.truth(self.value(right))
        if not any(isinstance(node, Load) for node in nodes_in(body)) and all(
            isinstance(stmt, Let) for stmt in body
        ):
            for stmt in body:
                self.emit(stmt)
            self.lower_depths(defined_in(body))
            return make.op("and" if is_and else "or", left, second)
        self.emit(
            Let(result := Var("holds", BOOL, mutable=True), const(not is_and, BOOL), self.span)
        )
        then = (*body, Assign(result, second, self.span))
        self.emit(If(left if is_and else make.negate(left), then, (), self.span))
        return self.let(result)

    def operate(self, operator: str, left: Value, right: Value, type: Type) -> Value:
        """The type is that of the pointer, if there is one."""
        if operator in _RELATIONS:
            return make.cast(self.compared(operator, left, right), INT)
        if isinstance(right, Pointer) and not isinstance(left, Pointer):
            left, right = right, left
        if isinstance(left, Pointer):
            size = self.size_of(type.target)
            if isinstance(right, Pointer):
                distance = make.sub(*self._positions(left, right))
                return make.op("divide", distance, make.cast(size.expr, I64))
            return left.plus(self.linear(right).times(size).times(1 if operator == "+" else -1))
        assert not isinstance(right, Pointer)
        common = promoted(left.type) if operator in _SHIFTS else promoted(left.type, right.type)
        left, right = make.cast(left, common), make.cast(right, common)
        if operator not in "/%":
            return make.op((OPERATORS | _SHIFTS)[operator], left, right)
        if common.is_float:
            return make.op("div", left, right)
        right = self.let(right)
        self.check(
            make.op("ne", right, const(0, common)),
            "this divides an integer by zero",
            ZeroDivisionError,
        )
        return make.op("divide" if operator == "/" else "fmod", left, right)

    def _positions(self, left: Pointer, right: Pointer) -> tuple[Expr, Expr]:
        if left.base is right.base:
            return make.cast(left.offset.expr, I64), make.cast(right.offset.expr, I64)
        return self.address_of(left), self.address_of(right)

    def compared(self, operator: str, left: Value, right: Value) -> Expr:
        if operator in (">", ">="):
            left, right = right, left
        if isinstance(left, Pointer) or isinstance(right, Pointer):
            left, right = (own if isinstance(own, Pointer) else NULL for own in (left, right))
            assert isinstance(left, Pointer) and isinstance(right, Pointer)
            if left.base is not right.base and Local in (type(left.base), type(right.base)):
                return TRUE if operator == "!=" else FALSE
            left, right = self._positions(left, right)
        common = promoted(left.type, right.type)
        return make.op(_RELATIONS[operator], make.cast(left, common), make.cast(right, common))

    def _conditional(self, expr: syntax.Conditional) -> Value:
        condition, type = self.truth(self.value(expr.condition)), expr.type
        if isinstance(condition, Const):
            return self.converted(
                self.value(expr.then if condition.value else expr.otherwise), type
            )
        result = self.temporary(expr, type)

        def arm(chosen: syntax.Expr) -> Callable[[], object]:
            if result is None:
                return lambda: self.effects(chosen)
            return lambda: self.write(result, type, self.converted(self.value(chosen), type))

        self.branch(condition, arm(expr.then), arm(expr.otherwise))
        return NOTHING if result is None else self.read(result, type)

    def temporary(self, key: object, type: Type) -> Place | None:
        if type.kind == "void":
            return None
        if type.kind == "array":
            type = Type("pointer", 8, type.spelling, element=type.element)
        return self.allocate("result", type) if type.record else self.register(key, "result", type)

    def branch(self, condition: Expr, *arms: Callable[[], object]) -> None:
        found = []
        for arm in arms:
            with self.nested() as body:
                arm()
            found.append(tuple(body))
        self.emit(If(condition, found[0], found[1], self.span))

    # --- Initial values ---

    def initialise(self, place: Place, type: Type, initial: syntax.Expr) -> None:
        if (
            isinstance(initial, syntax.InitList)
            and isinstance(place, Pointer)
            and type.is_aggregate
        ):
            self.clear(place, type)
            self._fill(place, type, deque(initial.parts), is_braced=True)
        elif isinstance(initial, syntax.InitList) and initial.parts:
            self.initialise(place, type, initial.parts[0][1])
        else:
            self.write(place, type, self.converted(self.value(initial), type))

    def _fill(self, pointer: Pointer, type: Type, parts: _Parts, is_braced: bool) -> None:
        """Takes as many parts as the aggregate needs, since inner braces may be left out."""
        members = type.record.layout.fields if type.record else ()
        if any(member.overlaps for member in members):
            self.refuse("it gives a union or a bit field its initial value")
        at, count = 0, len(members) if type.record else type.size // type.target.size
        while parts and (is_braced or not parts[0][0]):
            named, part = parts[0]
            at = [member.name for member in members].index(named.name) if named else at
            if at >= count:
                return
            inner = members[at].type if members else type.target
            place = pointer.plus(members[at].offset if members else Linear((), at * inner.size))
            is_whole = isinstance(part, syntax.InitList) or (inner.record and part.type.record)
            if inner.is_aggregate and not is_whole:
                parts[0] = None, part
                self._fill(place, inner, parts, is_braced=False)
            else:
                self.initialise(place, inner, parts.popleft()[1])
            at += 1
