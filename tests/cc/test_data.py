"""What moves, what mappings mean, and what happens at a pointer that leads nowhere."""

import pytest

from tests.profiling.runs import profile


def test_in_a_time_loop_only_what_the_host_touches_moves(shop):
    program = shop.build("""
        enum { N = 4096 };
        static void step(const double *from, double *to) {
        #pragma omp target teams distribute parallel for map(to: from[0:N]) map(from: to[0:N])
          for (int i = 0; i < N; i++) to[i] = from[i] + 1;
        }
        int main(void) {
          double *u = calloc(N, 8), *v = malloc(N * 8), sum = 0;
          for (int t = 0; t < 10; t++) {
            step(u, v);
            step(v, u);
            u[t] += u[N - 1];
          }
          for (int i = 0; i < N; i++) sum += u[i];
          printf("%.0f\\n", sum);
        }""")
    run = profile(shop.folder, program)
    assert run.output == f"{4096 * 20 + 110}\n"
    totals = run.report["totals"]
    assert totals["to_device"] == {"count": 10, "bytes": 8 * 4096 + 9 * 8}
    assert totals["from_device"] == {"count": 21, "bytes": 8 * 4096 + 18 * 8}
    assert (totals["launches"], run.found) == (20, [])


def test_mapped_data_has_separate_values_on_each_side(shop, accelerator):
    text = """
        int main(void) {
          int a[4] = {1, 1, 1, 1}, b[4] = {2, 2, 2, 2}, n = 5, own = 7;
        #pragma omp target data map(to: a, n) map(tofrom: b[0:4])
          {
            a[0] = n = 10;
        #pragma omp target map(to: n)
            own = a[1] = b[0] = a[0] + n;
            printf("%d %d %d, ", a[1], b[0], own);
        #pragma omp target update from(a[1:1])
        #pragma omp parallel for
            for (int i = 2; i < 4; i++) a[i] = a[0];
        #pragma omp target
            b[1] = a[2] + !!getenv("NO_SUCH_NAME");
          }
        #pragma omp target map(to: b) map(from: n)
          n = b[3] = 99;
          printf("%d %d %d %d %d %d %d\\n", a[0], a[1], a[2], b[0], b[1], b[3], n);
        }"""
    assert shop.output(shop.build(text, device=accelerator)) == "1 2 7, 10 6 10 6 1 2 99\n"


def test_libraries_and_forked_children_see_the_devices_results(shop):
    program = shop.build("""
        #include <sys/wait.h>
        #include <unistd.h>
        static char text[6];
        static int shift(int by) {
        #pragma omp parallel for
          for (int i = 0; i < 5; i++) text[i] += by;
          return 'x';
        }
        int main(void) {
          strcpy(text, "abcde");
          text[1] = shift(1);
          shift(1);
          puts(text);
          fflush(stdout);
          shift(-1);
          if (fork()) return wait(0) < 0;
          shift(-1);
          puts(text);
        }""")
    assert shop.output(program) == "cyefg\nawcde\n"


def test_pointers_that_hide_in_arguments_and_builtins_are_fetched(shop):
    program = shop.build("""
        #include <stdarg.h>
        static char text[8];
        static void step(void) {
        #pragma omp parallel for
          for (int i = 0; i < 4; i++) text[i] += text[i] ? 1 : 'a' + i;
        }
        static void say(const char *format, ...) {
          va_list values;
          va_start(values, format);
          vprintf(format, values);
        }
        static char first(int n, ...) {
          va_list values;
          va_start(values, n);
          return *va_arg(values, char *);
        }
        int main(void) {
          char *rest = text;
          step(), say("%s ", text);
          step(), putchar(first(1, text));
          step(), putchar(__atomic_load_n(text + 1, 0));
          step(), puts(strsep(&rest, "f"));
        }""")
    assert shop.output(program) == "abcd bdde\n"


FAULTS = """
    #include <assert.h>
    #include <sys/mman.h>
    int main(int argc, char **argv) {
      int way = atoi(argv[1]), *a = calloc(8, 4), *rows[2] = {a, 0}, fixed[8];
      int *unknown = mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    #pragma omp parallel for
      for (int i = 0; i < 8; i++) {
        if (way == 8) a[i + 1] = 1;
        if (way == 9) rows[i % 2][i] = 1;
        if (way == 10) unknown[i] = 1;
        if (way == 11) fixed[i - 1] = 1;
        if (way == 12) a[i] = 1 / i;
        assert(way != 13);
        if (way == 0 && i == 3) exit(3);
      }
      puts("survived");
    }"""


def test_a_fault_in_a_kernel_ends_the_program_with_its_line(shop, accelerator):
    program = shop.build(FAULTS, device=accelerator)
    for line in range(8, 14):
        done = shop.run(program, str(line))
        assert (done.returncode, done.stdout) == (70, "")
        assert f"program.c:{line}: " in done.stderr
    assert "#pragma offloom extent" in shop.run(program, "10").stderr
    assert shop.run(program, "0").returncode == 3
    assert shop.output(program, "1") == "survived\n"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('fputs("", stderr);', "`fputs`"),
        ("a[i] = depth(i);", "recursive"),
        ("struct __attribute__((packed)) { char c; int n; } p; a[i] = p.n = i;", "packed"),
        ("a[i] = i + 0.5L;", "long double"),
        ("{\n#pragma omp task\n a[i] = i; }", "`task`"),
    ],
)
def test_a_region_that_a_device_cannot_run_stays_on_the_host(shop, body, reason):
    text = f"""int a[9], b[9];
        static int depth(int n) {{ return n ? 1 + depth(n - 1) : 0; }}
        int main(void) {{
        #pragma omp parallel for
          for (int i = 0; i < 9; i++) a[i] = b[i] = i;
        #pragma omp parallel for
          for (int i = 0; i < 9; i++) {{ b[i] *= 2; {body} }}
        #pragma omp parallel for
          for (int i = 0; i < 9; i++) a[i] += b[i];
          printf("%d\\n", a[8]);
        }}"""
    assert shop.output(shop.build(text)) == "24\n"
    (remark,) = shop.result.stderr.splitlines()
    assert "program.c:6: remark: this runs on the host" in remark
    assert reason in remark
    strict = shop.cc("--device", "cuda", "--require-device", "program.c", "-o", "strict")
    assert (strict.exit_code, (shop.folder / "strict").exists()) == (2, False)
