"""The examples in the README, the manual and the tutorials run, and their links lead somewhere.

In a tutorial, a C block that starts with `// NAME` is a file. A `text` block is part of what the
Python blocks print. A `console` block has commands after `$`, each followed by all that it prints,
and by `# exit status N` unless that is 0. In both, `...` stands for anything.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.plot import headlines
from tests import targets

ROOT = Path(__file__).parents[2]
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
MANUAL = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/*/*.md")),
]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_END = "command ended with "


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return [text for own, text in _BLOCK.findall(page.read_text()) if own == language]


def run_python(page, folder):
    script = folder / "page.py"
    script.write_text("\n".join(blocks(page, "python")))
    return runpy.run_path(str(script), run_name="page")


def pattern(shown):
    """Runs of blanks are alike, since tables are as wide as their times."""
    pieces = (r"\s+".join(map(re.escape, piece.split())) for piece in shown.split("..."))
    return re.compile(".*".join(pieces), re.DOTALL)


def run_commands(commands, folder):
    """In one shell. Gives what each printed, and its status."""
    (program := folder / "bin/offloom").parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m offloom "$@"\n')
    program.chmod(0o755)
    script = "".join(f"{command}\necho {_END}$?\n" for command in commands)
    path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(
        ["sh", "-c", script], stderr=subprocess.STDOUT, text=True, env=os.environ | {"PATH": path}
    )
    return re.findall(rf"(.*?){_END}(\d+)\n", printed, re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in MANUAL if blocks(page, "python")], ids=name_of)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    assert "ol" in run_python(page, tmp_path)


@pytest.mark.parametrize("page", TUTORIALS, ids=name_of)
def test_a_tutorial_does_what_it_shows(page, tmp_path, monkeypatch, capsys, system_tool):
    text = page.read_text()
    assert {own for own, _ in _BLOCK.findall(text)} <= {"c", "python", "text", "console"}
    if "$ clang-19" in text:
        system_tool("clang-19")
    monkeypatch.chdir(tmp_path)
    for source in blocks(page, "c"):
        Path(re.match(r"// (\S+)\n", source)[1]).write_text(source)

    with targets.running_on("opencl" if "pocl-opencl-icd" in text else "cpu"):
        run_python(page, tmp_path)
    printed = capsys.readouterr().out
    for shown in blocks(page, "text"):
        assert pattern(shown).search(printed), printed

    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M)
    results = run_commands([command for command, _ in steps], tmp_path)
    for (command, shown), (printed, status) in zip(steps, results, strict=True):
        assert status == (command.partition("# exit status ")[2] or "0"), f"{command}\n{printed}"
        assert pattern(shown).fullmatch(printed.strip()), f"{command}\n{printed}"


@pytest.mark.parametrize("page", MANUAL + TUTORIALS, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for link in re.findall(r"\]\(([^):]+)\)", _BLOCK.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_plot_shows_the_figures_of_its_page():
    plot = (ROOT / "docs/speed.svg").read_text()
    labels, ratios = (re.findall(own, plot) for own in (">(.*, over .*)<", r">([\d.]+)x<"))
    assert dict(zip(labels, ratios, strict=True)) == headlines() != {}
