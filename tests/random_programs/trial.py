"""Judge the program of one seed, and describe its failure."""

import itertools
from pathlib import Path
from typing import NamedTuple

from tests.random_programs.generator import Program, generate
from tests.random_programs.isolation import judge_apart
from tests.random_programs.judge import ENGINES, Difference
from tests.random_programs.reduction import reduce


class Failure(NamedTuple):
    program: Program
    difference: Difference

    def reproducer(self):
        """A module that says what is wrong with it."""
        lines = [*str(self.difference).splitlines(), ""]
        lines.append("Run this file with: python -m tests.random_programs replay FILE")
        return "".join(f"# {line}".rstrip() + "\n" for line in lines) + self.program.source()


def try_seed(seed, folder: Path, engines=ENGINES, reduced=False):
    """A `Failure` or None. `folder` is for source files and the cache."""
    attempts = itertools.count()

    def differs(program):
        path = folder / f"{program.name}_{next(attempts)}.py"
        path.write_text(program.source())
        return judge_apart(path, engines, folder / "cache")

    program = generate(seed)
    if (difference := differs(program)) is None:
        return None
    if reduced and difference.engine != "generator":
        program, difference = reduce(program, difference, differs)
    return Failure(program, difference)
