"""The harness tells wrong mappings from right ones. An argument picks one of the cases below."""

import pytest

from tests.mapping.offload import BuildError, Copy

CASES = {
    "right": """
        #pragma omp target teams distribute parallel for map(to: heap[0:N]) map(from: stack[2:8])
        for (int i = 2; i < 10; i++) stack[i] = 2 * heap[i];""",
    "unmapped heap": "#pragma omp target\n heap[0] = 5;",
    "unmapped stack": "double *p = stack;\n #pragma omp target\n p[0] = 5;",
    "unmapped global": "double *p = global;\n #pragma omp target\n p[0] = 5;",
    "unmapped in memset": "#pragma omp target\n memset(heap, 0, 16);",
    "unmapped in an atomic": "#pragma omp target\n #pragma omp atomic\n heap[0] += 1;",
    "unmapped without waiting": """
        double *p = stack;
        #pragma omp target nowait
        p[0] = 5;
        #pragma omp taskwait""",
    "unmapped row": "double *rows[] = {heap};\n #pragma omp target map(rows)\n rows[0][0] = 5;",
    "section ends early": """
        #pragma omp target teams distribute parallel for map(heap[0:N - 1])
        for (int i = 0; i < N; i++) heap[i] += 1;""",
    "section starts late": """
        #pragma omp target teams distribute parallel for map(stack[1:N - 1])
        for (int i = 0; i < N; i++) stack[i] += 1;""",
    "unmapped after a release": """
        double *p = heap;
        #pragma omp target data map(heap[0:N]) use_device_ptr(p)
        global_pointer = p;
        p = global_pointer;
        #pragma omp target is_device_ptr(p)
        p[0] = 5;""",
    "missing to": """
        #pragma omp target map(heap[0:N])
        heap[0] += 0;
        #pragma omp target map(from: heap[0:N])
        heap[0] += 0;""",
    "missing from": "#pragma omp target map(to: heap[0:N])\n heap[0] = 5;",
    "missing wait": "#pragma omp target map(heap[0:N]) nowait\n heap[0] = 5;",
    "missing update": "declared[0] = 5;\n #pragma omp target\n global[0] = declared[0];",
    "missing exit": "#pragma omp target enter data map(to: heap[0:N])",
    "own memory": """
        double sum = 0;
        #pragma omp target teams distribute parallel for reduction(+: sum) firstprivate(stack) \\
            num_teams(2) num_threads(2) schedule(dynamic)
        for (int i = 0; i < N; i++) {
          double local[2] = {1, 2}, *block = malloc(8);
          *block = stack[i] + local[i % 2] + declared[i] + "text"[i % 4];
          sum += *block;
          free(block);
        }
        #pragma omp target map(heap[0:N]) nowait
        #pragma omp parallel num_threads(2)
        #pragma omp single
        #pragma omp taskloop
        for (int i = 0; i < N; i++) heap[i] += sum;
        #pragma omp taskwait""",
    "device routines": """
        double *p = omp_target_alloc(8, 0);
        omp_target_memcpy(p, heap, 8, 0, 24, 0, omp_get_initial_device());
        #pragma omp target is_device_ptr(p)
        global[0] = *p;
        omp_target_free(p, 0);""",
    "global pointer": """
        global_pointer = heap;
        #pragma omp target map(global_pointer[0:N])
        global_pointer[0] = 5;""",
    "on the host": "#pragma omp target if(0)\n heap[0] = 5;",
}

BRANCHES = "\n".join(
    f'if (!strcmp(argv[1], "{name}")) {{\n{body}\n}}' for name, body in CASES.items()
)
SOURCE = f"""
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define N 10
double global[N], *global_pointer;
#pragma omp declare target
double declared[N];
#pragma omp end declare target

int main(int argc, char **argv) {{
  double stack[N], *heap = malloc(sizeof stack), sum = 0;
  for (int i = 0; i < N; i++) stack[i] = heap[i] = global[i] = i;
  {BRANCHES}
  for (int i = 0; i < N; i++) sum += stack[i] + heap[i] + global[i];
  printf("%g\\n", sum);
  #pragma omp taskwait
}}
"""


@pytest.fixture(scope="module")
def offloaded(toolchain):
    return toolchain.offloaded(SOURCE)


@pytest.fixture(scope="module")
def difference(toolchain, offloaded):
    serial = toolchain.serial(SOURCE)
    return lambda case: offloaded.run(case).difference_from(serial.run(case))


@pytest.mark.parametrize(
    "case", ["right", "own memory", "device routines", "global pointer", "on the host"]
)
def test_a_right_program_agrees_with_its_serial_build(difference, case):
    assert difference(case) is None


@pytest.mark.parametrize("case", [c for c in CASES if c.startswith(("unmapped", "section"))])
def test_a_kernel_that_leaves_the_mapped_memory_is_stopped(offloaded, case):
    assert "unmapped bytes" in offloaded.run(case).fault


@pytest.mark.parametrize("case", ["missing from", "missing wait", "missing update"])
def test_stale_data_shows_in_the_output(difference, case):
    assert difference(case).startswith("prints")


def test_memory_that_was_never_sent_holds_poison(offloaded):
    assert float(offloaded.run("missing to").output) > 1e300


def test_what_stays_mapped_is_named(difference):
    assert difference("missing exit") == "leaves heap[0:10] mapped"


def test_copies_allocations_and_launches_are_counted(offloaded):
    run = offloaded.run("right")
    assert run.to_device == (Copy("heap[0:10]", 80),)
    assert (run.bytes_to_device, run.bytes_from_device) == (80, 64)
    assert (sorted(run.allocations), run.launches, run.errors) == ([64, 80], 1, "")


def test_cxx_is_monitored_too(toolchain, tmp_path):
    source = tmp_path / "vector.cpp"
    source.write_text("""
        int main() {
          int *p = new int[4]();
          #pragma omp target
          p[0] = 1;
        }""")
    assert "unmapped bytes" in toolchain.offloaded(source).run().fault


def test_a_program_that_does_not_compile_raises_the_compilers_message(toolchain):
    with pytest.raises(BuildError, match="undeclared identifier"):
        toolchain.serial("int main(void) { return missing; }")
