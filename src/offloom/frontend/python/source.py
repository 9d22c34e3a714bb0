"""Find the syntax tree of a live function.

Python keeps only a file name and a line number, and the file may have changed since. So a text
counts as the function's source only if compiling it gives the function's bytecode again. That
vouches for the parameters and the body. Decorators, annotations and default values ran in the
enclosing scope: take defaults from the function object, not from the tree.
"""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import linecache
import warnings
from collections.abc import Iterator
from importlib.util import decode_source
from types import CodeType, FunctionType
from typing import Any, NamedTuple, TypeAlias

from offloom.support.diagnostics import CompileError
from offloom.support.span import Span

_FUTURE_FLAGS = __future__.annotations.compiler_flag
_FILES_KEPT = 32

_FunctionNode: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Definition(NamedTuple):
    """A function as Python compiled it: `__private` names are mangled, and -O drops asserts.

    Trees are shared between callers, who must not change them.
    """

    node: ast.FunctionDef | ast.Lambda
    file: str
    name: str
    lines: list[str]

    def span(self, node: ast.AST) -> Span:
        """The first line of `node`; of the function, for nodes that have no position."""
        placed: Any = node if hasattr(node, "lineno") else self.node
        text = self.lines[placed.lineno - 1]
        start = placed.col_offset
        end = placed.end_col_offset if placed.end_lineno == placed.lineno else len(text.encode())
        if not text.isascii():
            encoded = text.encode()
            start, end = (len(encoded[:at].decode(errors="ignore")) for at in (start, end))
        return Span(self.file, placed.lineno, start, end, self.name, text)


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    has_text = False
    for text in _candidate_texts(function):
        has_text = True
        try:
            with warnings.catch_warnings():
                # The user has seen the file's SyntaxWarnings already.
                warnings.simplefilter("ignore")
                definition = _definition_in(_parse(text), function)
        except (SyntaxError, ValueError):
            continue
        if definition is not None:
            return definition
    if has_text and not code.co_filename.startswith("<"):
        raise CompileError(
            f"the file that defines {code.co_name} has changed since it was imported",
            _bare_span(code),
            "Reload the module or restart Python. Import hooks that rewrite code cause this too.",
        )
    raise CompileError(
        f"Python kept no source code for {code.co_name}",
        _bare_span(code),
        "Define it in a file or a notebook cell, not with exec or at the prompt before Python 3.13."
        if code.co_filename.startswith("<")
        else "Its file cannot be read. Restore the file, or define the function in one.",
    )


def _bare_span(code: CodeType) -> Span:
    return Span(code.co_filename, code.co_firstlineno, 0, 0, code.co_name, "")


# --- Texts that may hold the function ---


def _candidate_texts(function: FunctionType) -> Iterator[str]:
    code = function.__code__
    # The disk comes first, because linecache can be out of date after a reload.
    if text := _read(code.co_filename):
        yield text
    # Notebooks, doctest and zip files. This may also be a changed file's earlier text.
    if lines := linecache.getlines(code.co_filename, function.__globals__):
        yield "".join(lines)
    # From Python 3.13.3, the prompt and -c file their text under the code object.
    lines_of_code = getattr(linecache, "_getlines_from_code", None)
    if lines_of_code and (lines := lines_of_code(code)):
        yield "".join(lines)
    # Cached bytecode can name the place that a moved file used to have.
    path = function.__globals__.get("__file__")
    moved = isinstance(path, str) and path != code.co_filename
    if moved and not code.co_filename.startswith("<") and (text := _read(str(path))):
        yield text


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return decode_source(file.read())
    except (OSError, SyntaxError, ValueError):
        return ""


class _Compiled(NamedTuple):
    code: CodeType
    parent: CodeType


_CodeIndex: TypeAlias = dict[tuple[str, int], list[_Compiled]]


class _Source:
    """A parsed text, and what each way of compiling it has given."""

    def __init__(self, text: str) -> None:
        self.text = text.replace("\r\n", "\n").replace("\r", "\n")
        # Not `splitlines`, which also splits at form feeds.
        self.lines = self.text.split("\n")
        self.tree = ast.parse(self.text)
        self._indexes: dict[object, _CodeIndex] = {}

    def compiled_whole(self, flags: int) -> _CodeIndex:
        if flags not in self._indexes:
            self._indexes[flags] = _index(self.text, flags)
        return self._indexes[flags]

    def compiled_alone(self, statement: ast.AST, flags: int) -> _CodeIndex:
        """As in a notebook. `np.sum(x)` compiles differently if `import` is in the same unit."""
        assert isinstance(statement, ast.stmt)
        if (statement, flags) not in self._indexes:
            self._indexes[statement, flags] = _index(ast.Module([statement], []), flags)
        return self._indexes[statement, flags]

    def compiled_by_pytest(self, function: FunctionType, flags: int) -> _CodeIndex:
        if ("pytest", flags) not in self._indexes:
            tree = ast.parse(self.text)
            config = getattr(function.__globals__.get("__loader__"), "config", None)
            rewrite = function.__globals__["@pytest_ar"].rewrite_asserts
            rewrite(tree, self.text.encode(), function.__code__.co_filename, config)
            self._indexes["pytest", flags] = _index(tree, flags)
        return self._indexes["pytest", flags]


_parse = functools.lru_cache(maxsize=_FILES_KEPT)(_Source)


def _index(source: str | ast.Module, flags: int) -> _CodeIndex:
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    pending = [compile(source, "<source>", "exec", flags, dont_inherit=True)]
    index: _CodeIndex = {}
    for parent in pending:
        for code in parent.co_consts:
            if isinstance(code, CodeType):
                key = code.co_name, code.co_firstlineno
                index.setdefault(key, []).append(_Compiled(code, parent))
                pending.append(code)
    return index


# --- Matching the function with a node ---


class _Candidate(NamedTuple):
    node: _FunctionNode
    ancestors: tuple[ast.AST, ...]
    """From the top-level statement inwards."""


def _definition_in(source: _Source, function: FunctionType) -> Definition | None:
    code = function.__code__
    candidates = list(_candidates(source.tree, (), code))
    wanted = _fingerprint(code)
    for index, keeps_asserts in _compilations(source, function, candidates):
        equal = [
            compiled
            for compiled in index.get((code.co_name, code.co_firstlineno), ())
            if _fingerprint(compiled.code) == wanted
        ]
        if equal:
            # Of several lambdas that mean the same, prefer the one in the same columns.
            best = max(equal, key=lambda compiled: compiled.code.co_linetable == code.co_linetable)
            chosen = candidates[0] if len(candidates) == 1 else _made_at(best, candidates, code)
            node = _as_compiled(chosen, keeps_asserts)
            if isinstance(node, ast.AsyncFunctionDef):
                raise CompileError(
                    "async functions cannot be compiled",
                    _bare_span(code),
                    "Move the arithmetic into a plain function, and call that from the coroutine.",
                )
            return Definition(node, code.co_filename, code.co_name, source.lines)
    return None


def _compilations(
    source: _Source, function: FunctionType, candidates: list[_Candidate]
) -> Iterator[tuple[_CodeIndex, bool]]:
    """Each way in which the text may have been compiled, and whether that way keeps asserts."""
    if not candidates:
        return
    flags = function.__code__.co_flags & _FUTURE_FLAGS
    yield source.compiled_whole(flags), __debug__
    if "@pytest_ar" in function.__globals__:
        yield source.compiled_by_pytest(function, flags), True
    for node, ancestors in candidates:
        yield source.compiled_alone((*ancestors, node)[0], flags), __debug__


def _candidates(
    parent: ast.AST, ancestors: tuple[ast.AST, ...], code: CodeType
) -> Iterator[_Candidate]:
    """The functions under `parent` that have the code's name and first line."""
    line = code.co_firstlineno
    for node in ast.iter_child_nodes(parent):
        if getattr(node, "end_lineno", line) < line:
            continue
        first = getattr((getattr(node, "decorator_list", None) or [node])[0], "lineno", line)
        if first > line:
            continue
        named = getattr(node, "name", "<lambda>") == code.co_name
        if named and first == line and isinstance(node, _FunctionNode):
            yield _Candidate(node, ancestors)
        if not isinstance(node, ast.expr) or code.co_name == "<lambda>":
            yield from _candidates(node, (*ancestors, node), code)


def _made_at(compiled: _Compiled, candidates: list[_Candidate], code: CodeType) -> _Candidate:
    """Tells lambdas on one line apart by the instruction that loads their code."""
    import dis

    columns = {
        instruction.positions.col_offset
        for instruction in dis.get_instructions(compiled.parent)
        if instruction.argval is compiled.code and instruction.positions
    }
    for candidate in candidates:
        if candidate.node.col_offset in columns:
            return candidate
    raise CompileError(
        "this lambda cannot be told from the others on its line",
        _bare_span(code),
        "Give it a line of its own, or run Python without -X no_debug_ranges.",
    )


def _fingerprint(value: object) -> object:
    """Unlike `==` on code, this ignores columns, which may be stripped, and lets NaN equal NaN."""
    match value:
        case CodeType():
            return (
                (value.co_name, value.co_code, value.co_exceptiontable, value.co_flags),
                (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount),
                (value.co_names, value.co_varnames, value.co_cellvars, value.co_freevars),
                _fingerprint(value.co_consts),
                tuple(position[0] for position in value.co_positions()),
            )
        case tuple() | frozenset():
            return type(value)(map(_fingerprint, value))
        case float() | complex():
            return type(value), repr(value)
        case _:
            return type(value), value


# --- What Python's compiler does to a tree before it generates code ---


def _as_compiled(candidate: _Candidate, keeps_asserts: bool) -> _FunctionNode:
    node, ancestors = candidate
    owner = _enclosing_class(candidate).lstrip("_") if ancestors else ""
    mangles = owner and any(_is_private(name) for _, _, name in _names(node))
    if keeps_asserts and not mangles:
        return node
    node = copy.deepcopy(node)
    if mangles:
        for holder, field, name in _names(node):
            if _is_private(name):
                setattr(holder, field, f"_{owner}{name}")
    if not keeps_asserts:
        _DropAsserts().visit(node)
    return node


def _enclosing_class(candidate: _Candidate) -> str:
    path = (*candidate.ancestors, candidate.node)
    for outer, inner in zip(path[-2::-1], path[::-1], strict=False):
        if isinstance(outer, ast.ClassDef) and inner in outer.body:
            return outer.name
    return ""


def _names(root: ast.AST) -> Iterator[tuple[ast.AST, str, str]]:
    for node in ast.walk(root):
        match node:
            case ast.Name(id=name):
                yield node, "id", name
            case ast.Attribute(attr=name):
                yield node, "attr", name
            case ast.arg(arg=name):
                yield node, "arg", name
            case ast.FunctionDef(name=name) if node is not root:
                yield node, "name", name


def _is_private(name: str) -> bool:
    return name.startswith("__") and not name.endswith("__")


class _DropAsserts(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.Pass:
        return ast.copy_location(ast.Pass(), node)
