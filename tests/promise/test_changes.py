"""A call sees the current globals, closure values and helpers, and compiles only when it must."""

import sys
import types

import numpy as np
import pytest

from tests.language.samples import whole

GAIN = 2
settings = types.ModuleType("settings")
settings.offset = 1.0


def amplify(x):
    return x * GAIN


def negate(x):
    return -x


def process(a):
    return amplify(a) + settings.offset


@pytest.fixture
def rebind(monkeypatch):
    return lambda name, value: monkeypatch.setattr(sys.modules[__name__], name, value)


def test_a_helpers_global_may_change_its_value_or_type(agrees, rebind):
    for gain in (2, 3, 0.5, np.arange(4), np.arange(4) + 1, 2):
        rebind("GAIN", gain)
        agrees(process, whole(4, dtype="int32"))


def test_a_modules_attribute_may_change(agrees, monkeypatch):
    for offset in (1.0, -0.0, 7.5):
        monkeypatch.setattr(settings, "offset", offset)
        agrees(process, whole(4))


def test_a_helper_may_be_rebound_or_have_its_code_replaced(agrees, rebind, monkeypatch):
    original = amplify
    for helper in (original, negate, np.abs, original):
        rebind("amplify", helper)
        agrees(process, whole(4))
    monkeypatch.setattr(original, "__code__", negate.__code__)
    agrees(process, whole(4))


def test_a_helpers_defaults_may_change(agrees):
    def shift(x, by=1, *, times=1):
        return x + by * times

    def apply(x):
        return shift(x)

    agrees(apply, 1)
    shift.__defaults__ = (5,)
    agrees(apply, 1)
    shift.__kwdefaults__["times"] = 3
    agrees(apply, 1)


def test_a_new_global_may_hide_a_built_in(agrees, monkeypatch):
    def magnitude(x):
        return abs(x)

    agrees(magnitude, 3)
    monkeypatch.setitem(globals(), "abs", negate)
    agrees(magnitude, 3)


def test_a_deleted_global_is_not_remembered(agrees, monkeypatch):
    agrees(amplify, 1)
    monkeypatch.delitem(globals(), "GAIN")
    agrees.or_stops(amplify, 1)


def test_closure_values_may_be_rebound_or_changed_in_place(agrees):
    table, weights, axis = whole(3, 3), [1.0, 2.0], 0

    def weigh():
        return table.sum(axis=axis) * weights[-1]

    agrees(weigh)
    table[0] = 100
    agrees(weigh)
    table = whole(4, 5)
    agrees(weigh)
    weights.append(5.0)
    agrees(weigh)
    axis = 1
    agrees(weigh)


def test_closures_of_one_function_keep_their_own_values(agrees):
    def adder(amount):
        return lambda x: x + amount

    adders = [adder(amount) for amount in (1, 2, 1.0, True)]
    for add in adders * 2:
        agrees(add, np.int8(1))


def test_a_write_to_a_closure_array_reaches_the_array(agrees):
    calls = np.zeros(1)

    def count():
        calls[0] += 1

    for _ in range(3):
        agrees.compiled(count)()
    assert calls[0] == 3


MODEL = """
    import model

    @ol.jit
    def simulate(a):
        return (model.force(a) * model.STEP).sum()

    print(simulate(np.arange(4.0)))
"""


def write_model(project, stiffness="2.0", step="1.0"):
    project.write("spring.py", f"def stiffness():\n    return {stiffness}\n")
    project.write(
        "model.py",
        f"""
        from spring import stiffness

        STEP = {step}

        def force(x):
            return stiffness() * x
        """,
    )


def test_a_second_process_compiles_nothing_even_for_a_new_global_number(project):
    write_model(project)
    assert project.run(MODEL) == "12.0"
    runs = project.compiler_runs()
    assert runs > 0
    assert project.run(MODEL) == "12.0"
    write_model(project, step="0.5")
    assert project.run(MODEL) == "6.0"
    assert project.compiler_runs() == runs


@pytest.mark.usually_on("cpu")
def test_the_disk_cache_sees_a_change_in_a_helpers_helper_or_a_globals_type(project):
    for changes, printed in [
        ({}, "12.0"),
        ({"stiffness": "3.0"}, "18.0"),
        ({"step": "1j"}, "12j"),
        ({}, "12.0"),
    ]:
        write_model(project, **changes)
        assert project.run(MODEL) == printed


@pytest.mark.usually_on("cpu")
def test_the_line_of_an_error_follows_code_that_has_moved(project):
    script = """
        @ol.jit
        def last(a):
            return a[len(a)]

        try:
            last(np.zeros(3))
        except IndexError as error:
            print(error)
    """
    assert "main.py:6" in project.run(script)
    assert "main.py:8" in project.run("\n\n" + script)


@pytest.mark.usually_on("cpu", "opencl")
def test_new_numbers_and_shapes_do_not_recompile(project):
    project.run("""
        from pathlib import Path

        OFFSET = 0.0

        def smoother(weight):
            @ol.jit
            def smooth(a, steps):
                for _ in range(steps):
                    a[1:] = weight * a[:-1] + OFFSET
                return a.sum()

            return smooth

        def compiler_runs():
            return len(Path("compiler.log").read_text().splitlines())

        smoother(0.5)(np.ones((100, 100)), 3)
        first = compiler_runs()
        assert first > 0
        for n in range(100, 130):
            OFFSET = n / 7
            smoother(1 / n)(np.ones((n, 3 * n)), n)
        assert compiler_runs() == first

        smooth = smoother(0.5)
        for n in range(40):
            smooth(np.ones((n, n)), 1)
        assert compiler_runs() - first <= 8
    """)


def test_a_damaged_cache_is_rebuilt(project):
    write_model(project)
    project.run(MODEL)
    for damage in (lambda data: data[: len(data) // 2], lambda data: b""):
        files = [path for path in project.cache.rglob("*") if path.is_file()]
        assert files
        for path in files:
            path.write_bytes(damage(path.read_bytes()))
        assert project.run(MODEL) == "12.0"


def test_processes_may_fill_one_cache_at_once(project):
    write_model(project)
    processes = [project.start(MODEL) for _ in range(3)]
    assert [project.finish(process) for process in processes] == ["12.0"] * 3


def test_an_unusable_cache_folder_does_not_stop_a_program(project):
    write_model(project)
    obstacle = project.write("obstacle", "a file where a folder should be")
    assert project.run(MODEL, OFFLOOM_CACHE_DIR=str(obstacle / "cache")) == "12.0"


def test_the_cache_may_be_deleted_while_a_program_runs(project):
    script = """
        import shutil

        double = ol.jit(lambda x: 2 * x)
        double(1)
        shutil.rmtree("cache")
        print(double(2), double(2.5))
    """
    assert project.run(script) == "4 5.0"
