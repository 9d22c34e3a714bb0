"""One file's types, variables and functions. Bodies are read only when they are asked for."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from clang import cindex
from clang.cindex import AccessSpecifier, LinkageKind, StorageClass

from offloom.frontend.c import cursors
from offloom.frontend.c.cursors import FUNCTIONS, RECORDS, ClangType, Cursor, Kind, children, kind
from offloom.frontend.c.directives import MARKER, Directive
from offloom.frontend.c.parsing import Parsed, Parser
from offloom.frontend.c.reader import Reader
from offloom.frontend.c.sources import Location, Source, Written
from offloom.frontend.c.syntax import (
    ADDRESS,
    Definition,
    Field,
    Function,
    Layout,
    Record,
    Type,
    TypeKind,
    Variable,
)

_TYPE_KINDS: dict[int, TypeKind] = {
    2: "void",
    **dict.fromkeys([*range(3, 21), 106], "integer"),
    **dict.fromkeys([21, 22, 23, 30, 31, 32, 100, 113, 176], "float"),
    **dict.fromkeys([24, 101], "pointer"),
    **dict.fromkeys([103, 104], "reference"),
    105: "record",
    **dict.fromkeys([110, 111], "function"),
    **dict.fromkeys([112, 114, 115], "array"),
}
"""By `CXTypeKind`."""
_ACCESS: dict[object, Literal["public", "protected", "private"]] = {
    AccessSpecifier.PROTECTED: "protected",
    AccessSpecifier.PRIVATE: "private",
}
_UNSIGNED = range(3, 13)
_STANDARD_HEADER = re.compile(
    r"""(.*/(bits|sys)/.*|.*/(assert|complex|ctype|errno|fcntl|fenv|getopt|inttypes|locale|malloc|
    math|omp|sched|setjmp|signal|stdio|stdlib|strings?|time|unistd|wchar|alloca|
    \w*intrin|mm_malloc)\.h)?""",
    re.VERBOSE,
)


@dataclass
class Linker:
    """What the files of one program share."""

    parser: Parser
    variables: dict[str, Variable] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    definitions: dict[str, list[tuple[Unit, Cursor]]] = field(default_factory=dict)
    declarative: list[Directive] = field(default_factory=list)


class Unit:
    def __init__(self, parsed: Parsed, linker: Linker) -> None:
        self.parsed, self.linker = parsed, linker
        self.globals: list[tuple[str, Variable]] = []
        self.own_globals: dict[Variable, None] = {}
        """Those that it defines."""
        self.defined: list[Cursor] = []
        self.is_cpp = (
            not parsed.command.path.endswith((".c", ".h", ".i")) or "c++" in parsed.command.flags
        )
        self._types: dict[int, Type] = {}
        self._records: dict[int, Record] = {}
        self._variables: dict[int, Variable] = {}
        self._functions: dict[int, Function] = {}
        self._fields: dict[int, Field] = {}
        self._files: dict[int, Source | None] = {}
        self._globals_before: dict[tuple[int, int], int] = {}
        self._device_depth = 0
        self.macros: dict[str, bool] = dict.fromkeys(
            (m[1] for f in parsed.command.flags if (m := re.fullmatch(r"(\w+)=\d+", f))), True
        )
        """Whether each can stand as an operand wherever it is defined."""
        for source in parsed.sources:
            for name, is_operand, _ in source.macros:
                self.macros[name] = is_operand and self.macros.get(name, True)
        self._scan(parsed.unit.cursor, "")

    def _scan(self, scope: Cursor, prefix: str) -> None:
        for cursor in children(scope):
            if cursors.is_in_system_header(cursor):
                continue
            sort = kind(cursor)
            self._globals_before[cursors.edge(cursor)] = len(self.globals)
            if sort in (Kind.NAMESPACE, *RECORDS):
                is_named = cursor.spelling.isidentifier()
                self._scan(cursor, f"{prefix}{cursor.spelling}::" if is_named else prefix)
            elif sort in (Kind.LINKAGE, Kind.UNEXPOSED_DECLARATION):
                self._scan(cursor, prefix)
            elif sort == Kind.VARIABLE:
                variable = self.variable(cursor)
                variable.is_on_device |= self._device_depth > 0
                if cursor.storage_class != StorageClass.EXTERN or cursor.is_definition():
                    self.own_globals[variable] = None
                if kind(cursors.parent(cursor)) not in RECORDS:
                    self.globals.append((prefix + variable.name, variable))
            elif sort in FUNCTIONS and cursor.is_definition():
                self.defined.append(cursor)
                self.linker.definitions.setdefault(self._key(cursor), []).append((self, cursor))
            elif sort == Kind.STATIC_ASSERT:
                self._take_directive(children(cursor)[-1].spelling)

    def _take_directive(self, message: str) -> None:
        if not (match := re.fullmatch(rf'"{MARKER} (\d+)"', message)):
            return
        directive = self.linker.parser.directives[int(match[1])][0]
        self.linker.declarative.append(directive)
        if directive.words[-2:] != ("declare", "target"):
            return
        if not directive.named("", "to", "enter", "link"):
            self._device_depth += -1 if directive.words[0] == "end" else 1
        listed = {item.text for c in directive.named("", "to", "enter") for item in c.items}
        linked = {item.text for clause in directive.named("link") for item in clause.items}
        for name, variable in self.globals:
            variable.is_on_device |= name in listed or variable.name in listed
            variable.is_linked |= name in linked or variable.name in linked

    # --- Places ---

    def source(self, handle: int) -> Source | None:
        if handle not in self._files:
            path = os.path.realpath(cursors.file_name(handle))
            self._files[handle] = self.linker.parser.sources.get(path)
        return self._files[handle]

    def location(self, cursor: Cursor, function: str) -> Location:
        handle, offset = cursors.edge(cursor)
        if source := self.source(handle):
            return Location(source, source.original(offset), function)
        return Location(self.parsed.sources[0], 0, function)

    def extent(self, cursor: Cursor) -> tuple[int, int]:
        """In a file that has been preprocessed."""
        source = self.parsed.sources[0]
        start, end = cursors.edge(cursor)[1], cursors.edge(cursor, "End")[1]
        return source.original(start), source.original(end - 1, is_last=True) + 1

    def holds_code(self, written: Written) -> bool:
        if written.source not in self.parsed.sources:
            return False
        unit, span = self.parsed.unit, written.source.span(written.start, "")
        place = unit.get_location(written.source.path, (span.line, span.column + 1))
        cursor = cindex.Cursor.from_location(unit, place)
        return cursor is not None and self.location(cursor, "").offset == written.start

    def globals_before(self, cursor: Cursor) -> tuple[tuple[str, Variable], ...]:
        scope: Cursor | None = cursor
        while scope is not None and cursors.edge(scope) not in self._globals_before:
            scope = cursors.template_of(scope) or cursors.parent(scope)
        count = 0 if scope is None else self._globals_before[cursors.edge(scope)]
        return tuple(self.globals[:count])

    def _key(self, cursor: Cursor) -> str:
        is_exported = cursor.linkage == LinkageKind.EXTERNAL and cursor.spelling != "main"
        return str(cursor.get_usr() + ("" if is_exported else self.parsed.command.path))

    # --- Types ---

    def type(self, written: ClangType) -> Type:
        key = written.data[0] or 0
        if key not in self._types:
            canonical = written.get_canonical()
            shared = canonical.data[0] or 0
            if shared not in self._types:
                self._types[shared] = self._read_type(canonical)
            self._types[key] = self._types[shared]
        return self._types[key]

    def spelt(self, spelling: str) -> Type | None:
        """Among the types that have been met."""
        return next((type for type in self._types.values() if type.spelling == spelling), None)

    def _read_type(self, clang: ClangType) -> Type:
        sort = _TYPE_KINDS.get(clang._kind_id, "other")
        if sort == "other":
            return Type(sort, 8 if clang.spelling.startswith("_Atomic") else 0, clang.spelling)
        is_signed = clang._kind_id not in _UNSIGNED
        size = 8 if sort == "reference" else max(clang.get_size(), int(sort == "void"))
        type = Type(sort, size, clang.spelling, clang.is_const_qualified(), is_signed)
        type.is_restrict = clang.is_restrict_qualified()
        if sort in ("pointer", "reference"):
            type.element = self.type(clang.get_pointee())
        elif sort == "array":
            type.element = self.type(clang.get_array_element_type())
            type.size *= clang._kind_id == 112
        elif sort == "record":
            type.record = self._record(clang)
            if type.record.library_name == "__normal_iterator":
                return type.record.arguments[0]
        return type

    def _record(self, clang: ClangType) -> Record:
        cursor = clang.get_declaration()
        if (key := cursors.identity(cursor)) not in self._records:
            is_library = cursors.is_in_system_header(cursor) and _is_in_library(cursor)
            count = clang.get_num_template_arguments() if is_library else 0
            arguments = tuple(self.type(clang.get_template_argument_type(n)) for n in range(count))
            name = cursor.spelling if is_library else None
            layout = partial(self._layout, clang, is_library)
            self._records[key] = Record(cursor.get_usr(), name, arguments, layout)
        return self._records[key]

    def _layout(self, clang: ClangType, is_library: bool) -> Layout:
        declaration = clang.get_declaration()
        if is_library and declaration.spelling not in ("array", "pair"):
            return Layout((), (), {})
        fields = tuple(map(self.field, clang.get_fields()))
        # libclang lists no members for an instance of a template, so those of its pattern serve.
        pattern = cursors.template_of(declaration)
        members = children(declaration) or (children(pattern) if pattern else [])
        methods = {}
        for member in () if is_library else members:
            if kind(member) in FUNCTIONS and (key := _unnamed_use(member)):
                methods[key] = self._read_function(member, self.type(clang))
        bases, start = [], 0
        for member in members:
            if kind(member) == Kind.BASE and (base := self.type(member.type)).record:
                bases.append((start, base))
                start += -(-base.size // 8) * 8 if base.size > 1 else 0
        return Layout(fields, tuple(bases), methods)

    def field(self, cursor: Cursor) -> Field:
        key = cursors.identity(cursor)
        if key not in self._fields:
            self._fields[key] = self._read_field(cursor)
        return self._fields[key]

    def _read_field(self, cursor: Cursor) -> Field:
        type = self.type(cursor.type)
        name = cursor.spelling if cursor.spelling.isidentifier() else ""
        access = _ACCESS.get(cursor.access_specifier, "public")
        overlaps = cursor.is_bitfield() or kind(cursors.parent(cursor)) == Kind.UNION
        initial = None
        if self.is_cpp and not (overlaps or cursors.is_in_system_header(cursor)):
            written = cursors.operands(cursor)[-1:]
            if written and (type.kind != "array" or kind(written[0]) == Kind.INIT_LIST):
                initial = Reader(self, name).expression(written[0])
        offset = max(cursor.get_field_offsetof(), 0) // 8
        return Field(name, offset, type, access, overlaps, initial, cursor.is_bitfield())

    # --- Variables and functions ---

    def variable(self, cursor: Cursor) -> Variable:
        key = cursors.identity(cursor)
        if key not in self._variables:
            self._variables[key] = self._read_variable(cursor)
        return self._variables[key]

    def _read_variable(self, cursor: Cursor) -> Variable:
        type = self.type(cursor.type)
        variable = Variable(cursor.spelling, type)
        if kind(cursor) == Kind.PARAMETER:
            if type.kind in ("array", "function"):
                target = type.element or type
                variable.type = replace(ADDRESS, spelling=type.spelling, element=target)
                variable.declared_size = type.size * (type.kind == "array")
            return variable
        initial, variable.cleanup = (
            cursors.initialiser(cursor),
            cursors.attribute(cursor, "cleanup"),
        )
        if cursors.is_static(cursor):
            variable = self.linker.variables.setdefault(
                self._key(cursor), replace(variable, is_static=True, is_defined=False)
            )
            variable.is_exported = cursor.linkage == LinkageKind.EXTERNAL
            variable.is_thread_local = cursor.tls_kind != cindex.TLSKind.NONE
            if cursor.storage_class != StorageClass.EXTERN or initial is not None:
                variable.is_defined = True
            if type.size > variable.type.size:
                variable.type = type
        lengths = cursors.operands(cursor)[: None if initial is None else -1]
        if type.kind == "array" and type.size and len(lengths) == type.spelling.count("["):
            variable.count = Reader(self, variable.name).expression(lengths[-1])
        if initial is not None:
            variable.read_initial = partial(Reader(self, variable.name).expression, initial)
        return variable

    def function(self, cursor: Cursor) -> Function:
        identity = cursors.identity(cursor)
        if identity not in self._functions:
            key = self._key(cursor) if cursor.get_usr() else cursor.spelling
            if key not in self.linker.functions:
                self.linker.functions[key] = self._read_function(cursor)
            self._functions[identity] = self.linker.functions[key]
        return self._functions[identity]

    def _read_function(self, cursor: Cursor, owner: Type | None = None) -> Function:
        sort, clang = kind(cursor), cursor.type.get_canonical()
        types = tuple(map(self.type, clang.argument_types())) if clang._kind_id == 111 else ()
        function = Function(cursor.spelling, _origin(cursor), types, self.type(cursor.result_type))
        function.never_returns = "noreturn" in cursor.type.spelling
        function.signature = _signature(cursor)
        if sort != Kind.FUNCTION and not cursor.is_static_method():
            function.owner = owner or self.type(cursors.type_of(cursors.parent(cursor)))
            function.is_const = cursor.is_const_method()
            function.is_implicit = cursor.is_default_method()
        if sort == Kind.DESTRUCTOR:
            function.role = "destructor"
        elif sort == Kind.CONSTRUCTOR:
            is_copy, is_move = cursor.is_copy_constructor(), cursor.is_move_constructor()
            function.is_inherited = cursor.spelling.split("<")[0] != getattr(
                cursors.parent(cursor), "spelling", ""
            )
            function.role = "copy" if is_copy else "move" if is_move else "constructor"
        if function.origin == "user" and not function.is_implicit:
            function.read_definition = partial(self._definition, cursor, function)
        return function

    def _definition(self, cursor: Cursor, function: Function) -> Definition | None:
        unit, defined = self, cursors.definition(cursor)
        if defined is None:
            unit, defined = self.linker.definitions.get(self._key(cursor), [(self, None)])[0]
        return (
            None
            if defined is None
            else Reader(unit, function.name, function.owner).definition(defined)
        )


def _signature(cursor: Cursor) -> str:
    name = "new" if kind(cursor) == Kind.CONSTRUCTOR else cursor.spelling
    types = [argument.type.get_canonical().spelling for argument in cursor.get_arguments()]
    return f"{name}/{len(types)}/{', '.join(types)}"


def _unnamed_use(method: Cursor) -> str | None:
    """Its key in `Layout.methods`."""
    if method.is_default_method() or method.is_deleted_method():
        return None
    if kind(method) == Kind.DESTRUCTOR:
        return "~"
    if kind(method) != Kind.CONSTRUCTOR:
        is_assignment = method.is_copy_assignment_operator_method()
        return "=" if is_assignment else _signature(method) if method.is_virtual_method() else None
    if method.is_copy_constructor() or method.is_move_constructor():
        return "copy" if method.is_copy_constructor() else "move"
    return "new" if method.is_default_constructor() else _signature(method)


def _is_in_library(cursor: Cursor) -> bool:
    while (scope := cursors.parent(cursor)) is not None and kind(scope) != Kind.UNIT:
        if kind(scope) == Kind.NAMESPACE and scope.spelling in ("std", "__gnu_cxx"):
            return True
        cursor = scope
    return False


def _origin(cursor: Cursor) -> Literal["user", "c", "c++", "system"]:
    if cursor.spelling.startswith(("__builtin", "__sync", "__atomic")):
        return "c"
    if not cursors.is_in_system_header(cursor):
        return "user"
    if _is_in_library(cursor):
        return "c++"
    return "c" if _STANDARD_HEADER.fullmatch(cursors.presumed_file(cursor)) else "system"
