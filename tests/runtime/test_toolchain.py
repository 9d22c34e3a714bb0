import subprocess
import sys
import textwrap

import pytest

import offloom as ol
from offloom.runtime import support_library
from offloom.runtime.host import host_cpu
from offloom.runtime.toolchain import find_toolchain
from tests import targets
from tests.runtime.kernels import FLOAT, INT, returning

LAUNCH = "out[0].i = SERVE(launch, task, in, 3) == OL_DONE ? context->threads : 0;"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    monkeypatch.delenv("OFFLOOM_CC", raising=False)
    monkeypatch.delenv("CC", raising=False)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_offloom_cc_comes_before_cc_and_may_have_arguments(monkeypatch, system_tool):
    monkeypatch.setenv("CC", "absent")
    monkeypatch.setenv("OFFLOOM_CC", "cc '-DA=1 2'")
    assert find_toolchain().command == (system_tool("cc"), "-DA=1 2")


@pytest.mark.parametrize("value", ["offloom cc", "/bin/offloom cc", "python -m offloom cc"])
def test_cc_is_passed_over_when_it_is_offloom(monkeypatch, system_tool, value):
    monkeypatch.setenv("CC", value)
    assert find_toolchain().command == (system_tool("cc"),)


@pytest.mark.parametrize("setting", ["CC", "OFFLOOM_CC"])
@pytest.mark.parametrize("value", ["absent-cc", "'unclosed", "false", "true"])
def test_a_setting_that_names_no_compiler_is_named(compiler, monkeypatch, setting, value):
    monkeypatch.setenv(setting, value)
    with pytest.raises(ol.DeviceError, match=rf"(?s)\b{setting}\b.*Install gcc"):
        compiler.jit(lambda: 0, "", returning(INT))()


def test_having_no_compiler_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ol.DeviceError, match="Install gcc or clang"):
        find_toolchain()


def test_a_replaced_compiler_has_another_identity(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", script(tmp_path / "cc", "one"))
    before = find_toolchain().identity
    script(tmp_path / "cc", "another")
    assert find_toolchain().identity != before


def test_a_compiler_without_openmp_gives_one_thread(compiler, monkeypatch, tmp_path):
    text = 'for word; do [ "$word" = -fopenmp ] && exit 1; done; exec cc "$@"'
    monkeypatch.setenv("CC", script(tmp_path / "plain-cc", text))
    assert compiler.jit(lambda: 0, LAUNCH, returning(INT))() == 1
    assert not host_cpu().threaded


def test_clang_builds_working_code(compiler, monkeypatch, system_tool):
    monkeypatch.setenv("CC", system_tool("clang-19"))
    threads = compiler.jit(lambda: 0, LAUNCH, returning(INT))()
    assert host_cpu().compiler == "clang"
    assert threads == (2 if support_library.load(find_toolchain()).threaded else 1)


def test_fast_math_in_the_setting_is_undone(compiler, monkeypatch):
    monkeypatch.setenv("CC", "cc -ffast-math")
    body = "out[0].i = in[0].f != in[0].f;"
    assert compiler.jit(lambda x: 0, body, returning(INT))(float("nan")) == 1
    assert sys.float_info.min / 2 > 0


def test_the_vector_functions_of_the_host_can_be_linked(compiler):
    if "exp" not in host_cpu().vector_functions:
        pytest.skip("libmvec is not installed")
    body = """extern double exp(double) __attribute__((const, simd("notinbranch")));
        double sum = 0;
        _Pragma("omp simd reduction(+:sum)") for (long n = 0; n < in[0].i; n++) sum += exp(-n * .5);
        out[0].f = sum;"""
    assert compiler.jit(lambda n: 0, body, returning(FLOAT))(640) == pytest.approx(2.541494)


def test_a_warm_start_runs_no_program_and_imports_no_compiler(compiler, tmp_path):
    (tmp_path / "main.py").write_text(
        textwrap.dedent("""
        import sys
        import offloom as ol
        from offloom.api import compiling
        from tests.runtime import kernels as k

        def compile_version(function, arguments, *_):
            manifest = k.b.Manifest(k.steps_for(function, arguments), (k.returning(k.INT),), ())
            return manifest, k.source("out[0].i = in[0].i + 1;")

        compiling.compile_version = compile_version
        assert ol.jit(lambda n: n + 1)(1) == 2
        heavy = {"subprocess", "click", "rich", "islpy", "offloom.ir", "offloom.driver"}
        print(sorted(heavy & sys.modules.keys()))
    """)
    )
    environment = targets.child_environment()

    def run_together(count):
        command = [sys.executable, tmp_path / "main.py"]
        started = [
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
            for _ in range(count)
        ]
        return {process.communicate()[0].strip() for process in started}

    assert "['subprocess']" in (racing := run_together(3))
    assert racing <= {"['subprocess']", "[]"}
    assert run_together(1) == {"[]"}
    for library in (tmp_path / "cache").rglob("*.so"):
        library.write_bytes(library.read_bytes()[:1000])
    assert run_together(1) == {"['subprocess']"}
    assert run_together(1) == {"[]"}
