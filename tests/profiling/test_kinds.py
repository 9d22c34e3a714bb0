"""Each kind of finding is planted in an OpenMP program, and found by variable, line and count."""

from tests.profiling.runs import BYTES


def test_an_input_that_is_mapped_in_a_loop_is_a_duplicate_and_a_repeated_allocation(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1), *b = ramp(2);
        #pragma omp target data map(tofrom: b[0:N])
          for (int t = 0; t < 10; t++) {
        KERNEL map(to: a[0:N])
            for (int i = 0; i < N; i++) b[i] += a[i];
          }
          show(b, N);
        }""")
    line = run.line("map(to: a")
    assert run.found == [
        ("duplicate-transfer", "a", line, 9),
        ("repeated-allocation", "a", line, 9),
    ]
    finding = run.only("duplicate-transfer")
    assert (finding["bytes"], finding["file"]) == (9 * BYTES, str(run.source))
    assert "#pragma omp target data map(to: a[0:4096])" in finding["fix"]
    assert 0 < finding["seconds"] < run.report["predicted_seconds_saved"] < run.report["seconds"]
    assert run.report["predicted_speedup"] > 1
    assert (run.status, run.report["totals"]["launches"]) == (1, 10)
    assert f"{run.source}:{line}" in run.errors
    assert finding["fix"] in run.errors


def test_a_result_that_goes_straight_back_is_a_round_trip(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1);
          for (int t = 0; t < 10; t++) {
        KERNEL map(tofrom: a[0:N])
            for (int i = 0; i < N; i++) a[i] += 1;
          }
          show(a, N);
        }""")
    line = run.line("map(tofrom")
    assert run.found == [("repeated-allocation", "a", line, 9), ("round-trip", "a", line, 9)]
    assert run.report["totals"]["allocations"] == {"count": 10, "bytes": 10 * BYTES}


def test_an_input_that_comes_back_is_a_round_trip(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1), *b = ramp(2);
        KERNEL map(tofrom: a[0:N], b[0:N])
          for (int i = 0; i < N; i++) b[i] += a[i];
          show(b, N);
        }""")
    assert run.found == [("round-trip", "a", run.line("map(tofrom"), 1)]
    assert "map(to: a[0:4096])" in run.only("round-trip")["fix"]


def test_what_no_kernel_takes_is_unused(profiled):
    run = profiled("""
        int main(void) {
          double *spare = ramp(1), *sent = ramp(2), *b = ramp(3);
        #pragma omp target data map(alloc: spare[0:N]) map(to: sent[0:N])
          {
        KERNEL map(tofrom: b[0:N])
            for (int i = 0; i < N; i++) b[i] += 1;
          }
          show(b, N);
        }""")
    line = run.line("target data")
    assert run.found == [
        ("unused-allocation", "sent", line, 1),
        ("unused-allocation", "spare", line, 1),
        ("unused-transfer", "sent", line, 1),
    ]


def test_what_a_kernel_maps_but_never_mentions_is_unused(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1), *b = ramp(2);
        KERNEL map(to: a[0:N]) map(tofrom: b[0:N])
          for (int i = 0; i < N; i++) b[i] += 1;
          show(b, N);
        }""")
    line = run.line("map(to: a")
    assert run.found == [("unused-allocation", "a", line, 1), ("unused-transfer", "a", line, 1)]


def test_a_send_that_is_overwritten_or_comes_last_is_unused(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1), *b = ramp(2);
        #pragma omp target data map(to: a[0:N]) map(tofrom: b[0:N])
          {
            for (int i = 0; i < N; i++) a[i] += 0.5;
        #pragma omp target update to(a[0:N]) // needed
        KERNEL
            for (int i = 0; i < N; i++) b[i] += a[i];
            for (int i = 0; i < N; i++) a[i] += 0.25;
        #pragma omp target update to(a[0:N]) // late
          }
          show(b, N);
        }""")
    lines = run.line("target data"), run.line("late")
    assert run.found == [("unused-transfer", "a", line, 1) for line in lines]
    assert f"overwritten at line {run.line('needed')}" in run.errors


def test_after_a_small_change_only_the_unchanged_part_is_waste(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1), *b = ramp(2);
        #pragma omp target data map(to: a[0:N]) map(tofrom: b[0:N])
          for (int t = 0; t < 6; t++) {
        KERNEL
            for (int i = 0; i < N; i++) b[i] += a[i];
            if (t == 5) break;
            if (t % 3 == 0) a[700 * t + 5] = -1;
        #pragma omp target update to(a[0:N])
          }
          show(b, N);
        }""")
    assert run.found == [("duplicate-transfer", "a", run.line("update"), 5)]
    assert 0.9 * 5 * BYTES < run.only("duplicate-transfer")["bytes"] < 5 * BYTES
    assert "update to(a[FIRST:COUNT])" in run.only("duplicate-transfer")["fix"]


def test_a_result_that_is_fetched_again_is_a_duplicate(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1);
        #pragma omp target data map(to: a[0:N])
          {
        KERNEL
            for (int i = 0; i < N; i++) a[i] += 1;
            for (int t = 0; t < 4; t++) {
        #pragma omp target update from(a[0:N])
              show(a, N);
            }
          }
        }""")
    assert run.found == [("duplicate-transfer", "a", run.line("update"), 3)]


def test_kernels_that_are_given_old_values_or_none_are_faults_and_come_first(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1), *b = ramp(2), *c = ramp(3), *spare = ramp(4);
        #pragma omp target data map(to: a[0:N], spare[0:N]) map(tofrom: b[0:N]) map(alloc: c[0:N])
          {
            for (int i = 0; i < N; i++) a[i] = -i;
        KERNEL map(to: a[0:N]) // stale
            for (int i = 0; i < N; i++) b[i] += a[i];
        KERNEL map(to: c[0:N]) // unset
            for (int i = 0; i < N; i++) b[i] += c[i];
          }
        }""")
    assert [one for one in run.found if one[0] == "stale-read"] == [
        ("stale-read", "a", run.line("stale"), 1),
        ("stale-read", "c", run.line("unset"), 1),
    ]
    kinds = [finding["kind"] for finding in run.report["findings"]]
    assert (kinds[:2], len(kinds)) == (["stale-read"] * 2, 4)


def test_findings_are_ranked_by_time(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1), *b = ramp(2), *c = ramp(3);
          for (int t = 0; t < 5; t++) {
        KERNEL map(to: a[0:N], b[0:8]) map(tofrom: c[0:N])
            for (int i = 0; i < N; i++) c[i] += a[i] + b[i % 8];
          }
        }""")
    seconds = [finding["seconds"] for finding in run.report["findings"]]
    assert len(seconds) == 6
    assert seconds == sorted(seconds, reverse=True)


def test_members_globals_and_mappers_have_their_names(profiled):
    run = profiled("""
        typedef struct { int n; double *rho; } Grid;
        typedef struct { int n; double *v; } Vector;
        #pragma omp declare mapper(Vector x) map(to: x, x.v[0:x.n])
        #pragma omp declare target
        double table[N];
        #pragma omp end declare target
        int main(void) {
          Grid grid = {N, ramp(1)}, *g = &grid;
          Vector w = {N, ramp(3)};
          double *b = ramp(2);
          for (int i = 0; i < N; i++) table[i] = i;
        #pragma omp target data map(tofrom: b[0:N])
          for (int t = 0; t < 4; t++) {
        #pragma omp target update to(table)
        KERNEL map(to: g->rho[0:N], w)
            for (int i = 0; i < N; i++) b[i] += g->rho[i] + table[i] + w.v[i];
          }
          show(b, N);
        }""")
    large = {
        (one["variable"], one["line"], one["count"])
        for one in run.report["findings"]
        if one["kind"] == "duplicate-transfer" and one["bytes"] >= 3 * BYTES
    }
    line = run.line("g->rho[0:N]")
    # A mapper sends the struct, and then what it points at.
    assert large == {("table", run.line("update"), 3), ("g->rho", line, 3), ("w", line, 6)}


def test_a_class_and_a_template_have_their_names(profiled):
    text = """
        template <class T> struct Field {
          T *values;
          void scale() {
        KERNEL map(tofrom: values[0:N])
            for (int i = 0; i < N; i++) values[i] = 2 * values[i] + 1;
          }
        };
        int main() {
          Field<double> field{(double *)ramp(1)};
          for (int t = 0; t < 4; t++) field.scale();
          show(field.values, N);
        }"""
    run = profiled(text, name="program.cpp")
    assert ("round-trip", "values", run.line("map(tofrom"), 3) in run.found


def test_the_routines_are_placed_and_named_by_their_source_line(profiled):
    run = profiled(
        """
        int main(void) {
          int host = omp_get_initial_device();
          double *a = ramp(1), *b = ramp(2);
          double *there = omp_target_alloc(8 * N, 0);
        #pragma omp target data map(tofrom: b[0:N])
          for (int t = 0; t < 4; t++) {
            omp_target_memcpy(there, a, 8 * N, 0, 0, 0, host);
        KERNEL is_device_ptr(there)
            for (int i = 0; i < N; i++) b[i] += there[i];
          }
          omp_target_free(there, 0);
          show(b, N);
        }""",
        logged=False,
    )
    assert run.found == [("duplicate-transfer", "a", run.line("omp_target_memcpy"), 3)]


def test_a_copy_within_a_device_is_no_round_trip(profiled):
    text = """
        int main(void) {
          double *a = ramp(1), *d = omp_target_alloc(8 * N, 0), *e = omp_target_alloc(8 * N, 0);
          omp_target_memcpy(d, a, 8 * N, 0, 0, 0, omp_get_initial_device());
          omp_target_memcpy(e, d, 8 * N, 0, 0, 0, 0);
        KERNEL is_device_ptr(e)
          for (int i = 0; i < N; i++) e[i] *= 2;
        }"""
    assert profiled(text, logged=False).found == []


def test_small_arrays_and_fetched_ones_can_be_stale(profiled):
    run = profiled("""
        int main(void) {
          double small[8] = {1}, *a = ramp(1);
        #pragma omp target data map(to: small, a[0:N])
          for (int t = 0; t < 3; t++) {
        KERNEL map(tofrom: a[0:N])
            for (int i = 0; i < N; i++) a[i] += small[0];
        #pragma omp target update from(a[0:N])
            for (int i = 0; i < N; i++) a[i] *= 2;
            small[0] += 1;
          }
        }""")
    line = run.line("map(tofrom")
    assert run.found == [("stale-read", "a", line, 2), ("stale-read", "small", line, 2)]
