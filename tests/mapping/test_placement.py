"""`map` on C: the program stays right on a strict device, and moves the fewest bytes."""

import pytest

from tests.mapping.commands import mapped, written

ROW = 800
"""The bytes of 100 doubles."""
POINTER = 8


def test_two_names_for_one_array_share_one_mapping(moves):
    assert moves("""
        int main(void) {
          double a[100], *p = a + 50;
          for (int i = 0; i < 100; i++) a[i] = i;
          KERNEL
          for (int i = 0; i < 50; i++) p[i] += 1;
          KERNEL
          for (int i = 0; i < 100; i++) a[i] *= 2;
          show(a, 100);
        }""") == (ROW, ROW)


def test_what_the_host_writes_now_and_then_is_sent_only_then(moves):
    assert moves("""
        int main(void) {
          double a[100] = {0}, force[100] = {0};
          for (int t = 0; t < 12; t++) {
            if (t % 6 == 5) for (int i = 0; i < 100; i++) force[i] = t + i;
            KERNEL
            for (int i = 0; i < 100; i++) a[i] += force[i];
          }
          show(a, 100);
        }""") == (4 * ROW, ROW)


def test_one_element_that_the_host_touches_moves_alone(moves):
    assert moves("""
        int main(void) {
          double *u = calloc(100, sizeof *u);
          for (int t = 0; t < 10; t++) {
            u[t] = t;
            KERNEL
            for (int i = 0; i < 100; i++) u[i] += 1;
            printf("%g\\n", u[99 - t]);
          }
        }""") == (ROW + 10 * 8, 10 * 8)


def test_a_row_that_the_host_reads_moves_as_a_row(moves):
    assert moves("""
        double grid[20][100];
        int main(void) {
          for (int t = 0; t < 5; t++) {
            KERNEL collapse(2)
            for (int i = 0; i < 20; i++)
              for (int j = 0; j < 100; j++) grid[i][j] = i * t + j;
            show(grid[t], 100);
          }
        }""") == (0, 5 * ROW)


def test_output_in_a_helper_comes_back_only_when_it_is_printed(moves):
    assert moves("""
        static void report(const double *u, int n, int step) {
          if (step % 10) return;
          show(u, n);
        }
        int main(void) {
          double *u = calloc(100, sizeof *u);
          for (int t = 0; t < 30; t++) {
            KERNEL
            for (int i = 0; i < 100; i++) u[i] += i;
            report(u, 100, t);
          }
        }""") == (ROW, 3 * ROW)


def test_a_partial_write_leaves_the_rest_to_the_host(moves):
    text = """
        int main(int argc, char **argv) {
          int n = atoi(argv[1]);
          double *a = malloc(n * sizeof *a);
          for (int i = 0; i < n; i++) a[i] = 7;
          KERNEL
          for (int i = 1; i < n - 1; i++) a[i] = i;
          show(a, n);
        }"""
    assert moves(text, ["100"], ["1"], ["0"]) == (0, ROW - 16)


def test_a_conditional_write_needs_the_old_values(moves):
    assert moves("""
        int main(void) {
          double a[100];
          for (int i = 0; i < 100; i++) a[i] = 7;
          KERNEL
          for (int i = 0; i < 100; i++) if (i % 3) a[i] = i;
          show(a, 100);
        }""") == (ROW, ROW)


def test_a_loop_that_may_not_run_does_not_bring_back_garbage(moves):
    text = """
        int main(int argc, char **argv) {
          double *a = calloc(100, sizeof *a);
          for (int t = 0; t < atoi(argv[1]); t++) {
            KERNEL
            for (int i = 0; i < 100; i++) a[i] = i + t;
          }
          show(a, 100);
        }"""
    assert moves(text, ["5"], ["0"]) == (ROW, ROW)


@pytest.mark.parametrize("steps", ["7", "8"])
def test_of_two_buffers_that_swap_one_goes_over_and_one_comes_back(moves, steps):
    text = """
        static void step(const double *from, double *to, int n) {
          KERNEL
          for (int i = 0; i < n; i++) to[i] = from[(i + 1) % n] + 1;
        }
        int main(int argc, char **argv) {
          int n = 100, steps = atoi(argv[1]);
          double *old = malloc(n * sizeof *old), *new = malloc(n * sizeof *new);
          for (int i = 0; i < n; i++) old[i] = i;
          for (int t = 0; t < steps; t++) {
            step(old, new, n);
            double *held = old;
            old = new;
            new = held;
          }
          show(old, n);
          free(old);
          free(new);
        }"""
    assert moves(text, [steps], ["0"]) == (ROW, ROW)


def test_buffers_chosen_from_a_table_stay_on_the_device(moves):
    to, back = moves("""
        int main(void) {
          double *buffers[2] = {calloc(100, 8), calloc(100, 8)};
          for (int t = 0; t < 9; t++) {
            double *from = buffers[t % 2], *to = buffers[1 - t % 2];
            KERNEL
            for (int i = 0; i < 100; i++) to[i] = from[99 - i] + i;
          }
          show(buffers[1], 100);
        }""")
    assert to <= 2 * ROW and back == ROW


def test_a_function_called_with_different_arrays_serves_each(moves):
    assert moves("""
        static void add(double *to, const double *from, int n) {
          KERNEL
          for (int i = 0; i < n; i++) to[i] += from[i];
        }
        int main(void) {
          double a[100] = {1}, b[100] = {2}, c[50] = {3}, d[50] = {4};
          for (int t = 0; t < 4; t++) {
            add(a, b, 100);
            add(b, a, 100);
          }
          add(c, d, 50);
          show(a, 100);
          show(c, 50);
        }""") == (3 * ROW, ROW + ROW // 2)


def test_a_solver_called_twice_keeps_its_data_over_its_own_loop(moves):
    assert (
        moves("""
        static void solve(double *x, int n) {
          double *work = malloc(n * sizeof *work), norm;
          do {
            norm = 0;
            KERNEL
            for (int i = 0; i < n; i++) work[i] = x[i] / 2;
            KERNEL reduction(+: norm)
            for (int i = 0; i < n; i++) norm += x[i] = work[i];
          } while (norm > 40);
          free(work);
        }
        int main(void) {
          double a[100], b[50];
          for (int i = 0; i < 100; i++) a[i] = b[i / 2] = 4;
          solve(a, 100);
          solve(b, 50);
          show(a, 100);
          show(b, 50);
        }""")
        == (ROW + ROW // 2 + 7 * 8,) * 2
    )


def test_a_global_that_another_file_changes_is_brought_up_to_date(moves):
    other = """
        double table[100], untouched[100];
        void smooth(void) { for (int i = 1; i < 100; i++) table[i] += table[i - 1]; }"""
    text = """
        extern double table[100], untouched[100];
        void smooth(void);
        int main(void) {
          KERNEL
          for (int i = 0; i < 100; i++) table[i] = untouched[i] = 1;
          smooth();
          KERNEL
          for (int i = 0; i < 100; i++) untouched[i] += table[i];
          show(untouched, 100);
        }"""
    assert moves(text, others=[("other.c", other)]) == (ROW - 8, 2 * ROW)


def test_a_field_of_a_struct_moves_without_its_neighbours(moves):
    assert moves("""
        struct state { int steps; double hot[100], cold[100]; };
        int main(void) {
          struct state *s = calloc(1, sizeof *s);
          for (int t = 0; t < 4; t++) {
            KERNEL
            for (int i = 0; i < 100; i++) s->hot[i] += i;
            s->cold[s->steps++] = 1;
          }
          show(s->hot, 100);
          show(s->cold, 100);
        }""") == (ROW, ROW)


def test_pointers_in_a_struct_are_attached(moves):
    to, back = moves("""
        typedef struct { int n; double *u, *v; } Field;
        static Field *made(int n) {
          Field *f = malloc(sizeof *f);
          if (!f) return NULL;
          f->n = n;
          f->u = calloc(n, sizeof(double));
          f->v = malloc(n * sizeof(double));
          return f;
        }
        static void advance(Field *f) {
          KERNEL
          for (int i = 0; i < f->n; i++) f->v[i] = f->u[i] += i;
        }
        int main(int argc, char **argv) {
          Field *f = made(argc * 100);
          for (int t = 0; t < 5; t++) advance(f);
          show(f->v, f->n);
        }""")
    assert (to, back) == (ROW + 24 + 2 * POINTER, ROW)


@pytest.mark.parametrize(
    "rows",
    [
        "for (int r = 0; r < 4; r++) m[r] = malloc(25 * sizeof **m);",
        "double *all = malloc(100 * sizeof *all); for (int r = 0; r < 4; r++) m[r] = all + r * 25;",
        "m[0] = malloc(100 * sizeof **m); for (int r = 1; r < 4; r++) m[r] = m[0] + r * 25;",
        "m[0] = malloc(100 * sizeof **m); for (int r = 1; r < 4; r++) m[r] = m[r - 1] + 25;",
    ],
    ids=["apart", "in one block", "in the first", "each after the last"],
)
def test_rows_behind_a_table_of_pointers_are_mapped_and_attached(moves, rows):
    assert moves(f"""
        int main(void) {{
          double **m = malloc(4 * sizeof *m);
          {rows}
          for (int r = 0; r < 4; r++) for (int c = 0; c < 25; c++) m[r][c] = r + c;
          for (int t = 0; t < 3; t++) {{
            KERNEL collapse(2)
            for (int r = 0; r < 4; r++) for (int c = 0; c < 25; c++) m[r][c] *= 2;
          }}
          for (int r = 0; r < 4; r++) show(m[r], 25);
        }}""") == (ROW + 4 * POINTER, ROW)


def test_rows_of_different_lengths_each_get_their_own(moves):
    to, back = moves("""
        struct row { int n; double *values; };
        int main(void) {
          struct row *rows = malloc(4 * sizeof *rows);
          for (int r = 0; r < 4; r++) {
            rows[r].n = 10 * (r + 1);
            rows[r].values = calloc(rows[r].n, sizeof(double));
          }
          KERNEL
          for (int r = 0; r < 4; r++)
            for (int c = 0; c < rows[r].n; c++) rows[r].values[c] += r + c;
          for (int r = 0; r < 4; r++) show(rows[r].values, rows[r].n);
        }""")
    assert (to, back) == (ROW + 4 * 16 + 4 * POINTER, ROW)


def test_indirect_accesses_take_their_extent_from_the_allocation(moves):
    assert moves("""
        static void *reserve(size_t bytes) {
          void *p = malloc(bytes);
          if (!p) exit(1);
          return p;
        }
        static void gather(double *y, const double *x, const int *at, int n) {
          KERNEL
          for (int i = 0; i < n; i++) y[i] = x[at[i]];
        }
        int main(int argc, char **argv) {
          int n = 50 * argc, m = 100 * argc;
          double *x = reserve(m * sizeof *x), *y = reserve(n * sizeof *y);
          int *at = reserve(n * sizeof *at);
          for (int i = 0; i < m; i++) x[i] = i, at[i / 2] = i;
          gather(y, x, at, n);
          show(y, n);
        }""") == (ROW + 200, ROW // 2)


def test_arrays_of_variable_length_are_followed_through_calls(moves):
    assert moves("""
        static void fill(int n, int m, double a[n][m]) {
          KERNEL collapse(2)
          for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) a[i][j] = i * j;
        }
        int main(int argc, char **argv) {
          int n = 4 * argc, m = 25 * argc;
          double (*a)[m] = malloc(n * sizeof *a);
          for (int t = 0; t < 3; t++) fill(n, m, a);
          show(a[0], n * m);
        }""") == (0, ROW)


@pytest.mark.parametrize("way_out", ["break", "goto done", "return show(a, 100), 0", "exit(0)"])
def test_an_early_exit_leaves_nothing_behind(moves, way_out):
    text = f"""
        static int run(double *a, int last) {{
          for (int t = 0; t < 9; t++) {{
            KERNEL
            for (int i = 0; i < 100; i++) a[i] += i;
            if (t == last) {way_out};
          }}
        done:
          return 1;
        }}
        int main(int argc, char **argv) {{
          double a[100] = {{0}};
          if (run(a, atoi(argv[1]))) show(a, 100);
        }}"""
    runs = [["20"]] + [["3"]] * (way_out != "exit(0)")
    assert moves(text, *runs) == (ROW, ROW)


def test_recursion_on_one_array_moves_it_once(moves):
    assert moves("""
        static void halves(double *a, int n) {
          if (n < 30) {
            KERNEL
            for (int i = 0; i < n; i++) a[i] += i;
            return;
          }
          halves(a, n / 2);
          halves(a + n / 2, n - n / 2);
        }
        int main(void) {
          double a[100] = {0};
          halves(a, 100);
          show(a, 100);
        }""") == (ROW, ROW)


def test_recursion_with_new_arrays_at_each_level_is_right(moves):
    moves("""
        static void cycle(double *fine, int n) {
          if (n < 4) return;
          double *coarse = malloc(n / 2 * sizeof *coarse);
          KERNEL
          for (int i = 0; i < n / 2; i++) coarse[i] = fine[2 * i] + 1;
          cycle(coarse, n / 2);
          KERNEL
          for (int i = 0; i < n / 2; i++) fine[2 * i] += coarse[i];
          free(coarse);
        }
        int main(void) {
          double a[64] = {0};
          for (int t = 0; t < 2; t++) cycle(a, 64);
          show(a, 64);
        }""")


def test_a_function_pointer_may_lead_to_a_kernel_or_to_the_host(moves):
    text = """
        static void there(double *a) {
          KERNEL
          for (int i = 0; i < 100; i++) a[i] += i;
        }
        static void here(double *a) { a[3] *= 2; }
        int main(int argc, char **argv) {
          void (*const stages[])(double *) = {there, here};
          double a[100] = {0};
          for (int t = 0; t < 6; t++) stages[t == atoi(argv[1])](a);
          show(a, 100);
        }"""
    assert moves(text, ["2"], ["0"], ["9"]) == (ROW + 8, ROW + 8)


def test_library_functions_move_only_what_they_touch(moves):
    assert moves("""
        int main(void) {
          double a[100], saved[50];
          memset(a, 0, sizeof a);
          for (int t = 0; t < 2; t++) {
            KERNEL
            for (int i = 0; i < 100; i++) a[i] += i;
            memcpy(saved, a + 50, sizeof saved);
            show(saved, 50);
          }
        }""") == (ROW, ROW)


def test_a_null_pointer_that_is_never_used_is_never_copied(moves):
    text = """
        int main(int argc, char **argv) {
          double a[100] = {0}, *weights = NULL;
          if (atoi(argv[1])) weights = calloc(100, sizeof *weights);
          for (int t = 0; t < 3; t++) {
            KERNEL
            for (int i = 0; i < 100; i++) a[i] += weights ? weights[i] + 2 : 1;
          }
          show(a, 100);
        }"""
    assert moves(text, ["1"], ["0"]) == (2 * ROW, ROW)


def test_a_block_that_grows_is_mapped_anew(moves):
    moves("""
        int main(void) {
          double *a = NULL;
          for (int n = 10; n < 50; n += 10) {
            a = realloc(a, n * sizeof *a);
            for (int i = n - 10; i < n; i++) a[i] = i;
            KERNEL
            for (int i = 0; i < n; i++) a[i] *= 2;
          }
          show(a, 40);
        }""")


def test_a_flag_that_a_kernel_sets_reaches_the_host(moves):
    assert moves("""
        int main(void) {
          double a[100] = {[40] = 1};
          int found = 0;
          KERNEL
          for (int i = 0; i < 100; i++) if (a[i] > 0) found = i;
          printf("%d\\n", found);
        }""") == (ROW + 4, 4)
    assert "the output may change" in moves.result.notes


def test_a_kernels_scratch_scalar_stays_private(moves):
    moves("""
        int main(void) {
          double a[100] = {0}, held;
          int i, j;
          for (int t = 0; t < 2; t++) {
            #pragma omp target teams distribute
            for (i = 0; i < 100; i++)
              for (j = 0; j < 3; j++) { held = a[i] + j; a[i] = held; }
          }
          for (i = 0; i < 1; i++) show(a, 100);
        }""")
    assert not any("held" in line for line in moves.result.text.split("\n") if "pragma" in line)


def test_sections_keep_the_programs_own_names(moves):
    moves("""
        #define WIDTH 25
        int main(void) {
          int height = 4;
          double *a = malloc(height * WIDTH * sizeof *a);
          KERNEL
          for (int i = 0; i < height * WIDTH; i++) a[i] = i;
          show(a, 100);
        }""")
    assert "height * WIDTH])" in moves.result.text


@pytest.mark.parametrize("side", ["", "#pragma omp target"])
def test_a_loop_that_fills_an_array_and_reads_ahead_in_it_sees_the_old_values(moves, side):
    moves(f"""
        int main(void) {{
          double a[4] = {{5, 6, 7, 8}}, b[4];
          {"" if side else "KERNEL"}
          for (int i = 0; i < 4; i++) a[i] += 5;
          {side}
          for (int i = 0; i < 4; i++) {{ a[i] = 1; b[i] = a[3 - i]; }}
          show(b, 4);
        }}""")


def test_a_length_is_not_divided_out_where_the_divisor_may_be_zero(moves):
    text = """
        int main(int argc, char **argv) {
          int n = argc - 1;
          double a[32] = {0};
          for (int t = 0; t < 2; t++) {
            if (n > 0) {
              KERNEL
              for (int i = 0; i < 32 / n; i++) a[i] += 1;
            }
          }
          show(a, 32);
        }"""
    moves(text, [], ["x", "y"])


def test_an_optional_argument_is_mapped_only_where_it_is_given(moves):
    moves("""
        static void weigh(double *out, const double *weights, int n) {
          KERNEL
          for (int i = 0; i < n; i++) out[i] += weights ? weights[i] : 1;
        }
        int main(void) {
          double *out = calloc(4, sizeof *out), *weights = calloc(4, sizeof *weights);
          weigh(out, weights, 4);
          weigh(out, NULL, 4);
          show(out, 4);
        }""")


@pytest.mark.parametrize(
    ("function", "call"),
    [
        (
            """void step(double *out, const double *in, int n) {
                 KERNEL
                 for (int i = 0; i < n; i++) out[i] = in[i] + 1;
               }""",
            "step(shared, shared, 4)",
        ),
        (
            """void step(double *out, const double *in, int n) {
                 for (int t = 0; t < 2; t++) {
                   KERNEL
                   for (int i = 0; i < 4; i++) shared[i] += 1;
                   out[0] += 10;
                 }
               }""",
            "step(shared, NULL, 4)",
        ),
    ],
    ids=["in place", "on its own global"],
)
def test_a_library_mapped_alone_serves_callers_that_alias(toolchain, tmp_path, function, call):
    library = written(tmp_path, "double shared[4] = {1, 2, 3, 4};\n" + function, "library.c")
    declarations = "extern double shared[4]; void step(double *, const double *, int);\n"
    caller = written(tmp_path, f"{declarations}int main(void) {{ {call}; show(shared, 4); }}")
    run = toolchain.offloaded(*mapped(library).paths, caller).run()
    assert run.difference_from(toolchain.serial(library, caller).run()) is None
