"""Making an exception from compiled code name the user's line."""

from __future__ import annotations

import ast
import functools
from collections.abc import Generator
from types import FrameType, TracebackType

from offloom.support.boundary import Outcome
from offloom.support.span import Span


def place_exception(outcome: Outcome, raised: object) -> BaseException:
    """`raised` is what the outcome built, or what went wrong while building or calling it."""
    if isinstance(raised, type) and issubclass(raised, BaseException):
        raised = raised()
    if not isinstance(raised, BaseException):
        raised = TypeError("exceptions must derive from BaseException")
    span = outcome.span
    if outcome.action == "fail" and len(raised.args) == 1 and isinstance(raised.args[0], str):
        raised.args = (f"{raised.args[0]} ({span})",)
    elif (note := f"raised at {span}") not in getattr(raised, "__notes__", ()):
        raised.add_note(note)
    if span.line < 1:
        return raised
    _, frame = _frame_at(span)
    entry = TracebackType(raised.__traceback__, frame, frame.f_lasti, span.line)
    return raised.with_traceback(entry)


@functools.lru_cache(maxsize=1024)
def _frame_at(span: Span) -> tuple[Generator[None], FrameType]:
    """A suspended generator's frame, which unlike any other keeps no caller's variables alive."""
    tree = ast.parse("lambda: (yield)", mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.expr):
            node.lineno = node.end_lineno = span.line
            node.col_offset = _byte_offset(span, span.column)
            node.end_col_offset = _byte_offset(span, max(span.column, span.end_column))
    function = eval(compile(tree, span.file, "eval"), {})
    function.__code__ = function.__code__.replace(co_name=span.function, co_qualname=span.function)
    generator = function()
    next(generator)
    return generator, generator.gi_frame


def _byte_offset(span: Span, column: int) -> int:
    return len(span.text[:column].encode(errors="replace"))
