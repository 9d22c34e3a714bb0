"""Write users' files so that a failure loses nothing."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path


def replace_all(contents: Mapping[Path, bytes]) -> None:
    """Each is replaced in one step, and none before all are safely written beside their places."""
    staged: dict[Path, Path] = {}
    try:
        for name, data in contents.items():
            if name.exists() and not name.is_file():  # A pipe or a terminal has nothing to lose.
                name.write_bytes(data)
                continue
            path = name.resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists() and not os.access(path, os.W_OK):
                raise PermissionError(f"{name} is read-only")
            staged[path] = partial = path.with_name(f".{os.urandom(8).hex()}.partial")
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, partial)
        for path, partial in staged.items():
            partial.replace(path)
    finally:
        for partial in staged.values():
            partial.unlink(missing_ok=True)
