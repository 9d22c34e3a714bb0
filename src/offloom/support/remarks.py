"""What the compiler decided, and why, for `explain`."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from offloom.support.span import Span

RemarkKind: TypeAlias = Literal[
    "distributed",
    "parallel",
    "serial",
    "reduction",
    "vector",
    "scalar",
    "fused",
    "interchanged",
    "tiled",
    "staged",
    "variant",
    "host",
    "transfer",
    "library",
    "check",
]


IN_ORDER = "the order of its iterations matters"
"""The reason for a serial loop that the compiler itself has made."""


class Remark(NamedTuple):
    span: Span
    kind: RemarkKind
    message: str


class Refusal(NamedTuple):
    """Why a transformation is not legal."""

    span: Span
    reason: str
    certain: bool = False
    """The obstacle was proved to exist, rather than not proved absent."""


def quoted(span: Span) -> str:
    return f"`{span.text.partition('#')[0].strip()}` (line {span.line})"
