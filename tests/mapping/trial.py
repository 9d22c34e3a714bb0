"""Map one random program with the command, and judge the result by running it."""

import json
import subprocess
import traceback
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner, Result

from offloom.cli.main import main
from tests.mapping.generator import RandomProgram
from tests.mapping.offload import BuildError, Toolchain

FAULTS = ("stale-read", "unmapped-access")


@dataclass(frozen=True)
class Verdict:
    kind: str
    """`right`, `refused`, or the way in which it failed."""
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.kind not in ("right", "refused")


def try_program(program: RandomProgram, toolchain: Toolchain, folder: Path) -> Verdict:
    """Leaves the program in `folder`, and what the command made of it in `mapped` and `again`."""
    source, mapped, again = (folder / place / "program.c" for place in ("", "mapped", "again"))
    folder.mkdir(parents=True, exist_ok=True)
    source.write_text(program.source)
    result = _offloom("map", source, "-o", mapped.parent)
    # A usage error has a refusal's status, but names no line.
    if result.exit_code == 2 and f"{source.name}:" in result.output:
        return Verdict("refused", result.output)
    if result.exit_code:
        return Verdict("map crashes", _message(result))
    if (verdict := compare(mapped, program, toolchain)).failed:
        return verdict
    result = _offloom("map", mapped, "-o", again.parent)
    if result.exit_code:
        return Verdict("cannot map its own output", _message(result))
    if again.read_bytes() != mapped.read_bytes():
        return Verdict("changes its own output", f"diff {mapped} {again}")
    return _checked(mapped, folder / "report.json")


def compare(mapped: Path | str, program: RandomProgram, toolchain: Toolchain) -> Verdict:
    """Run a mapped version against the program's serial build, with each of its arguments."""
    reference = toolchain.serial(program.source)
    try:
        offloaded = toolchain.offloaded(mapped)
    except BuildError as error:
        return Verdict("does not compile", str(error))
    for arguments in program.runs:
        try:
            difference = offloaded.run(*arguments).difference_from(reference.run(*arguments))
        except subprocess.TimeoutExpired:
            difference = "does not end"
        if difference:
            return Verdict("wrong", f"with arguments {arguments}: {difference}")
    return Verdict("right")


def _checked(source: Path, report: Path) -> Verdict:
    report.unlink(missing_ok=True)
    result = _offloom("check", source, "--json", report)
    if result.exit_code > 1 or not report.exists():
        return Verdict("check crashes", _message(result))
    for finding in json.loads(report.read_text())["findings"]:
        if finding["kind"] in FAULTS:
            return Verdict("false alarm", "{kind} of {variable} at line {line}".format(**finding))
    return Verdict("right")


def _offloom(*arguments) -> Result:
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def _message(result: Result) -> str:
    if isinstance(result.exception, SystemExit | None):
        return result.output
    return "".join(traceback.format_exception(result.exception, limit=-4))
