"""Threads, devices, processes, and programs that end badly."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.profiling.runs import PROFILE, SETTINGS, profile

WASTEFUL = """
    #include <signal.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static void waste(void) {
      double *a = ramp(1);
      for (int t = 0; t < 5; t++) {
    KERNEL map(tofrom: a[0:N])
        for (int i = 0; i < N; i++) a[i] += 1;
      }
    }
    int main(int argc, char **argv) {
      char word[64];
      const char *way = argc > 1 ? argv[1] : "";
      if (!strcmp(way, "idle")) return 0;
      waste();
      if (!strcmp(way, "echo") && scanf("%63s", word) == 1) printf("%s!\\n", word);
      if (!strcmp(way, "fail")) return 7;
      if (!strcmp(way, "crash")) raise(SIGSEGV);
      if (!strcmp(way, "killed")) raise(SIGKILL);
      if (!strcmp(way, "again")) execl(argv[0], argv[0], NULL);
      if (!strcmp(way, "wait")) { puts("ready"); fflush(stdout); pause(); }
    }"""


@pytest.fixture(scope="module")
def wasteful(build, tmp_path_factory):
    return build(tmp_path_factory.mktemp("wasteful"), WASTEFUL)[1]


def _round_trips(run):
    return run.only("round-trip")["count"]


def test_the_program_keeps_its_input_and_output(wasteful, tmp_path):
    run = profile(tmp_path, wasteful, "echo", given="hello\n")
    assert (run.output, run.status) == ("hello!\n", 1)


@pytest.mark.parametrize(
    ("way", "status"), [("fail", 7), ("crash", -signal.SIGSEGV), ("killed", -signal.SIGKILL)]
)
def test_a_program_that_fails_keeps_its_status_and_gets_its_report(wasteful, tmp_path, way, status):
    run = profile(tmp_path, wasteful, way)
    assert (run.status, _round_trips(run)) == (status, 4)
    assert "until then" in run.report["notes"][0]


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the command", "to the group"])
def test_an_interrupted_program_gets_its_report(wasteful, send):
    with subprocess.Popen(
        [*PROFILE, "--", wasteful, "wait"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env=os.environ | SETTINGS,
    ) as process:
        assert process.stdout.readline() == "ready\n"
        send(process.pid, signal.SIGTERM)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == -signal.SIGTERM
    assert "round-trip" in errors


def test_children_ranks_and_exec_are_followed(wasteful, tmp_path):
    script = 'PMI_RANK=0 "$0" & PMI_RANK=1 "$0" again; wait'
    run = profile(tmp_path, "sh", "-c", script, wasteful, options=["--trace", "trace.json"])
    assert (_round_trips(run), run.report["totals"]["launches"]) == (12, 15)
    assert all(f'"rank {rank}"' in (tmp_path / "trace.json").read_text() for rank in (0, 1))


def test_threads_on_several_devices_are_counted_exactly(profiled):
    run = profiled(
        """
        int main(void) {
        #pragma omp parallel num_threads(4)
          {
            int device = omp_get_thread_num() % 2, n = 65536;
            double *a = calloc(n, 8);
            for (int t = 0; t < 50; t++) {
        #pragma omp target device(device) map(tofrom: a[0:n])
              for (int i = 0; i < n; i++) a[i] += i;
            }
          }
        }""",
        logged=False,
    )
    line = run.line("target device")
    assert run.found == [("repeated-allocation", "a", line, 196), ("round-trip", "a", line, 196)]
    assert run.report["totals"]["to_device"] == {"count": 200, "bytes": 200 * 8 * 65536}


def test_one_input_for_each_device_is_no_duplicate(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1), *b = ramp(2);
          for (int d = 0; d < 2; d++) {
        KERNEL device(d) map(to: a[0:N]) map(tofrom: b[0:N])
            for (int i = 0; i < N; i++) b[i] += a[i];
          }
          show(b, N);
        }""")
    assert run.found == []


def test_nowait_directives_keep_their_names_and_lines(profiled):
    run = profiled("""
        int main(void) {
          double *a = ramp(1), *b = ramp(2);
        #pragma omp target enter data map(to: b[0:N]) nowait depend(out: b[0])
          for (int t = 0; t < 8; t++) {
        #pragma omp target map(to: a[0:N]) nowait depend(inout: b[0])
            for (int i = 0; i < N; i++) b[i] += a[i];
          }
        #pragma omp target exit data map(from: b[0:N]) nowait depend(in: b[0])
        #pragma omp taskwait
          show(b, N);
        }""")
    line = run.line("map(to: a")
    assert run.found == [
        ("duplicate-transfer", "a", line, 7),
        ("repeated-allocation", "a", line, 7),
    ]


def test_without_debugging_information_it_counts_and_says_what_g_would_add(profiled):
    run = profiled(WASTEFUL, flags=["-g0"])
    assert sum(count for kind, _, _, count in run.found if kind == "round-trip") == 4
    assert "Compile it with -g" in run.errors


def test_paths_may_have_spaces_and_accents(profiled, tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    environment = {"OFFLOOM_CACHE_DIR": str(folder), "TMPDIR": str(folder)}
    run = profiled(WASTEFUL, name="mes données/é t.c", environment=environment)
    finding = run.only("round-trip")
    assert (finding["file"], finding["variable"]) == (str(run.source), "a")


# --- No offload event ---


def _assert_nothing_seen(run, reason):
    assert (run.status, run.report) == (2, None)
    assert "no offload event was seen" in run.errors
    assert reason in run.errors


def test_a_run_that_offloads_nothing_is_not_called_clean(wasteful, tmp_path):
    _assert_nothing_seen(profile(tmp_path, "true"), "no offload runtime")
    _assert_nothing_seen(profile(tmp_path, wasteful, "idle"), "moved no data")
    disabled = profile(tmp_path, wasteful, environment={"OMP_TARGET_OFFLOAD": "disabled"})
    _assert_nothing_seen(disabled, "OMP_TARGET_OFFLOAD=disabled")
    without_tool = profile(tmp_path, "env", "OMP_TOOL=disabled", wasteful)
    _assert_nothing_seen(without_tool, "did not load the OMPT tool")
    _assert_nothing_seen(profile(tmp_path, sys.executable, "-c", "1"), "no offload runtime")
    failed = profile(tmp_path, "sh", "-c", "exit 5")
    assert (failed.status, failed.report) == (5, None)
    assert "exited with status 5 before" in failed.errors


@pytest.mark.parametrize(
    ("compiler", "flag", "reason"),
    [
        ("clang-19", "-fopenmp", "-fopenmp-targets"),
        ("gcc", "-fopenmp", "gcc's OpenMP runtime"),
        ("gcc", "-static", "statically linked"),
    ],
)
def test_a_build_that_cannot_be_observed_is_named(system_tool, tmp_path, compiler, flag, reason):
    text = "int a[9];\nint main(void) {\n#pragma omp target teams map(a)\n  a[0] = 1;\n}\n"
    (tmp_path / "p.c").write_text(text)
    subprocess.run([system_tool(compiler), flag, "p.c", "-o", "p"], cwd=tmp_path, check=True)
    _assert_nothing_seen(profile(tmp_path, "./p"), reason)


def test_a_report_can_go_to_a_pipe(wasteful):
    command = [*PROFILE, "--json", "/dev/stdout", "--", wasteful]
    assert json.loads(subprocess.run(command, capture_output=True).stdout)["schema"] == 1


def test_bad_usage_is_refused_before_the_run(wasteful, tmp_path):
    missing = profile(tmp_path, "./missing")
    assert missing.status == 2
    assert "./missing" in missing.errors
    before = wasteful.read_bytes()
    for name in (wasteful, "-", wasteful / "page.html"):
        run = profile(tmp_path, wasteful, "echo", options=["--html", name], given="ran")
        assert (run.status, run.output) == (2, "")
    assert wasteful.read_bytes() == before
