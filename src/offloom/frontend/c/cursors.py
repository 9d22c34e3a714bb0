"""What libclang's Python bindings lack, or do too slowly for a walk over a whole program."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, TypeAlias

from clang import cindex

Cursor: TypeAlias = Any
ClangType: TypeAlias = Any


class Kind(IntEnum):
    """The values of `CXCursorKind` that matter here. The bindings fail on some others."""

    UNEXPOSED_DECLARATION, STRUCT, UNION, CLASS = 1, 2, 3, 4
    FIELD, ENUMERATOR, FUNCTION, VARIABLE, PARAMETER = 6, 7, 8, 9, 10
    METHOD, NAMESPACE, LINKAGE, CONSTRUCTOR, DESTRUCTOR, CONVERSION = 21, 22, 23, 24, 25, 26
    TYPE_NAME, BASE, MEMBER_NAME = 43, 44, 47
    UNEXPOSED, NAME, MEMBER, CALL = 100, 101, 102, 103
    INTEGER, FLOAT, IMAGINARY, STRING, CHARACTER = 106, 107, 108, 109, 110
    PARENTHESES, UNARY, SUBSCRIPT, BINARY, UPDATE, CONDITIONAL = 111, 112, 113, 114, 115, 116
    CAST, COMPOUND_LITERAL, INIT_LIST, STATEMENTS, NULL = 117, 118, 119, 121, 123
    STATIC_CAST, FUNCTIONAL_CAST, BOOLEAN, NULLPTR, THIS = 124, 128, 130, 131, 132
    THROW, NEW, DELETE, SIZEOF, LAMBDA = 133, 134, 135, 136, 144
    ATTRIBUTED, LABEL, COMPOUND, CASE, DEFAULT, IF, SWITCH = 200, 201, 202, 203, 204, 205, 206
    WHILE, DO, FOR, GOTO, COMPUTED_GOTO, CONTINUE, BREAK = 207, 208, 209, 210, 211, 212, 213
    RETURN, TRY, FOR_EACH, EMPTY, DECLARATION = 214, 224, 225, 230, 231
    UNIT, STATIC_ASSERT = 350, 602


FUNCTIONS = (Kind.FUNCTION, Kind.METHOD, Kind.CONSTRUCTOR, Kind.DESTRUCTOR, Kind.CONVERSION)
RECORDS = (Kind.STRUCT, Kind.UNION, Kind.CLASS)

_BINARY = (
    "? .* ->* * / % + - << >> <=> < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,"
).split()
_UNARY = "? x++ x-- ++ -- & * + - ~ ! real imag + await".split()
_INTEGER_RESULT, _FLOAT_RESULT = 1, 2
_VISITOR = ctypes.CFUNCTYPE(ctypes.c_int, cindex.Cursor, cindex.Cursor, ctypes.py_object)


@cache
def _function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """A binding of its own, without the checks that the shared one makes of each result."""
    function = cindex.conf.lib[f"clang_{name}"]
    function.restype, function.argtypes = result, parameters
    return function  # type: ignore[no-any-return]


def _ask(name: str, cursor: Cursor) -> int:
    return int(_function(name, ctypes.c_int, cindex.Cursor)(cursor))


def _follow(name: str, cursor: Cursor) -> Cursor | None:
    found = _function(name, cindex.Cursor, cindex.Cursor)(cursor)
    found._tu = cursor._tu
    return None if 70 <= kind(found) <= 73 else found


def kind(cursor: Cursor | None) -> int:
    return 0 if cursor is None else int(cursor._kind_id)


def is_expression(cursor: Cursor) -> bool:
    return Kind.UNEXPOSED <= kind(cursor) < Kind.ATTRIBUTED


def identity(declaration: Cursor) -> int:
    return int(declaration.data[0])


@_VISITOR  # type: ignore[untyped-decorator]
def _collect(child: Cursor, _parent: Cursor, found: list[Cursor]) -> int:
    found.append(child)
    return 1


def children(cursor: Cursor) -> list[Cursor]:
    found: list[Cursor] = []
    visit = _function("visitChildren", ctypes.c_uint, cindex.Cursor, _VISITOR, ctypes.py_object)
    visit(cursor, _collect, found)
    for child in found:
        child._tu = cursor._tu
    return found


def operands(cursor: Cursor) -> list[Cursor]:
    return [child for child in children(cursor) if is_expression(child)]


def type_of(cursor: Cursor) -> ClangType:
    found = _function("getCursorType", cindex.Type, cindex.Cursor)(cursor)
    found._tu = cursor._tu
    return found


def referenced(cursor: Cursor) -> Cursor | None:
    return _follow("getCursorReferenced", cursor)


def definition(cursor: Cursor) -> Cursor | None:
    return _follow("getCursorDefinition", cursor)


def parent(cursor: Cursor) -> Cursor | None:
    return _follow("getCursorSemanticParent", cursor)


def template_of(cursor: Cursor) -> Cursor | None:
    return _follow("getSpecializedCursorTemplate", cursor)


def initialiser(variable: Cursor) -> Cursor | None:
    return _follow("Cursor_getVarDeclInitializer", variable)


def is_static(variable: Cursor) -> bool:
    return _ask("Cursor_hasVarDeclGlobalStorage", variable) == 1


def attribute(declaration: Cursor, name: str) -> str | None:
    """Its argument, if the declaration has this GNU attribute."""
    if not _ask("Cursor_hasAttrs", declaration):
        return None
    printed = _function("getCursorPrettyPrinted", cindex._CXString, cindex.Cursor, ctypes.c_void_p)
    text = cindex._CXString.from_result(printed(declaration, None))
    match = re.search(rf"__attribute__\(\({name}\b\(?(\w*)", text)
    return match[1] if match else None


def is_virtual_call(call: Cursor) -> bool:
    return bool(_ask("Cursor_isDynamicCall", call))


def binary_operator(cursor: Cursor) -> str:
    return _BINARY[_ask("getCursorBinaryOperatorKind", cursor)]


def unary_operator(cursor: Cursor) -> str:
    return _UNARY[_ask("getCursorUnaryOperatorKind", cursor)]


def constant(cursor: Cursor) -> int | float | None:
    result = _function("Cursor_Evaluate", ctypes.c_void_p, cindex.Cursor)(cursor)
    if not result:
        return None
    sort = _function("EvalResult_getKind", ctypes.c_int, ctypes.c_void_p)(result)
    value: int | float | None = None
    if sort == _INTEGER_RESULT:
        value = _function("EvalResult_getAsLongLong", ctypes.c_longlong, ctypes.c_void_p)(result)
    elif sort == _FLOAT_RESULT:
        value = _function("EvalResult_getAsDouble", ctypes.c_double, ctypes.c_void_p)(result)
    _function("EvalResult_dispose", None, ctypes.c_void_p)(result)
    return value


def is_in_system_header(cursor: Cursor) -> bool:
    location = _function("getCursorLocation", cindex.SourceLocation, cindex.Cursor)(cursor)
    return bool(
        _function("Location_isInSystemHeader", ctypes.c_int, cindex.SourceLocation)(location)
    )


def presumed_file(cursor: Cursor) -> str:
    """As line markers have it."""
    location = _function("getCursorLocation", cindex.SourceLocation, cindex.Cursor)(cursor)
    name = cindex._CXString()
    locate = _function("getPresumedLocation", None, cindex.SourceLocation, *[ctypes.c_void_p] * 3)
    locate(location, ctypes.byref(name), None, None)
    return str(cindex._CXString.from_result(name))


def edge(cursor: Cursor, side: str = "Start") -> tuple[int, int]:
    """The file's handle and the offset at which it starts, or ends. Macros count where used."""
    extent = _function("getCursorExtent", cindex.SourceRange, cindex.Cursor)(cursor)
    location = _function(f"getRange{side}", cindex.SourceLocation, cindex.SourceRange)(extent)
    file, offset = ctypes.c_void_p(), ctypes.c_uint()
    locate = _function("getExpansionLocation", None, cindex.SourceLocation, *[ctypes.c_void_p] * 4)
    locate(location, ctypes.byref(file), None, None, ctypes.byref(offset))
    return file.value or 0, offset.value


def file_name(handle: int) -> str:
    return str(cindex.File(ctypes.cast(handle, cindex.c_object_p)).name) if handle else ""
