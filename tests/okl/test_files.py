"""Loading files, the cache, and `offloom translate`."""

import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import offloom as ol
from offloom.cli.main import main

FILL = """// Füllt ein Feld; it's "plain".
#include "value.h"
#define EACH(i, n) \\
\tfor (int i = 0; i < n; ++i; @tile(BLOCK, @outer, @inner))
#pragma occa attributes @kernel
void fill(const int n, real *x) { EACH(i, n) x[i] = VALUE; }
"""
DEFINES = {"real": np.float32, "BLOCK": 16}


def filled(path, defines=DEFINES, **options):
    x = np.zeros(3, np.float32)
    ol.load(path, defines, **options).fill(n=3, x=x)
    return x[2]


@pytest.fixture
def path(tmp_path):
    (folder := tmp_path / "my kernels é").mkdir()
    (folder / "value.h").write_text("#define VALUE 1\n")
    (folder / "fill.okl").write_text(FILL)
    return folder / "fill.okl"


def test_a_changed_include_is_seen_by_the_next_load(path):
    first = ol.load(path, DEFINES).fill
    path.with_name("value.h").write_text("#define VALUE 2\n")
    first(1, x := np.zeros(1, np.float32))
    assert (x[0], filled(path)) == (1, 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_files_as_people_save_them(path, encoding):
    path.write_bytes(FILL.replace("\n", "\r\n").encode(encoding))
    assert filled(path) == 1


def test_defines_and_where_includes_are(path, tmp_path):
    path.with_name("value.h").unlink()
    (tmp_path / "value.h").write_text("#define VALUE (TWICE(A) - B + first(ON))\n")
    (tmp_path / "first.h").write_text("int first(int x) { return x; }\n")
    defines = DEFINES | {"TWICE(x)": "2 *\\\n x", "A": np.float32(1.5), "B": -4, "ON": True}
    assert filled(path, defines, include_dirs=[tmp_path], includes=[tmp_path / "first.h"]) == 8
    with pytest.raises(ol.CompileError, match=r"fill.okl:2.*value.h"):
        filled(path)
    with pytest.raises(TypeError, match="the define BLOCK"):
        filled(path, {"BLOCK": [1]})
    with pytest.raises(FileNotFoundError):
        filled(tmp_path / "absent.okl")


def test_a_missing_kernel_lists_the_others(path):
    with pytest.raises(AttributeError, match="no kernel 'Fill'; it has fill"):
        _ = ol.load(path, DEFINES).Fill


def test_a_warm_start_imports_no_compiler(path):
    assert filled(path) == 1
    script = f"""
import sys, numpy as np, offloom as ol
ol.load({str(path)!r}, {{"real": "float", "BLOCK": 16}}).fill(3, x := np.zeros(3, "f4"))
assert x[2] == 1 and not [m for m in sys.modules if m.startswith(("clang", "offloom.ir"))]"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"OFFLOOM_DISABLE": "1"}
    )


BUSY = """
@kernel void busy(int n, const real *x, real *y, int *count) {
  for (int b = 0; b < n; ++b; @outer) {
    @shared real s[64];
    @exclusive real own;
    for (int t = 0; t < 64; ++t; @inner) s[t] = own = exp(x[64 * b + t]) + sqrt(x[t]);
    for (int t = 0; t < 64; ++t; @inner) { @atomic y[t] += own * s[63 - t]; @atomic *count += 1; }
  }
}
@kernel void clear(int n, real *y) {
  for (int i = 0; i < n; ++i; @tile(64, @outer, @inner)) y[i] = 0; }
"""


def translated(tmp_path, *words):
    (path := tmp_path / "busy.okl").write_text(BUSY)
    return CliRunner().invoke(main, ["translate", str(path), *words])


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx1100"])
def test_hip_compiles(tmp_path, system_tool, architecture):
    source = translated(tmp_path, "--device", "hip", "-D", "real=double").stdout
    flags = ["-x", "hip", "-nogpuinc", "-nogpulib", "--cuda-device-only", "-O2", "-S", "-o-", "-"]
    command = [system_tool("clang-19"), f"--offload-arch={architecture}", *flags]
    assembly = subprocess.run(command, input=source, capture_output=True, text=True)
    assert ".amdhsa_group_segment_fixed_size 5" in assembly.stdout, assembly.stderr


def test_translate_keeps_exclusive_values_out_of_shared_memory(tmp_path):
    from offloom.runtime.nvrtc import build_cubin

    source = translated(tmp_path, "--device", "cuda", "-Dreal=float", "--no-checks").stdout
    assert source.count("__shared__") == source.count("__syncthreads") == 1
    assert build_cubin(source, "sm_90")
    assert "__local float" in translated(tmp_path, "--device", "opencl", "-Dreal=float").stdout
    assert "okl_clear" in translated(tmp_path, "--device", "cpu", "-Dreal=float").stdout


def test_translate_refuses_with_the_line(tmp_path):
    result = translated(tmp_path, "--device", "cuda")
    assert result.exit_code == 2 and "busy.okl:2" in result.stderr and "'real'" in result.stderr
