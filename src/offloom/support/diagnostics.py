"""The errors that offloom itself raises."""

from __future__ import annotations

from offloom.support.span import Span

_WIDEST_EXCERPT = 110


class CompileError(Exception):
    """The function uses something that offloom cannot compile."""

    __module__ = "offloom"

    def __init__(self, problem: str, span: Span | None = None, advice: str = "") -> None:
        super().__init__(problem, span, advice)
        self.problem = problem
        self.span = span
        self.advice = advice

    def __str__(self) -> str:
        lines = [self.problem]
        if self.span is not None:
            lines += [f"  {self.span} in {self.span.function}", *_underline(self.span)]
        if self.advice:
            lines.append(f"  {self.advice}")
        return "\n".join(lines)


class NotShared(CompileError):
    """Several devices cannot share the call, unless perhaps the `argument` is left whole."""

    def __init__(self, problem: str, span: Span | None = None, argument: int | None = None) -> None:
        super().__init__(problem, span)
        self.argument = argument


class DeviceError(Exception):
    """A device, or a tool that it needs, is missing or does not work."""

    __module__ = "offloom"


class DeviceMemoryError(DeviceError, MemoryError):
    """A device has too little memory."""


def _underline(span: Span) -> list[str]:
    if not span.text.strip():
        return []
    text = span.text.rstrip().replace("\t", " ")
    start = max(len(text) - len(text.lstrip()), span.column - _WIDEST_EXCERPT // 2)
    shown = text[start : start + _WIDEST_EXCERPT]
    indent = max(span.column - start, 0)
    width = max(min(span.end_column - start, len(shown)) - indent, 1)
    return [f"      {shown}", f"      {' ' * indent}{'^' * width}"]
