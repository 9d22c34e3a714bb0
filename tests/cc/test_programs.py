"""Whole programs print the same on a device as they do when gcc builds them."""

import os
from pathlib import Path

import pytest

import benchmarks
from tests.cc.generator import program

PROGRAMS = Path(__file__).with_name("programs")


def _expected(shop, gcc, source):
    shop.output(gcc, "-fopenmp", "-foffload=disable", "-w", source, "-o", "reference", "-lm")
    return shop.output("./reference")


@pytest.mark.parametrize("name", sorted(path.stem for path in PROGRAMS.glob("*.c")))
def test_the_output_is_gccs(shop, system_tool, device, name):
    source = PROGRAMS / f"{name}.c"
    built = shop.cc("--device", device, "--require-device", "-O2", "-w", source, "-lm")
    assert built.exit_code == 0, built.output
    expected = _expected(shop, system_tool("gcc"), source)
    assert shop.output("./a.out") == expected
    assert shop.output("./a.out", OMP_TARGET_OFFLOAD="disabled") == expected


@pytest.mark.parametrize("name", ["edges", "lu", "matrix_product", "n_body", "wave"])
def test_loops_that_are_optimised_for_the_cpu_give_gccs_results(shop, system_tool, name):
    source = Path(benchmarks.__file__).with_name("openmp") / f"{name}.c"
    assert shop.cc("--device", "cpu", "--emit", "made", source, "-lm").exit_code == 0
    assert "omp simd" in (shop.folder / "made" / "regions.c").read_text()
    shop.output(system_tool("gcc"), "-fopenmp", source, "-o", "reference", "-lm")
    ours, theirs = (float(shop.output(own, "13").split()[0]) for own in ("./a.out", "./reference"))
    assert ours == pytest.approx(theirs, rel=1e-6)


def test_rows_that_overlap_and_aliased_arguments_stay_right_on_the_cpu(shop):
    text = """
        static void add(int rows, int columns, int n, double *a, const double *b) {
        #pragma omp parallel for
          for (int i = 0; i < rows; i++)
            for (int j = 1; j < columns; j++) a[i * n + j] += b[i * n + j - 1];
        }
        int main(void) {
          double *a = calloc(400, 8), *b = calloc(400, 8);
          for (int i = 0; i < 400; i++) b[i] = 1;
          add(1, 300, 20, a, b);
          add(10, 40, 40, a, a);
          printf("%g %g\\n", a[39], a[399]);
        }"""
    assert shop.output(shop.build(text, device="cpu")) == "39 0\n"


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_C_PROGRAMS", 3))))
def test_a_random_program_prints_what_gccs_does(shop, system_tool, device, seed):
    source = shop.folder / "random.c"
    source.write_text(program(3 * seed + ("cpu", "opencl", "cuda").index(device)))
    built = shop.cc("--device", device, "--require-device", "-O1", "-w", source)
    assert built.exit_code == 0, built.output
    assert shop.output("./a.out") == _expected(shop, system_tool("gcc"), source)


def test_pointers_are_followed_within_the_devices_memory(shop, system_tool):
    """PoCL would follow a host's address, and Oclgrind does not."""
    source = PROGRAMS / "pointers.c"
    assert shop.cc("--device", "opencl", "-w", source).exit_code == 0
    done = shop.run(system_tool("oclgrind"), "--check-api", "./a.out")
    assert (done.stdout, done.stderr) == (_expected(shop, system_tool("gcc"), source), "")


def test_fmax_and_fmin_skip_nans_and_are_reductions_on_the_cpu(shop):
    text = """
        #include <math.h>
        int main(void) {
          static double x[1000], sticky[2] = {NAN, NAN};
          double high = -1, low = 1e9;
          for (int i = 0; i < 1000; i++) x[i] = i % 7 ? i : NAN;
        #pragma omp parallel for reduction(max: high) reduction(min: low)
          for (int i = 0; i < 1000; i++) high = fmax(high, x[i]), low = fmin(x[i], low);
        #pragma omp parallel for
          for (int k = 0; k < 2; k++) {
            double m = sticky[k];
            for (int i = 0; i < 14 * k + 1; i++) m = fmax(m, x[i]);
            sticky[k] = m;
          }
          printf("%g %g %d %g\\n", high, low, !!isnan(sticky[0]), sticky[1]);
        }"""
    program = shop.build(text, "--emit", "made", "-lm", device="cpu")
    assert shop.output(program) == "999 1 1 13\n"
    assert all(f"region_{k}(" in (shop.folder / "made" / "regions.c").read_text() for k in (0, 1))
