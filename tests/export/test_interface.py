"""What the header offers, and what is refused."""

import ctypes
import os
import subprocess
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import offloom as ol
from offloom.runtime.host import host_cpu
from tests.comparison import assert_names_line, assert_same
from tests.export import functions
from tests.export.programs import STRICT, Program

COUNTS = np.zeros(4)


class Range(NamedTuple):
    low: float
    high: float


@dataclass
class Spring:
    stiffness: float
    rest: np.ndarray


def add(new, old):
    new[:] = new + old[::-1]


def library(folder, function, *sample, **options):
    source, _ = ol.export(function, *sample, path=folder / "own", **options)
    command = ["gcc", *STRICT, "-shared", "-fPIC", source, "-o", folder / "own.so", "-lm"]
    subprocess.run(command, check=True)
    loaded = ctypes.CDLL(str(folder / "own.so"))
    loaded.own_error.restype = ctypes.c_char_p
    return loaded


def test_parameters_follow_the_arguments(tmp_path):
    def pull(spring, limits, long, x, axis=0, mode="soft"):
        force = spring.stiffness * (x - spring.rest).sum(axis)
        return Range(limits[0] * force.min(), long[1]) if mode == "soft" else None

    sample = Spring(2.0, np.ones(3, np.float32)), (1, 2.5), [1.0, 2.0], np.ones((2, 3), order="F")
    source, header = ol.export(pull, *sample, path=tmp_path / "a folder" / "pull.c")
    assert (
        "int pull(double spring_stiffness, const float *spring_rest, int64_t spring_rest_n0, "
        "int64_t limits_0, double limits_1, const double *long_, int64_t long_n0, const double *x, "
        "int64_t x_n0, int64_t x_n1, double *result0, double *result1);"
    ) in header.read_text()
    assert "x[x_n1][x_n0]" in header.read_text()
    assert "axis is fixed at 0." in header.read_text()
    (tmp_path / "host.cpp").write_text(
        '#include "pull.h"\nint main() { float r[] = {1, 2}; double l[] = {0, 7}, a, b;\n'
        "double x[] = {1, 2, 3, 40, 50, 60};\n"
        "return pull(2, r, 2, 5, 0, l, 2, x, 3, 2, &a, &b) || a != 30 || b != 7; }"
    )
    subprocess.run(["gcc", "-c", source], cwd=tmp_path, check=True)
    subprocess.run(["g++", "-I", source.parent, "host.cpp", "pull.o"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


def test_arguments_that_only_c_can_pass_get_a_code(tmp_path):
    a, n = np.arange(8.0), ctypes.c_int64
    first, middle = (ctypes.c_void_p(own.ctypes.data) for own in (a, a[3:]))
    own = library(tmp_path, add, np.ones(4), np.ones(4))
    for arguments, text in [
        ((first, n(4), middle, n(4)), b"'new' and 'old' overlap"),
        ((None, n(4), middle, n(4)), b"'new' is null"),
        ((first, n(3), middle, n(-3)), b"'old' is null or misaligned, or has an impossible extent"),
    ]:
        assert text in own.own_error(own.own(*arguments))
    assert own.own(None, n(0), None, n(0)) == 0
    assert_same(a, np.arange(8.0))
    (tmp_path / "again").mkdir()
    assert library(tmp_path / "again", add, a[:4], a[3:7]).own(first, n(4), middle, n(4)) == 0
    assert_same(a, np.array([6.0, 6, 6, 6, 4, 5, 6, 7]))


def test_results_are_separate_arrays_and_numbers_share_a_type(tmp_path):
    def run(a, n):
        if n < 0:
            return a.T, a.T, 0
        b = a * 2
        return b, b, 0.5

    program, a = Program(tmp_path), np.arange(6.0).reshape(2, 3)
    program.add(run, a, 1)
    program.build(["gcc", "-fsanitize=address"])
    assert_same(program("run", a, 1).results, [2 * a, 2 * a, np.array(0.5)])
    assert_same(program("run", a, -1).results, [a.T, a.T, np.array(0.0)])


@pytest.mark.parametrize(("target", "flag", "size"), [("avx2", "v3", 32), ("avx512", "v4", 64)])
def test_a_target_sets_the_width(target, flag, size, tmp_path):
    program, (x, y) = Program(tmp_path, target=target), functions.CALLS[functions.squares][0]
    program.add(functions.squares, x, y)
    assert f"simdlen({2 * size // 4})" in (tmp_path / "squares.c").read_text()
    with pytest.raises(AssertionError, match="build this with -march"):
        program.build(["gcc"])
    program.build(["gcc", f"-march=x86-64-{flag}"])
    if host_cpu().vector_bytes >= size:
        assert_same(program("squares", x, y).results[0], x * x - y * y)


def test_fast_math_does_not_build(tmp_path):
    program = Program(tmp_path)
    program.add(functions.fibonacci, 3)
    with pytest.raises(AssertionError, match="fast math would change the results"):
        program.build(["gcc", "-ffast-math"])


def test_a_missing_device_is_a_code(tmp_path):
    program = Program(tmp_path, device="opencl")
    program.add(add, np.ones(4), np.ones(4))
    program.build(["gcc"])
    environment = os.environ | {"OFFLOOM_DEVICE": "opencl:99"}
    answer = program("add", np.ones(4), np.ones(4), environment=environment)
    assert answer.kind == "DEVICE"
    assert answer.message.startswith("there is no such OpenCL device")


def solving(a):
    return np.linalg.solve(a, a)


def printing(a):
    print(a[0, 0])


def counting(a):
    COUNTS[0] += a[0, 0]


def undecided(a):
    if a[0, 0] > 0:
        return a[0]
    return a


@pytest.mark.parametrize(
    ("function", "line", "problem"),
    [
        (solving, "solve", "needs Python, for solve"),
        (printing, "print(", "needs Python, for print"),
        (counting, "def ", "'COUNTS' is changed"),
        (undecided, "return a\n", "one signature"),
    ],
)
def test_what_c_cannot_do_is_refused(function, line, problem, tmp_path):
    with pytest.raises(ol.CompileError, match=problem) as caught:
        ol.export(function, np.eye(2), path=tmp_path / "own")
    assert_names_line(caught.value, function, line)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["exp", "my-filter", "class", "2d"])
def test_a_name_that_would_clash_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match=f"'{name}'.*choose another"):
        ol.export(add, COUNTS, COUNTS, path=tmp_path / name)


def test_an_unknown_target_lists_the_known_ones(tmp_path):
    with pytest.raises(ValueError, match="aarch64, riscv64, hexagon, not 'arm'"):
        ol.export(add, COUNTS, COUNTS, path=tmp_path / "add", target="arm")
