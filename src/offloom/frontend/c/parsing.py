"""Have libclang parse files with markers for their directives, and report its errors."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

from clang import cindex

from offloom.frontend.c.commands import Command
from offloom.frontend.c.directives import MARKER, Directive, parse_directive
from offloom.frontend.c.sources import EXPANDED, PRAGMA_OPERATOR, Source, Written
from offloom.support.diagnostics import CompileError, DeviceError

_OWN_HEADERS = os.path.join(os.path.dirname(__file__), "include")
_PRELUDE = os.path.join(_OWN_HEADERS, "prelude.h")
_MOST_ERRORS = 3
_ANNOUNCEMENT = re.compile(rf"{MARKER} (\d+) \s*omp\b(.*)", re.DOTALL)
_COMMON = f"""int {MARKER}(int, ...);
#define _Ol_Text(...) #__VA_ARGS__
#define _Ol_Quote(x) _Ol_Text(x)
#define _Ol_Paste(a, b) a##b
#define _Ol_Join(a, b) _Ol_Paste(a, b)
#define _Ol_Say(x) _Pragma(_Ol_Text(message(x)))
#define {EXPANDED}(...) {PRAGMA_OPERATOR}(_Ol_Text(__VA_ARGS__))
"""
# What a macro makes of a directive is known only after preprocessing. So a first parse has each
# announce itself, and a second puts its marker there.
_ANNOUNCE = f'#define {PRAGMA_OPERATOR}(s) _Ol_Say("{MARKER} " _Ol_Quote(__COUNTER__) " " s)\n'
_SUBSTITUTE = f"#define {PRAGMA_OPERATOR}(s) _Ol_Join(_Ol_Marker, __COUNTER__)\n"


class Parsed(NamedTuple):
    command: Command
    unit: Any
    sources: tuple[Source, ...]
    """The file and the user's headers that it includes."""


class Parser:
    """`texts` stand in for the files at those paths."""

    def __init__(self, texts: Mapping[str, bytes] | None = None) -> None:
        self.sources: dict[str, Source] = {}
        self.directives: list[tuple[Directive, Written | None]] = []
        self._texts = texts or {}
        self._marked: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def parse_all(self, commands: Sequence[Command]) -> list[Parsed]:
        for command in commands:
            self._source(command.path, command.name)
        for path in self._texts:
            self._source(path)
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
            return list(pool.map(self._parse, commands))

    def _source(self, path: str, name: str | None = None) -> Source:
        with self._lock:
            if path not in self.sources:
                near = os.path.relpath(path)
                name = name or (path if near.startswith("../..") else near)
                source = self.sources[path] = Source(path, name, self._texts.get(path))
                if re.search(rb"\r[ \t]*#", source.data):
                    raise CompileError(
                        f"{name} ends its lines with CR alone; save it with LF or CRLF"
                    )
                marked = source.with_markers(self.directives)
                if marked != source.data or path in self._texts:
                    self._marked[path] = marked
            return self.sources[path]

    def _parse(self, command: Command) -> Parsed:
        prelude = _COMMON + _ANNOUNCE
        while True:
            with self._lock:
                marked = dict(self._marked)
            unit = self._run(command, {**marked, _PRELUDE: prelude.encode("latin-1")})
            sources = [self._source(path) for path in (command.path, *_users_headers(unit))]
            if any(s.path in self._marked and s.path not in marked for s in sources):
                continue
            if prelude.endswith(_ANNOUNCE) and (markers := self._announced(unit)):
                prelude = _COMMON + markers + _SUBSTITUTE
                continue
            self._refuse_errors(unit)
            return Parsed(command, unit, tuple(sources))

    def _run(self, command: Command, files: Mapping[str, bytes]) -> Any:
        is_c = command.path.endswith((".c", ".h", ".i"))
        flags = [
            *("-x", "c" if is_c else "c++", "-D_OPENMP=202011", "-include", _PRELUDE),
            *("-isystem", _OWN_HEADERS, *command.flags, "-isystem", _compilers_headers()),
            *("-Wno-everything", "-W#pragma-messages", "-ferror-limit=0", "-fbracket-depth=1000"),
        ]
        try:
            return cindex.Index.create().parse(command.path, flags, list(files.items()))
        except cindex.TranslationUnitLoadError:
            raise CompileError(
                f"{command.name} cannot be parsed with the flags: {' '.join(command.flags)}"
            ) from None

    def _announced(self, unit: Any) -> str:
        lines = []
        for diagnostic in unit.diagnostics:
            if diagnostic.spelling.startswith(MARKER):
                marker = ""
                if match := _ANNOUNCEMENT.match(diagnostic.spelling):
                    directive = parse_directive(match[2].encode().decode("latin-1"))
                    with self._lock:
                        marker = directive.marker(len(self.directives))
                        self.directives.append((directive, None))
                lines.append(f"#define _Ol_Marker{diagnostic.spelling.split()[1]} {marker}\n")
        return "".join(lines)

    def _refuse_errors(self, unit: Any) -> None:
        errors = [d for d in unit.diagnostics if d.severity >= cindex.Diagnostic.Error]
        if unit.spelling.endswith(".i"):  # Another compiler has vouched for its own headers.
            errors = [error for error in errors if not error.location.is_in_system_header]
        lines = []
        for error in errors[:_MOST_ERRORS]:
            where = error.location
            name = where.file.name if where.file else "<command line>"
            if source := self.sources.get(os.path.realpath(name)):
                span = source.span(source.original(where.offset), "")
                message = error.spelling.removeprefix("static assertion failed: ")
                shown = "".join(c if c.isprintable() else " " for c in span.text.strip()[:110])
                lines.append(f"{span}:{span.column + 1}: {message}\n    {shown}")
            else:
                lines.append(f"{name}:{where.line}:{where.column}: {error.spelling}")
        if len(errors) > _MOST_ERRORS:
            lines.append(f"and {len(errors) - _MOST_ERRORS} more errors")
        if errors:
            is_missing = any("file not found" in error.spelling for error in errors)
            advice = "Give the compiler's flags after `--`, or a build folder with -p."
            raise CompileError("\n".join(lines), advice=advice if is_missing else "")


def _users_headers(unit: Any) -> list[str]:
    files = {inclusion.include.name: inclusion.include for inclusion in unit.get_includes()}
    return [
        os.path.realpath(name)
        for name, file in files.items()
        if name != _PRELUDE
        and not cindex.SourceLocation.from_offset(unit, file, 0).is_in_system_header
    ]


@cache
def _compilers_headers() -> str:
    """`stddef.h` and its like come with a compiler. clang's suit libclang best."""
    versioned = (f"clang-{version}" for version in (18, 19, 20, 17, 21, 22))
    for compiler in filter(shutil.which, (*versioned, "clang", "gcc", "cc")):
        asked = subprocess.run([compiler, "-print-file-name=include"], capture_output=True)
        folder = os.fsdecode(asked.stdout.strip())
        if os.path.isfile(os.path.join(folder, "stddef.h")):
            return folder
    raise DeviceError("reading C needs the headers of a C compiler: install clang or gcc")
