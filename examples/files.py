"""How the examples refuse input, and write their files."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Refused(Exception):
    """The input cannot give a right result. Under MPI, every rank must raise it."""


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
