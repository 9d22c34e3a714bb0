"""Run `offloom map` and `offloom check` on programs that are given as text."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from offloom.cli.main import main

KERNEL = "#pragma omp target teams distribute parallel for"
_HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
_SHOW = """static void show(const double *p, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += p[i] * (i % 7 + 1);
  printf("%.1f\\n", sum);
}
"""


def offloom(*arguments):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments])
    if not isinstance(result.exception, SystemExit | None):
        raise result.exception
    return result


def written(folder: Path, text: str, name: str = "program.c") -> Path:
    """A line that is only `KERNEL` or starts with it is a directive. `show` prints a checksum."""
    lines = textwrap.dedent(text).strip("\n").split("\n")
    body = "\n".join(line.replace("KERNEL", KERNEL) for line in lines) + "\n"
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_HEADERS + _SHOW * ("show(" in body) + body)
    return path


def line_of(path: Path, words: str) -> int:
    return next(n for n, line in enumerate(path.read_text().split("\n"), 1) if words in line)


@dataclass
class Mapped:
    paths: list[Path]
    notes: str

    @property
    def text(self) -> str:
        return "".join(path.read_text() for path in self.paths)


def mapped(*paths: Path, flags=()) -> Mapped:
    """Also asserts that mapping the result changes nothing, and that it has no fault."""
    folder = paths[0].parent / "mapped"
    result = offloom("map", *paths, "-o", folder, "--", *flags)
    assert result.exit_code == 0, result.output
    outputs = [folder / path.name for path in paths]
    flags = [f"-I{paths[0].parent}", *flags]
    again = offloom("map", *outputs, "--", *flags)
    assert (again.exit_code, again.stdout) == (0, ""), again.output
    kinds = {finding["kind"] for finding in checked(*outputs, flags=flags)["findings"]}
    assert not kinds & {"stale-read", "unmapped-access"}
    return Mapped(outputs, result.stderr)


def checked(*paths: Path, flags=()) -> dict:
    result = offloom("check", *paths, "--json", "-", "--", *flags)
    assert result.exit_code in (0, 1), result.output
    report = json.loads(result.stdout)
    assert result.exit_code == bool(report["findings"])
    return report
