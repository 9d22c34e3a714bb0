"""Turn libclang's cursors into the syntax tree."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from offloom.frontend.c import cursors, syntax
from offloom.frontend.c.cursors import FUNCTIONS, Cursor, Kind, children, kind, operands
from offloom.frontend.c.directives import MARKER
from offloom.frontend.c.gaps import with_gaps
from offloom.frontend.c.sources import Location
from offloom.frontend.c.syntax import (
    ADDRESS,
    INTEGER,
    VOID,
    Compound,
    Definition,
    Expr,
    Field,
    Function,
    Literal,
    Opaque,
    Stmt,
    Type,
    Variable,
)

if TYPE_CHECKING:
    from offloom.frontend.c.declarations import Unit

_LITERALS = (Kind.INTEGER, Kind.FLOAT, Kind.CHARACTER, Kind.BOOLEAN, Kind.IMAGINARY)
_VARIABLES = (Kind.VARIABLE, Kind.UNEXPOSED_DECLARATION)
"""The second is that of structured bindings."""
_COMPARISONS = ("<", ">", "<=", ">=", "!=", "==", "&&", "||")
_ARRAY_NEW = re.compile(rb"(::)?new\s*(\([^()]*\))?[\w\s:*]*(<[^;]*?>[\w\s:*]*)?\[")
_ARRAY_TYPE = re.compile(rb"sizeof\s*\(\s*([\w ]*\w)\s*(\**)\s*((?:\[[^][]*\]\s*)+)\)")
_TO_REFERENCE = re.compile(rb"(\w+_cast\s*<|\()[^();]*&\s*[>)]")
_IDENTIFIER = re.compile(rb"[A-Za-z_]\w*(?![\w(])")


class Reader:
    """Reads one function, or one initial value."""

    def __init__(self, unit: Unit, name: str, owner: Type | None = None) -> None:
        self.unit, self.name, self.owner = unit, name, owner
        self._in_macro = False
        self._bindings: dict[int, Expr] = {}

    def definition(self, cursor: Cursor) -> Definition | None:
        parts = children(cursor)
        if not parts or kind(parts[-1]) not in (Kind.COMPOUND, Kind.TRY):
            return None
        parameters = tuple(self._declared(p) for p in parts if kind(p) == Kind.PARAMETER)
        body = with_gaps(self._block(parts[-1]))
        initialisers = tuple(self._initialisers(parts)) if kind(cursor) == Kind.CONSTRUCTOR else ()
        globals = self.unit.globals_before(cursor)
        return Definition(parameters, initialisers, body, globals, self.unit.is_cpp)

    def _initialisers(self, parts: list[Cursor]) -> Iterator[tuple[Field, Expr]]:
        record = self.owner.record if self.owner else None
        for previous, part in itertools.pairwise(parts):
            if cursors.is_expression(part):
                value = self.expression(part)
                if kind(previous) == Kind.MEMBER_NAME:
                    yield self.unit.field(cursors.referenced(previous)), value
                elif record and value.type.record:
                    yield Field("", record.offset_of(value.type.record) or 0, value.type), value

    def _declared(self, cursor: Cursor) -> Variable:
        """Also tells the array types in the declaration their lengths, which come last first."""
        variable, type = self.unit.variable(cursor), self.unit.type(cursor.type)
        if kind(cursor) == Kind.UNEXPOSED_DECLARATION:
            self._bind_parts(cursor, variable)
        arrays = []
        while type.element:
            arrays += [type] * (type.kind == "array")
            type = type.element
        if arrays and not all(array.size for array in arrays):
            has_initial = kind(cursor) == Kind.VARIABLE and cursors.initialiser(cursor) is not None
            lengths = operands(cursor)[: -1 if has_initial else None]
            for array, length in zip(reversed(arrays), lengths, strict=False):
                array.length = None if array.size else self.expression(length)
        return variable

    def _bind_parts(self, cursor: Cursor, holder: Variable) -> None:
        type = holder.type.target if holder.type.kind == "reference" else holder.type
        whole, fields = (
            syntax.Name(type, holder),
            list(type.record.fields.values()) if type.record else [],
        )
        names = [part for part in children(cursor) if kind(part) == Kind.UNEXPOSED_DECLARATION]
        for position, name in enumerate(names):
            part: Expr = Opaque(self.unit.type(name.type), (whole,))
            if type.kind == "array":
                part = syntax.Index(type.target, whole, Literal(INTEGER, position))
            elif len(fields) == len(names) and fields[position].type.kind != "reference":
                part = syntax.Member(fields[position].type, whole, fields[position])
            self._bindings[cursors.identity(name)] = part

    # --- Statements ---

    def _block(self, cursor: Cursor) -> Compound:
        parts = children(cursor) if kind(cursor) == Kind.COMPOUND else [cursor]
        body = tuple(stmt for part in parts for stmt in self._statements(part))
        return Compound(self.unit.location(cursor, self.name), body)

    def _statement(self, cursor: Cursor) -> Stmt:
        first, *rest = self._statements(cursor)
        return Compound(first.location, (first, *rest)) if rest else first

    def _statements(self, cursor: Cursor) -> list[Stmt]:
        """More than one if it has labels."""
        where, sort = self.unit.location(cursor, self.name), kind(cursor)
        if sort in (Kind.LABEL, Kind.CASE, Kind.DEFAULT):
            *values, labelled = children(cursor)
            name = cursor.spelling or ("case" if values else "default")
            value = self.expression(values[0]) if len(values) == 1 else None
            return [syntax.Label(where, name, value), *self._statements(labelled)]
        if sort == Kind.ATTRIBUTED and (parts := children(cursor)):
            return self._statements(parts[-1])
        if cursors.is_expression(cursor):
            stmt = self._pragma(cursor, None, where)
            stmt = stmt or syntax.Evaluate(where, self.expression(cursor))
        else:
            stmt = self._plain(cursor, where)
        stmt.cursor = cursor
        return [stmt]

    def _plain(self, cursor: Cursor, where: Location) -> Stmt:
        if kind(cursor) == Kind.COMPOUND:
            return self._block(cursor)
        parts = children(cursor)
        match kind(cursor):
            case Kind.DECLARATION | Kind.VARIABLE:
                declared = parts if kind(cursor) == Kind.DECLARATION else [cursor]
                variables = (self._declared(p) for p in declared if kind(p) in _VARIABLES)
                return syntax.Declare(where, tuple(variables))
            case Kind.IF | Kind.SWITCH | Kind.WHILE:
                return self._tested(cursor, parts, where)
            case Kind.FOR:
                return self._for(parts, where)
            case Kind.DO:
                body = self._statement(parts[0])
                return syntax.For(where, self.expression(parts[1]), None, body, tests_last=True)
            case Kind.FOR_EACH:
                variable, body = self._declared(parts[0]), self._statement(parts[-1])
                return syntax.ForEach(where, variable, self.expression(parts[-2]), body)
            case Kind.BREAK | Kind.CONTINUE:
                return syntax.Goto(where, "break" if kind(cursor) == Kind.BREAK else "continue")
            case Kind.GOTO | Kind.COMPUTED_GOTO:
                return syntax.Goto(where, parts[0].spelling if kind(cursor) == Kind.GOTO else "")
            case Kind.RETURN:
                return syntax.Return(where, self.expression(parts[0]) if parts else None)
            case Kind.TRY:
                handlers = tuple(self._block(children(part)[-1]) for part in parts[1:])
                return syntax.Try(where, self._block(parts[0]), handlers)
        return syntax.Evaluate(where, Opaque(VOID, tuple(map(self.expression, operands(cursor)))))

    def _tested(self, cursor: Cursor, parts: list[Cursor], where: Location) -> Stmt:
        """An `if`, a `switch` or a `while`, whose header may declare variables."""
        header = []
        while not cursors.is_expression(parts[0]) or len(parts) > 3:
            header.append(self._statement(parts.pop(0)))
        stmt: Stmt
        if kind(cursor) == Kind.IF and (pragma := self._pragma(parts[0], parts[-1], where)):
            return pragma
        test = self.expression(parts[0])
        if kind(cursor) == Kind.SWITCH:
            stmt = syntax.Switch(where, test, self._block(parts[1]))
        elif kind(cursor) == Kind.IF:
            otherwise = self._statement(parts[2]) if parts[2:] else None
            stmt = syntax.If(where, test, self._statement(parts[1]), otherwise)
        elif header:
            check = syntax.If(where, test, self._statement(parts[1]), syntax.Goto(where, "break"))
            return syntax.For(where, None, None, Compound(where, (*header, check)))
        else:
            stmt = syntax.For(where, test, None, self._statement(parts[1]))
        return Compound(where, (*header, stmt)) if header else stmt

    def _for(self, parts: list[Cursor], where: Location) -> Stmt:
        # A variable that the condition declares is made when it is first named.
        *header, body = (part for part in parts if kind(part) != Kind.VARIABLE)
        slots = dict(zip(self._slots(header, where), header, strict=False))
        condition, step = (self.expression(slots[n]) if n in slots else None for n in (1, 2))
        start = [self._statement(slots[0])] if 0 in slots else []
        return Compound(where, (*start, syntax.For(where, condition, step, self._statement(body))))

    def _slots(self, header: list[Cursor], where: Location) -> list[int]:
        """Which of a `for`'s three parts these are: libclang leaves out the empty ones."""
        if len(header) in (0, 3):
            return [0, 1, 2]
        if where.source.code.startswith(b"for", where.offset):
            starts = (self.unit.location(part, "").offset for part in header)
            return [where.source.code.count(b";", where.offset, start) for start in starts]
        tests = [
            kind(part) == Kind.BINARY and cursors.binary_operator(part) in _COMPARISONS
            for part in header
        ]
        if True in tests:
            return [1, 2] if tests[0] else [0, 1]
        return [0, 2] if len(header) == 2 or kind(header[0]) == Kind.DECLARATION else [1]

    def _pragma(self, call: Cursor, body: Cursor | None, where: Location) -> Stmt | None:
        while kind(call) == Kind.UNEXPOSED and len(inner := children(call)) == 1:
            call = inner[0]
        if kind(call) != Kind.CALL or call.spelling != MARKER:
            return None
        _, number, *arguments = children(call)
        directive, written = self.unit.linker.parser.directives[int(cursors.constant(number) or 0)]
        codes = (_unwrapped(self.expression(argument)) for argument in arguments)
        found = []
        for clause, item, ends in directive.operands():
            first = next(codes)
            found.append(syntax.Operand(clause, item, first, next(codes) if ends[1:] else first))
        statement = None if body is None else self._statement(body)
        return syntax.Pragma(where, directive, written, tuple(found), statement)

    # --- Expressions ---

    def expression(self, cursor: Cursor) -> Expr:
        found = self._expression(cursor)
        found.cursor = cursor
        return found

    def _expression(self, cursor: Cursor) -> Expr:
        sort, type = kind(cursor), self.unit.type(cursors.type_of(cursor))
        if sort in (Kind.INTEGER, Kind.PARENTHESES) and (macro := self._macro(cursor, type)):
            return macro
        if sort in _LITERALS:
            return Literal(type, cursors.constant(cursor))
        if sort == Kind.NAME:
            return self._name(cursor, type)
        parts = operands(cursor)
        match sort:
            case Kind.UNEXPOSED:
                return self._implicit(cursor, type, parts)
            case Kind.PARENTHESES | Kind.COMPOUND_LITERAL:
                return self.expression(parts[-1])
            case Kind.BINARY | Kind.UPDATE:
                operator, (left, right) = (
                    cursors.binary_operator(cursor),
                    map(self.expression, parts),
                )
                if sort == Kind.UPDATE or operator == "=":
                    return syntax.Assign(left.type, operator[:-1], left, right)
                if operator.endswith("*") and operator != "*":
                    return Opaque(type, (left, right))
                return syntax.Binary(type, operator, left, right)
            case Kind.SUBSCRIPT:
                base, index = map(self.expression, parts)
                if index.type.is_address:
                    base, index = index, base
                return syntax.Index(base.type.element or type, base, index)
            case Kind.MEMBER:
                return self._member(cursor, type, parts)
            case Kind.UNARY:
                return syntax.Unary(type, cursors.unary_operator(cursor), self.expression(parts[0]))
            case Kind.CALL:
                return self._call(cursor, type, parts)
            case Kind.CONDITIONAL:
                return syntax.Conditional(type, *map(self.expression, parts))
            case _ if sort == Kind.CAST or Kind.STATIC_CAST <= sort <= Kind.FUNCTIONAL_CAST:
                source, offset, _ = self.unit.location(cursor, "")
                is_reference = bool(_TO_REFERENCE.match(source.code, offset))
                return syntax.Cast(type, self.expression(parts[-1]), is_reference)
        return self._rare(cursor, type, parts)

    def _rare(self, cursor: Cursor, type: Type, parts: list[Cursor]) -> Expr:
        match kind(cursor):
            case Kind.STRING:
                return Literal(type, None, spelling=cursor.spelling)
            case Kind.NULL | Kind.NULLPTR:
                return Literal(type, 0)
            case Kind.THIS:
                return syntax.This(type)
            case Kind.SIZEOF:
                if (value := cursors.constant(cursor)) is not None:
                    return Literal(type, value)
                measured = self._measured(cursor, parts)
                return syntax.SizeOf(type, measured) if measured.kind == "array" else Opaque(type)
            case Kind.INIT_LIST:
                return syntax.InitList(type, tuple(map(self._designated, parts)))
            case Kind.STATEMENTS:
                return syntax.Statements(type, self._block(children(cursor)[0]))
            case Kind.NEW:
                return self._new(cursor, type, parts)
            case Kind.DELETE:
                return syntax.Delete(type, self.expression(parts[0]))
            case Kind.THROW:
                return syntax.Throw(type, tuple(map(self.expression, parts)))
            case Kind.LAMBDA:
                return self._lambda(cursor, type)
        return Opaque(type, tuple(map(self.expression, parts)))

    def _measured(self, cursor: Cursor, parts: list[Cursor]) -> Type:
        """Of `sizeof(double[n][m])`, libclang gives only the lengths."""
        values = [self.expression(part) for part in parts]
        if not values or values[0].type.kind == "array":
            return values[0].type if values else VOID
        source, offset, _ = self.unit.location(cursor, "")
        written = _ARRAY_TYPE.match(source.code, offset)
        named = [
            self.unit.type(part.type) for part in children(cursor) if kind(part) == Kind.TYPE_NAME
        ]
        if not written or not (
            type := next(iter(named), None) or self.unit.spelt(written[1].decode())
        ):
            return VOID
        type = ADDRESS if written[2] else type
        for length in values[: written[3].count(b"[")]:
            type = Type("array", 0, f"{type}[]", element=type, length=length)
        return type

    def _macro(self, cursor: Cursor, type: Type) -> Expr | None:
        """A macro that stands for an integer keeps its name, for directives to use."""
        if type.kind != "integer" or self._in_macro:
            return None
        source, offset, _ = self.unit.location(cursor, "")
        match = _IDENTIFIER.match(source.code, offset)
        if not (match and self.unit.macros.get(name := match[0].decode())):
            return None
        if (value := cursors.constant(cursor)) is not None and not self._uses_variables(cursor):
            return Literal(type, value, name)
        self._in_macro = True
        try:
            return self.expression(cursor)
        finally:
            self._in_macro = False

    def _uses_variables(self, cursor: Cursor) -> bool:
        if kind(cursor) == Kind.NAME:
            return kind(cursors.referenced(cursor)) != Kind.ENUMERATOR
        return kind(cursor) != Kind.SIZEOF and any(map(self._uses_variables, children(cursor)))

    def _name(self, cursor: Cursor, type: Type) -> Expr:
        declared = cursors.referenced(cursor)
        sort = kind(declared)
        if sort in (Kind.VARIABLE, Kind.PARAMETER):
            variable = self.unit.variable(declared)
            is_reference = variable.type.kind == "reference"
            return syntax.Name(variable.type.target if is_reference else variable.type, variable)
        if sort == Kind.UNEXPOSED_DECLARATION and cursors.identity(declared) in self._bindings:
            return self._bindings[cursors.identity(declared)]
        if sort in FUNCTIONS:
            return syntax.FunctionName(type, self.unit.function(declared))
        value = cursors.constant(cursor)
        is_global = sort == Kind.ENUMERATOR and _is_at_file_scope(declared)
        return (
            Opaque(type)
            if value is None
            else Literal(type, value, cursor.spelling if is_global else None)
        )

    def _implicit(self, cursor: Cursor, type: Type, parts: list[Cursor]) -> Expr:
        if not parts and (value := cursors.constant(cursor)) is not None:
            return Literal(type, value)
        if len(parts) != 1:
            return Opaque(type, tuple(map(self.expression, parts)))
        operand = self.expression(parts[0])
        old = operand.type
        if old.spelling.startswith(("struct __va_list", "__va_list")) and not (
            type.is_address and "__va_list" in type.spelling
        ):
            return Opaque(type, (operand,))
        is_same = (old.kind, old.size, old.is_signed) == (type.kind, type.size, type.is_signed)
        if old.is_address and type.is_address:
            is_same = (
                old.target.record is type.target.record and old.target.size == type.target.size
            )
        is_same = is_same and old.record is type.record and old.is_bool == type.is_bool
        return operand if is_same or old.kind == "function" else syntax.Cast(type, operand)

    def _member(self, cursor: Cursor, type: Type, parts: list[Cursor]) -> Expr:
        declared = cursors.referenced(cursor)
        if declared is None or kind(declared) != Kind.FIELD:
            is_static = declared is not None and kind(declared) in (Kind.VARIABLE, Kind.ENUMERATOR)
            return self._name(cursor, type) if is_static else Opaque(type, (self._object(parts),))
        base, field = self._object(parts), self.unit.field(declared)
        holder = base.type.target if base.type.is_address else base.type
        if holder.record and field.name:
            # By name: the field may be a base's, a nameless member's, or a template's.
            field = holder.record.fields.get(field.name, field)
        elif not field.name:
            return base
        shown = field.type.target if field.type.kind == "reference" else field.type
        return syntax.Member(shown, base, field)

    def _object(self, parts: list[Cursor]) -> Expr:
        """libclang leaves out a `this` that is not written."""
        found = self.expression(parts[0]) if parts else syntax.This(VOID)
        if isinstance(found, syntax.This) and self.owner:
            found.type = Type("pointer", 8, f"{self.owner} *", element=self.owner)
        return found

    def _call(self, cursor: Cursor, type: Type, parts: list[Cursor]) -> Expr:
        declared = cursors.referenced(cursor)
        written = list(cursor.get_arguments())
        if declared is None or kind(declared) not in FUNCTIONS or self._is_indirect(parts, written):
            if len(parts) <= len(written):
                values = tuple(map(self.expression, parts))
                is_copy = len(values) == 1 and values[0].type.record is type.record
                return (
                    values[0] if is_copy else Opaque(type, values) if values else Literal(type, 0)
                )
            return syntax.Call(
                type, self.expression(parts[0]), tuple(map(self.expression, written))
            )
        function = self.unit.function(declared)
        receiver, is_operator = None, len(written) > len(function.parameter_types)
        if function.owner and kind(declared) != Kind.CONSTRUCTOR:
            callee = parts[0]
            while kind(callee) in (Kind.PARENTHESES, Kind.UNEXPOSED) and not is_operator:
                callee = operands(callee)[0]
            receiver = self._object([written.pop(0)] if is_operator else operands(callee))
        arguments = tuple(self._argument(part, declared, n) for n, part in enumerate(written))
        return syntax.Call(type, function, arguments, receiver, cursors.is_virtual_call(cursor))

    def _is_indirect(self, parts: list[Cursor], written: list[Cursor]) -> bool:
        """Whether the callee is itself a call, to which libclang then attributes this one."""
        callee = parts[0] if len(parts) > len(written) and not self.unit.is_cpp else None
        return callee is not None and kind(callee) == Kind.CALL

    def _argument(self, cursor: Cursor, callee: Cursor, position: int) -> Expr:
        if kind(cursor) == Kind.UNEXPOSED and not children(cursor):
            parameters = list(callee.get_arguments())[position:]
            is_own = parameters and not cursors.is_in_system_header(callee)
            if is_own and (default := cursors.initialiser(parameters[0])) is not None:
                cursor = default
        return self.expression(cursor)

    def _designated(self, cursor: Cursor) -> tuple[Field | None, Expr]:
        parts = children(cursor) if kind(cursor) == Kind.UNEXPOSED else []
        if len(parts) == 2 and kind(parts[0]) == Kind.MEMBER_NAME:
            return self.unit.field(cursors.referenced(parts[0])), self.expression(parts[1])
        return None, self.expression(cursor)

    def _new(self, cursor: Cursor, type: Type, parts: list[Cursor]) -> Expr:
        values = [self.expression(part) for part in parts]
        address = (
            values.pop(0) if values and values[0].type.kind == "pointer" and values[1:] else None
        )
        values = [v for v in values if "nothrow_t" not in v.type.spelling]
        source, offset, _ = self.unit.location(cursor, "")
        is_array = bool(values) and values[0].type.kind == "integer"
        if source.code.startswith((b"new", b"::"), offset):
            is_array = is_array and bool(_ARRAY_NEW.match(source.code, offset))
        count = values.pop(0) if is_array and values else None
        return syntax.New(type, count, values[-1] if values else None, address)

    def _lambda(self, cursor: Cursor, type: Type) -> Expr:
        parts = children(cursor)
        types = tuple(self._declared(p).type for p in parts if kind(p) == Kind.PARAMETER)
        function = Function(self.name, "user", types, INTEGER)
        function.read_definition = lambda: self.definition(cursor)
        source, offset, _ = self.unit.location(cursor, "")
        written = re.compile(rb"\[([^]]*)").match(source.code, offset)
        captures = re.sub(rb"\s", b"", written[1]).decode(errors="replace") if written else "="
        return syntax.Lambda(type, function, frozenset(captures.split(",")))


def _is_at_file_scope(enumerator: Cursor) -> bool:
    enumeration = cursors.parent(enumerator)
    if enumeration is None or enumeration.is_scoped_enum():
        return False
    return kind(cursors.parent(enumeration)) == Kind.UNIT


def _unwrapped(argument: Expr) -> Expr:
    """The `x` of a marker's `((void)(x), 0)`."""
    assert isinstance(argument, syntax.Binary) and isinstance(argument.left, syntax.Cast)
    return argument.left.operand
