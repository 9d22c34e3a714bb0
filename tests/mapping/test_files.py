"""`map` and its files: what it reads, what it writes, and what it leaves alone."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.mapping.commands import KERNEL, mapped, offloom, written

SOURCE = f"""#include <stdio.h>
#include <stdlib.h>
int main(void) {{
\tdouble *a = calloc(SIZE, sizeof *a); /* café
\t#pragma omp target is no directive here */
\tfor (int t = 0; t < 3; t++) {{
\t\t{KERNEL} \\
\t\t\tnum_teams(2) // naïve
\t\tfor (int i = 0; i < SIZE; i++) a[i] += i;
\t\tif (t == 1) a[0] = 5; else puts("#pragma omp target");
\t}}
\tprintf("%g\\n", a[0] + a[SIZE - 1]);
}}"""
FORMS = {
    "plain": SOURCE.encode(),
    "CRLF": SOURCE.replace("\n", "\r\n").encode(),
    "BOM": SOURCE.encode("utf-8-sig"),
    "Latin-1": SOURCE.encode("latin-1"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_keeps_its_bytes_and_its_line_ends(tmp_path, form):
    path = tmp_path / "my prögram.c"
    path.write_bytes(FORMS[form])
    assert offloom("map", path, "-i", "--", "-DSIZE=100").exit_code == 0
    old, new = FORMS[form].splitlines(keepends=True), path.read_bytes().splitlines(keepends=True)
    assert [line for line in old if line not in new] == [line for line in old if b"t == 1" in line]
    assert all(line.endswith(b"\r\n") == (form == "CRLF") for line in new[:-1])
    assert b"a[0:SIZE]" in path.read_bytes()


def test_a_body_that_shares_its_line_gets_braces(toolchain, tmp_path):
    path = tmp_path / "program.c"
    path.write_text(SOURCE.replace("SIZE", "100"))
    run = toolchain.offloaded(*mapped(path).paths).run()
    assert run.difference_from(toolchain.serial(path).run()) is None
    assert run.bytes_to_device == 808


def test_the_diff_is_one_that_patch_applies(tmp_path, monkeypatch, system_tool):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "my program.c"
    path.write_bytes(FORMS["CRLF"].replace(b"SIZE", b"100"))
    expected = mapped(path).paths[0].read_bytes()
    diff = offloom("map", path.name).stdout_bytes
    subprocess.run([system_tool("patch"), "-p0", "--binary"], input=diff, check=True)
    assert path.read_bytes() == expected


def test_flags_and_files_come_from_the_build_folder(tmp_path):
    header = """
        static inline void fill(double *a) {
          KERNEL
          for (int i = 0; i < SIZE; i++) a[i] = i;
        }"""
    main = '#include "fill.h"\nint main(void) { double *a = malloc(800); fill(a); return a[1]; }'
    written(tmp_path / "include", header, "fill.h")
    written(tmp_path / "src", main, "main.c")
    command = (
        "gcc -I ../include -DSIZE=100 -fopenmp -foffload=nvptx-none -o main.o -c ../src/main.c"
    )
    entry = {"directory": str(tmp_path / "build"), "file": "../src/main.c", "command": command}
    (tmp_path / "build").mkdir()
    (tmp_path / "build/compile_commands.json").write_text(json.dumps([entry]))
    result = offloom("map", "-p", tmp_path / "build", "-o", tmp_path / "out")
    assert result.exit_code == 0, result.output
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["fill.h", "main.c"]
    assert "omp target" in (tmp_path / "out/fill.h").read_text()
    assert "map(" in "".join(path.read_text() for path in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("command", ["map", "check"])
def test_a_file_that_does_not_compile_gets_the_compilers_message(tmp_path, command):
    good, bad = tmp_path / "good.c", tmp_path / "bad.c"
    good.write_text(text := SOURCE.replace("SIZE", "100"))
    bad.write_text("void f(void) {\n#pragma omp target map(missing[0:3])\n;}\n")
    result = offloom(command, good, bad, *["-i"] * (command == "map"))
    assert result.exit_code == 2
    assert "bad.c:2:1: use of undeclared identifier 'missing'" in result.stderr
    assert good.read_text() == text


@pytest.mark.parametrize(
    ("name", "text", "arguments", "words"),
    [
        ("solver.F90", "end", ["solver.F90"], "solver.F90 is Fortran"),
        ("a.c", "", ["absent.c"], "absent.c"),
        ("a.c", "", [], "give the program's"),
        ("a.c", "", ["a.c", "-i", "-o", "out"], "exclude each other"),
        ("a.c", "", ["a.c", "-p", "."], "compile_commands.json does not exist"),
        ("compile_commands.json", "[{}]", ["-p", "."], "not a compilation database"),
        ("a.c", "void f(int a) {\n#pragma omp target map(a\n;}", ["a.c"], "a.c:2:1: the paren"),
        ("a.c", "void f(int a) {\n#pragma omp target mapp(a)\n;}", ["a.c"], "mapp is not a"),
        ("a.c", "void f(int a) {\r#pragma omp target\r;}", ["a.c"], "a.c"),
        ("a.c", '#include "absent.h"', ["a.c"], "after `--`"),
    ],
)
def test_bad_input_is_refused_briefly(tmp_path, monkeypatch, name, text, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(text)
    result = offloom("map", *arguments)
    assert result.exit_code == 2
    assert words in result.stderr
    assert len(result.stderr.splitlines()) <= 10


def test_a_program_without_kernels_has_an_empty_diff(tmp_path):
    result = offloom("map", written(tmp_path, "int main(void) { return 0; }"))
    assert (result.exit_code, result.output) == (0, "")


def test_the_manuals_example_is_what_map_writes(tmp_path):
    page = (Path(__file__).parents[2] / "docs/mapping.md").read_text()
    shown = page.split("```c\n")[1].split("```")[0]
    path = tmp_path / "example.c"
    path.write_text(re.sub(r"#pragma omp target (data|update).*\n", "", shown))
    assert mapped(path).text == shown
