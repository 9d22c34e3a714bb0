"""How the examples refuse input, and write their files."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Refused(Exception):
    """The input cannot give a right result. Under MPI, every rank must raise it."""


def positive(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be positive and finite, not {text}")
        return value

    return number


def replace(path: Path, write: Callable[[Path], Any]) -> None:
    """An older file stays as it is until the new one is complete."""
    draft = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        write(draft)
        draft.replace(path)
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
    print(f"wrote {path}")
