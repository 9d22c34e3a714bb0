"""`map` on programs that already have mappings, or clauses that bear on them."""

from tests.mapping.commands import line_of, mapped, offloom, written

ROW = 800
LOOP = """
    int main(int argc, char **argv) {{
      double *a = calloc(100, sizeof *a), *b = calloc(100, sizeof *b);
      int choice = argc > 1 ? atoi(argv[1]) : 0;
      {before}
      for (int t = 0; t < 5; t++) {{
        KERNEL {first}
        for (int i = 0; i < 100; i++) a[i] += i;
        KERNEL {second}
        for (int i = 0; i < 100; i++) b[i] += a[i];
      }}
      {after}
      show(b, 100);
    }}"""


def loop(first="", second=None, before="", after=""):
    second = first if second is None else second
    return LOOP.format(first=first, second=second, before=before, after=after)


def test_mappings_on_each_kernel_are_hoisted(moves):
    assert moves(loop("map(tofrom: a[0:100], b[0:100]) map(to: choice)")) == (2 * ROW, ROW)
    assert "choice)" not in moves.result.text


def test_a_mapping_that_is_as_good_is_left_byte_for_byte(tmp_path):
    text = loop(before="#pragma omp target data map( to:a[:100] )  map(b[ 0:100]) // mine")
    result = offloom("map", written(tmp_path, text))
    assert (result.exit_code, result.output) == (0, "")


def test_a_mapping_that_reads_stale_data_is_mended_with_a_note(moves):
    assert moves(loop(before="#pragma omp target data map(to: a[:100], b[:100])")) == (2 * ROW, ROW)
    assert "stale `b`" in moves.result.notes


def test_kernels_that_do_not_wait_keep_their_data_until_the_taskwait(moves):
    text = loop("nowait depend(inout: a[0])", after="#pragma omp taskwait")
    assert moves(text) == (2 * ROW, ROW)


def test_an_if_clause_goes_onto_the_data_directives(moves):
    assert moves(loop("if(target: choice > 1)"), ["2"], ["0"]) == (2 * ROW, ROW)
    assert "if(1 < choice)" in moves.result.text


def test_a_kernel_that_may_stay_on_the_host_gets_updates_for_that_case(moves):
    assert moves(loop("", "if(target: choice)"), ["1"], ["0"]) == (2 * ROW, ROW)


def test_a_device_clause_goes_onto_the_data_directives(moves):
    assert moves(loop("device(choice)"), ["1"]) == (2 * ROW, ROW)


def test_kernels_on_different_devices_pass_data_through_the_host(moves):
    moves(loop("device(0)", "device(1)"))
    assert "different devices" in moves.result.notes


def test_declare_target_variables_get_updates_and_no_maps(moves):
    assert moves("""
        #pragma omp declare target
        double weights[100];
        static double weighted(int i) { return weights[i] * i; }
        #pragma omp end declare target
        int main(void) {
          double out[100];
          for (int t = 0; t < 4; t++) {
            weights[t] = 5;
            KERNEL
            for (int i = 0; i < 100; i++) out[i] = weighted(i);
          }
          show(out, 100);
        }""") == (4 * 8, ROW)


def test_device_pointers_are_left_alone(tmp_path):
    text = """
        #include <omp.h>
        void library_call(double *device_address);
        int main(void) {
          double *scratch = omp_target_alloc(800, 0), *a = calloc(100, 8), b[100];
          #pragma omp target data map(tofrom: a[0:100]) use_device_ptr(a)
          library_call(a);
          KERNEL is_device_ptr(scratch)
          for (int i = 0; i < 100; i++) b[i] = scratch[i] = i;
          show(b, 100);
        }"""
    result = mapped(written(tmp_path, text))
    assert "map(tofrom: a[0:100]) use_device_ptr(a)" in result.text
    assert "is_device_ptr(scratch) map(from: b)" in result.text


def test_directives_that_macros_make_get_their_mappings_beside_them(moves):
    assert moves("""
        #define OMP(x) _Pragma(#x)
        #define SPREAD teams distribute
        #define EACH(i, n) OMP(omp target parallel for) for (int i = 0; i < (n); i++)
        int main(void) {
          double *a = malloc(100 * sizeof *a), *b = malloc(100 * sizeof *b);
          EACH(i, 100) a[i] = i;
          #pragma omp target SPREAD
          for (int i = 0; i < 100; i++) b[i] = a[99 - i];
          show(b, 100);
        }""") == (0, ROW)


def test_kernels_that_host_threads_launch_share_one_mapping(moves):
    assert moves("""
        int main(void) {
          double *a = calloc(100, sizeof *a);
          #pragma omp parallel for num_threads(2)
          for (int part = 0; part < 4; part++) {
            KERNEL
            for (int i = 25 * part; i < 25 * part + 25; i++) a[i] += i;
          }
          show(a, 100);
        }""") == (ROW, ROW)


def test_an_unknown_function_may_touch_all_that_it_can_reach(tmp_path):
    text = """
        double exported[100];
        static double hidden[100];
        void observe(double *given);
        int main(void) {
          double given[100] = {0}, apart[100] = {0};
          for (int t = 0; t < 5; t++) {
            KERNEL
            for (int i = 0; i < 100; i++) apart[i] += exported[i]++ + hidden[i]++ + given[i]++;
            observe(given);
          }
          show(apart, 100);
        }"""
    lines = mapped(written(tmp_path, text)).text.split("\n")
    hoisted = "".join(line for line in lines if "omp target" in line and "data" in line)
    assert "hidden" in hoisted and "apart" in hoisted
    assert "exported" not in hoisted and "given" not in hoisted


def test_a_library_without_main_is_mapped_from_its_loops(tmp_path):
    text = """
        void smooth(double *restrict out, const double *restrict in, int n, int steps) {
          for (int t = 0; t < steps; t++) {
            KERNEL
            for (int i = 0; i < n; i++)
              out[i] += (i > 0 ? in[i - 1] : 0) + (i + 1 < n ? in[i + 1] : 0);
          }
        }"""
    text = mapped(written(tmp_path, text)).text
    assert "map(to: in[0:n]) map(tofrom: out[0:n])" in text


def test_an_extent_that_nothing_gives_is_asked_for_and_then_used(tmp_path):
    text = """
        void gather(double *y, const double *x, const int *at, int n, int m) {{
          for (int t = 0; t < 3; t++) {{
            KERNEL {}
            for (int i = 0; i < n; i++) y[i] += x[at[i]];
          }}
        }}"""
    path = written(tmp_path, text.format(""))
    result = offloom("map", path, "-i")
    assert result.exit_code == 2
    assert f"program.c:{line_of(path, 'omp target')}" in result.stderr
    assert "x[0:COUNT]" in result.stderr
    assert "map(" not in path.read_text()
    hoisted = mapped(written(tmp_path, text.format("map(tofrom: x[0:m])"))).text
    assert hoisted.index("x[0:m]") < hoisted.index("for (int t")


def test_a_global_that_a_device_function_uses_must_be_declared(tmp_path):
    text = """
        double table[100];
        static double look_up(int i) { return table[i]; }
        int main(void) {
          double a[100];
          table[3] = 1;
          KERNEL
          for (int i = 0; i < 100; i++) a[i] = look_up(i);
          show(a, 100);
        }"""
    result = offloom("map", written(tmp_path, text))
    assert result.exit_code == 2
    assert "declare target(table)" in result.stderr


def test_the_last_value_of_a_lastprivate_variable_reaches_the_host(moves):
    moves("""
        int main(void) {
          double last = -1, a[4] = {1, 2, 3, 4}, sum = 0;
          for (int t = 0; t < 2; t++) {
            KERNEL lastprivate(last) map(tofrom: last, a)
            for (int i = 0; i < 4; i++) { last = a[i]; a[i] += 1; }
            sum += last;
          }
          show(&sum, 1);
        }""")


def test_the_counter_of_a_simd_loop_reaches_the_host(moves):
    moves("""
        int main(void) {
          int i = 0;
          double a[4] = {0}, sum = 0;
          for (int t = 0; t < 2; t++) {
            #pragma omp target simd map(tofrom: i, a)
            for (i = 0; i < 4; i++) a[i] += 1;
            sum += i;
          }
          show(&sum, 1);
        }""")
