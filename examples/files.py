"""How the examples refuse input, and write their files."""

import argparse
import contextlib
import tempfile
from collections.abc import Callable, Iterator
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


@contextlib.contextmanager
def replacing(
    path: Path, failure: type[Exception], beside: Callable[[Path], Any] = lambda draft: None
) -> Iterator[Path]:
    """Give a draft, which takes the place of `path` once it is complete.

    `failure` is what its writer raises. `beside` may then take other files from the draft's folder.
    """
    try:
        if path.is_dir():
            raise Refused(f"cannot write {path}: it is a folder")
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
            yield (draft := Path(folder).absolute() / f"draft{path.suffix.lower()}")
            draft.replace(path)
            beside(draft)
    except (OSError, failure) as error:
        raise Refused(f"cannot write {path}: {cause(error)}") from None


def replace(path: Path, write: Callable[[Path], Any]) -> None:
    with replacing(path, ValueError) as draft:
        write(draft)
    print(f"wrote {path}")
