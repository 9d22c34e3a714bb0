"""How the examples refuse input, and write their files."""

import argparse
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from tokenize import TokenError
from typing import Any

UNREADABLE = (OSError, ValueError, TypeError, OverflowError, SyntaxError, TokenError)
"""What NumPy may raise for a damaged file."""


class Refused(Exception):
    """The input cannot give a right result. Under MPI, every rank must raise it."""


def positive(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be positive and finite, not {text}")
        return value

    return number


def cause(error: Exception) -> str:
    """Without the number and the path that the system adds."""
    return getattr(error, "strerror", None) or str(error)


def keep_apart(source: Path, output: Path) -> None:
    with contextlib.suppress(OSError):
        if source.samefile(output):
            raise Refused(f"cannot write {output}: it is the input")


def replace(path: Path, write: Callable[[Path], Any]) -> None:
    """An older file stays as it is until the new one is complete."""
    draft = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        write(draft)
        draft.replace(path)
    except (OSError, ValueError) as error:
        raise Refused(f"cannot write {path}: {cause(error)}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    print(f"wrote {path}")
