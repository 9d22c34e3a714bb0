"""Accesses that are easy to overlook. Each program has one way in which the host sees its data."""

import pytest

from tests.mapping.commands import offloom, written

KERNEL = """
          KERNEL
          for (int i = 0; i < 100; i++) a[i] = i + 1;
"""

IN_C = {
    "variable arguments": """
        #include <stdarg.h>
        static void report(int count, ...) {
          va_list arguments;
          va_start(arguments, count);
          show(va_arg(arguments, double *), 100);
          va_end(arguments);
        }
        int main(void) { double a[100]; @ report(1, a); }""",
    "a cleanup function": """
        static void report(double **p) { show(*p, 100); }
        int main(void) { __attribute__((cleanup(report))) double *a = malloc(800); @ }""",
    "a handler at exit": """
        static double a[100];
        static void report(void) { show(a, 100); }
        int main(void) { atexit(report); @ }""",
    "a comparison that qsort calls": """
        static double a[100];
        static int by_key(const void *x, const void *y) { return a[*(int *)y] - a[*(int *)x]; }
        int main(void) { int keys[3] = {1, 3, 2}; @ qsort(keys, 3, 4, by_key); return keys[0]; }""",
    "a union and a cast": """
        int main(void) {
          union { double *real; long *whole; } view = {malloc(800)};
          double *a = view.real; @
          printf("%lx\\n", view.whole[5]);
        }""",
    "a jump in a macro": """
        #define REQUIRE(c) do { if (!(c)) goto done; } while (0)
        int main(int argc, char **argv) {
          double *a = NULL;
          REQUIRE(argc < 9);
          a = calloc(100, sizeof *a);
          for (int t = 0; t < 9; t++) { REQUIRE(t < 2 + argc); @ }
        done: if (a) show(a, 100);
        }""",
    "the size of a type with a length": """
        int main(int argc, char **argv) {
          int n = 10 * argc;
          double (*rows)[n] = malloc(sizeof(double[n][n])), *a = rows[0]; @
          show(rows[0], n * n);
        }""",
}
IN_CPP = {
    "structured bindings": """
        struct Ends { double first, last; };
        static Ends ends(const double *a) { return {a[0], a[99]}; }
        int main() { double a[100]; @ auto [first, last] = ends(a); printf("%g", first+last); }""",
    "initial values in headers": """
        int main() {
          double a[100]; @
          auto held = [value = a[10]] { return value; };
          static int first = a[20];
          switch (int chosen = a[30]; chosen) { case 31: printf("%g %d\\n", held(), first); }
        }""",
    "a pointer in a map": """
        #include <map>
        int main() {
          double *a = new double[100];
          std::map<int, double *> fields;
          fields[7] = a; @
          show(fields[7], 100);
        }""",
    "a global's destructor and an inherited constructor": """
        struct Base { double *data; Base(int n) : data(new double[n]) {} };
        struct Log : Base { using Base::Base; ~Log() { show(data, 100); } } kept(100);
        int main() { double *a = kept.data; @ }""",
}


@pytest.mark.parametrize("way", [*IN_C, *IN_CPP])
def test_the_host_gets_what_it_reads_by(moves, way):
    text, name = (IN_C[way], "program.c") if way in IN_C else (IN_CPP[way], "program.cpp")
    assert 0 < moves(text.replace("@", KERNEL), name=name)[1] <= 800


def test_a_write_to_part_of_a_number_is_seen(moves):
    assert moves("""
        int main(void) {
          double _Complex z[50] = {1};
          KERNEL
          for (int i = 0; i < 50; i++) __imag__ z[i] = i;
          show((double *)z, 100);
        }""") == (800, 800)


def test_structs_that_swap_take_their_arrays_with_them(moves):
    assert moves("""
        typedef struct { int n; double *data; } Grid;
        static Grid *made(int n) {
          Grid *grid = malloc(sizeof *grid);
          *grid = (Grid){n, calloc(n, sizeof(double))};
          return grid;
        }
        int main(int argc, char **argv) {
          Grid *old = made(100 * argc), *new = made(100 * argc);
          for (int t = 0; t < 7; t++) {
            double *from = old->data, *to = new->data;
            int n = old->n;
            KERNEL
            for (int i = 0; i < n; i++) to[i] = from[n - 1 - i] + i;
            Grid *held = old;
            old = new;
            new = held;
          }
          show(old->data, old->n);
        }""") == (800, 800)


def test_three_levels_of_pointers_are_attached(moves):
    text = """
        int main(int argc, char **argv) {
          int n = atoi(argv[1]);
          double ***u = malloc(n * sizeof *u);
          for (int i = 0; i < n; i++) {
            u[i] = malloc(n * sizeof **u);
            for (int j = 0; j < n; j++) u[i][j] = calloc(n, sizeof(double));
          }
          for (int t = 0; t < 3; t++) {
            KERNEL
            for (int i = 0; i < n; i++) u[i][i][i] += t;
          }
          for (int i = 0; i < n; i++) show(u[i][i], n);
        }"""
    to, back = moves(text, ["4"], ["0"])
    assert to <= 8 * (64 + 16 + 4) and back <= 8 * 64


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#include <setjmp.h>\njmp_buf there;\nint main(void) { longjmp(there, 1); }", "longjmp"),
        ("int main(int n, char **v) { goto in; while (n--) { in: puts(*v); } }", "goto"),
    ],
)
def test_control_flow_that_cannot_be_followed_is_refused_with_its_line(tmp_path, text, words):
    result = offloom("map", written(tmp_path, text))
    assert result.exit_code == 2
    assert words in result.stderr and "program.c:" in result.stderr
