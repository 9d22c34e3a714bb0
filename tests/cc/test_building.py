"""`offloom cc` as a build's C compiler."""

import shlex

import pytest

LIBRARY = """
    static double weights[4] = {1, 2, 3, 4};
    double weighted(int i) { return weights[i % 4] * i; }
    void set_weight(double value) { weights[0] = value; }"""
MAIN = """
    #include "my size.h"
    double weighted(int);
    void set_weight(double), scale(double *, int);
    int main(void) {
      double out[SIZE];
      set_weight(10);
    #pragma omp parallel for
      for (int i = 0; i < SIZE; i++) out[i] = weighted(i);
      scale(out, SIZE);
      printf("%g %g\\n", out[3], out[4]);
    }"""
FOREIGN = "void scale(double *a, int n) { while (n--) a[n] *= 2; }"
MAKEFILE = """
app: main.o libweights.a foreign.o
\t$(CC) -s main.o foreign.o -L. -lweights -o $@
libweights.a: weights.o unused.o
\tar rcs $@ $^
foreign.o: foreign.c
\tgcc -c $<
%.o: %.c
\t$(CC) -std=c99 -O2 -Wall -MMD -c $<
"""


def test_make_builds_from_objects_archives_and_another_compilers_code(shop, system_tool):
    for name, text in {"main": MAIN, "weights": LIBRARY, "foreign": FOREIGN}.items():
        shop.write(text, f"{name}.c")
    shop.write("void missing(void); void unused(void) { missing(); }", "unused.c")
    (shop.folder / "my size.h").write_bytes(b"\xef\xbb\xbf/* caf\xe9 */\r\n#define SIZE 8\r\n")
    (shop.folder / "Makefile").write_text(MAKEFILE)
    compiler = shlex.join([*shop.command, "--device", "cuda", "--require-device"])
    shop.output(system_tool("make"), f"CC={compiler}")
    assert shop.output("./app") == "24 80\n"
    assert "my\\ size.h" in (shop.folder / "main.d").read_text()


def test_cc_may_name_a_script_that_calls_offloom(shop):
    """The script gives up if it is nested deeply, so that a failure here cannot run away."""
    script = shop.folder / "wrapper"
    guard = '[ ${#DEPTH} -lt 3 ] || exit 9; export DEPTH="x$DEPTH"'
    script.write_text(f'#!/bin/sh\n{guard}\nexec {shlex.join(shop.command)} "$@"\n')
    script.chmod(0o755)
    shop.output(script, "-c", shop.write("int x;"), CC=str(script))
    assert (shop.folder / "program.o").exists()


def test_the_emitted_kernels_name_the_users_lines(shop):
    text = """
        int a[9];
        int main(void) {
        #pragma omp parallel for
          for (int i = 0; i < 9; i++)
            a[i] = i;
        }"""
    program = shop.build(text, "--emit", "made")
    kernels = (shop.folder / "made" / "kernels.cu").read_text()
    assert f'#line 5 "{shop.folder}/program.c"' in kernels
    assert "__global__" in kernels
    missing = shop.run(program, OFFLOOM_DEVICE="cuda:9")
    assert missing.returncode == 70
    assert "OMP_TARGET_OFFLOAD=disabled" in missing.stderr


@pytest.mark.parametrize(("name", "word"), [("solver.cpp", "C++"), ("solver.F90", "Fortran")])
def test_other_languages_are_refused_by_name(shop, name, word):
    result = shop.cc(shop.write("", name))
    assert result.exit_code == 2
    assert word in result.stderr


def test_a_failed_build_leaves_no_output_and_spares_its_sources(shop, capfd):
    source = shop.write("int main(void) { return missing; }")
    assert shop.cc("-c", source).exit_code == 2
    assert "program.c:1:" in capfd.readouterr().err
    assert shop.cc(source, "-o", source).exit_code == 2
    assert [path.name for path in shop.folder.iterdir()] == ["program.c"]
    assert "missing" in source.read_text()
