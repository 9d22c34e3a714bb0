"""`check`: each kind of finding, with its place and its counts, and no fault that is not one."""

import pytest

from tests.mapping.commands import checked, line_of, offloom, written

PROGRAM = """
    int main(int argc, char **argv) {{
      double *a = calloc(100, sizeof *a), *b = calloc(100, sizeof *b);
      {before}
      for (int t = 0; t < 10; t++) {{
        {host}
        KERNEL {clauses}
        for (int i = 0; i < 100; i++) a[i] += b[i];
        {later}
      }}
      {after}
      show(a, 100);
      free(a);
      free(b);
    }}"""
ENTER = "#pragma omp target enter data map(to: a[0:100], b[0:100])"
EXIT = "#pragma omp target exit data map(from: a[0:100]) map(release: b[0:100])"


def program(folder, **parts):
    blank = dict.fromkeys(["before", "host", "clauses", "later", "after"], "")
    return written(folder, PROGRAM.format(**blank | parts))


def summary(report):
    return {(f["kind"], f["variable"], f.get("count"), f.get("bytes")) for f in report["findings"]}


def test_a_right_mapping_has_no_findings_and_exact_totals(tmp_path):
    assert checked(program(tmp_path, before=ENTER, after=EXIT)) == {
        "schema": 1,
        "totals": {
            "to_device": {"count": 2, "bytes": 1600},
            "from_device": {"count": 1, "bytes": 800},
            "allocations": {"count": 2, "bytes": 1600},
            "launches": 10,
        },
        "findings": [],
    }


def test_mappings_inside_a_loop_are_waste_all_but_once(tmp_path):
    path = program(tmp_path, clauses="map(a[0:100]) map(to: b[0:100])")
    report = checked(path)
    assert summary(report) == {
        ("round-trip", "a", 9, 7200),
        ("duplicate-transfer", "b", 9, 7200),
        ("repeated-allocation", "a", 9, 7200),
        ("repeated-allocation", "b", 9, 7200),
    }
    assert {finding["line"] for finding in report["findings"]} == {line_of(path, "omp target")}
    assert all(finding["fix"] for finding in report["findings"])


def test_the_totals_are_those_of_a_run(tmp_path, toolchain):
    path = program(tmp_path, clauses="map(a[0:100], b[0:100])", host="b[t] = 1;")
    totals, run = checked(path)["totals"], toolchain.offloaded(path).run()
    assert totals["to_device"] == {"count": len(run.to_device), "bytes": run.bytes_to_device}
    assert totals["from_device"] == {"count": len(run.from_device), "bytes": run.bytes_from_device}
    assert totals["launches"] == run.launches


def test_what_only_a_run_can_know_is_left_out(tmp_path):
    path = program(tmp_path, clauses="map(a[0:100], b[0:100])", later="if (a[0] > argc) break;")
    report = checked(path)
    assert report["totals"] == {}
    assert all("count" not in f for f in report["findings"] if f["kind"] == "repeated-allocation")


def test_an_update_of_all_after_a_small_change_is_waste_but_for_that(tmp_path):
    host = "b[0] = t;\n#pragma omp target update to(b[0:100])"
    report = checked(program(tmp_path, before=ENTER, after=EXIT, host=host))
    assert ("duplicate-transfer", "b", 10, 7920) in summary(report)


def test_data_that_nothing_reads_or_uses_is_waste(tmp_path):
    text = """
        int main(void) {
          double out[100] = {0}, idle[100] = {0};
          #pragma omp target data map(alloc: idle)
          KERNEL map(tofrom: out)
          for (int i = 0; i < 100; i++) out[i] = i;
          show(out, 100);
        }"""
    assert summary(checked(written(tmp_path, text))) == {
        ("unused-transfer", "out", 1, 800),
        ("unused-allocation", "idle", 1, 800),
    }


FAULTS = {
    "no mapping": ({}, "unmapped-access", "a", "a[0:100]"),
    "too short": ({"clauses": "map(a[0:50], b[0:100])"}, "unmapped-access", "a", "a[0:100]"),
    "too long": ({"clauses": "map(a[0:200], b[0:100])"}, "unmapped-access", "a", "a[0:100]"),
    "the pointer alone": ({"clauses": "map(a, b[0:100])"}, "unmapped-access", "a", "a[0:100]"),
    "never sent": ({"clauses": "map(a[0:100]) map(alloc: b[0:100])"}, "stale-read", "b", "`to`"),
    "never returned": ({"clauses": "map(to: a[0:100], b[0:100])"}, "stale-read", "a", "`from`"),
    "changed on the host": (
        {"before": ENTER, "after": EXIT, "later": "if (t == 3) b[0] = 1;"},
        "stale-read",
        "b",
        "update to(b[0:1])",
    ),
    "changed on the device": (
        {"before": ENTER, "after": EXIT, "later": "show(a, 100);"},
        "stale-read",
        "a",
        "update from(a[0:100])",
    ),
    "mapped already, so not copied": (
        {"before": ENTER, "after": EXIT, "host": "b[t] = 1;", "clauses": "map(to: b[0:100])"},
        "stale-read",
        "b",
        "update to(b[t:1])",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_reported_with_its_fix(tmp_path, fault):
    parts, kind, variable, fix = FAULTS[fault]
    findings = checked(program(tmp_path, **parts))["findings"]
    assert any((f["kind"], f["variable"]) == (kind, variable) and fix in f["fix"] for f in findings)


def test_a_sum_without_a_reduction_is_a_fault(tmp_path):
    text = """
        int main(void) {
          double sum = 0;
          KERNEL
          for (int i = 0; i < 100; i++) sum += i;
          printf("%g", sum);
        }"""
    (finding,) = checked(written(tmp_path, text))["findings"]
    assert (finding["kind"], finding["variable"]) == ("stale-read", "sum")
    assert "reduction" in finding["fix"]


UPDATE = "#pragma omp target update from(a[0:100])"


@pytest.mark.parametrize(
    "parts",
    [
        {"later": f"if (t % 5 == 0) {{\n{UPDATE}\n}}\nif (t % 5 == 0) show(a, 100);"},
        {"later": f"if (t % 2 == 0) {{\n{UPDATE}\n}}\nif (t % 4 == 0) show(a, 100);"},
        {"later": f"if (t == 9) {{\n{UPDATE}\n}}", "after": EXIT.replace("from", "release")},
        {"host": "b[t] = 1;", "clauses": "map(always, to: b[0:100])"},
    ],
    ids=["the same test", "a stricter test", "the last step", "always"],
)
def test_a_right_program_that_is_hard_to_follow_has_no_fault(tmp_path, parts):
    report = checked(program(tmp_path, **{"before": ENTER, "after": EXIT} | parts))
    assert not {f["kind"] for f in report["findings"]} & {"stale-read", "unmapped-access"}


def test_a_librarys_callers_may_have_mapped_its_arguments(tmp_path):
    text = """
        void twice(double *a, int n) {
          KERNEL
          for (int i = 0; i < n; i++) a[i] *= 2;
        }"""
    assert checked(written(tmp_path, text))["findings"] == []


def test_the_text_names_the_place_the_kind_and_the_fix(tmp_path):
    path, report = program(tmp_path, clauses="map(b[0:100])"), tmp_path / "report.json"
    result = offloom("check", path, "--json", report)
    assert result.exit_code == 1
    assert f"{path}:{line_of(path, 'omp target')}: unmapped-access: " in result.stdout
    assert "    fix: map `a[0:100]`" in result.stdout
    assert '"unmapped-access"' in report.read_text()
