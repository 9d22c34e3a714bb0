"""Compiled functions live with threads, other processes, signals and a missing compiler."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import offloom as ol
from tests.language.samples import LARGE

TOTAL = """
    @ol.jit
    def total(a):
        s = 0.0
        for i in range(len(a)):
            s += a[i]
        return s
"""


def test_a_compiled_function_looks_like_the_original():
    def area(width, height=2.0):
        """Of a rectangle."""
        return width * height

    compiled = ol.jit(area)
    assert compiled.py_func is area
    assert (compiled.__name__, compiled.__doc__) == ("area", "Of a rectangle.")
    assert inspect.signature(compiled) == inspect.signature(area)


def test_threads_may_compile_call_and_fail_at_once(agrees):
    def prefix_total(a, count):
        doubled = a * 2
        total = 0.0
        for i in range(count):
            total += doubled[i]
        return total

    compiled = agrees.compiled(prefix_total)

    def work(value):
        try:
            return compiled(np.full(LARGE, float(value)), LARGE + value % 2)
        except IndexError:
            return None

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(40)))
    assert results == [None if value % 2 else 2 * value * LARGE for value in range(40)]


def test_other_threads_run_during_a_call(project):
    # A thread can see the counter part of the way only if the call has released the GIL.
    script = """
        import threading

        @ol.jit
        def churn(state, steps):
            for step in range(steps):
                for i in range(1, len(state)):
                    state[i] = (state[i - 1] + state[i] + step) % 1000
                state[0] = step + 1

        state, steps = np.zeros(10_000, np.int64), 5000
        churn(state, 0)
        thread = threading.Thread(target=churn, args=(state, steps))
        thread.start()
        seen = set()
        while thread.is_alive():
            seen.add(int(state[0]))
        print(any(0 < step < steps for step in seen))
    """
    assert project.run(script) == "True"


def test_a_forked_child_runs_parallel_loops_and_compiles(project):
    # No driver survives a fork, so there the parent must leave the device to the child.
    script = """
    import os, signal

    a = np.ones(1_000_000)
    with ol.use("cpu"):
        total(a)
    child = os.fork()
    if child == 0:
        signal.alarm(100)
        os._exit(0 if total(a) == total(a.astype("int32")) == 1e6 else 1)
    print(os.waitpid(child, 0)[1], total(a))
    """
    assert project.run(TOTAL + script) == "0 1000000.0"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_maps_a_compiled_function(project, method, device):
    script = f"""
    import multiprocessing

    if __name__ == "__main__":
        arrays = [np.full(500_000, float(value)) for value in range(3)]
        total(arrays[0])
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            try:
                print(*pool.map_async(total, arrays).get(100))
            except ol.DeviceError as error:
                print(error)
    """
    printed = project.run(TOTAL + script)
    if method == "fork" and device != "cpu":
        assert "forked" in printed and "spawn" in printed
    else:
        assert printed == "0.0 500000.0 1000000.0"


@ol.jit
def decorated(x):
    return x + 1


def undecorated(x):
    return x + 2


def test_functions_results_and_errors_can_be_pickled():
    def again(value):
        return pickle.loads(pickle.dumps(value))

    assert again(decorated(np.zeros(2))).tolist() == [1, 1]
    assert again(decorated)(1) == 2
    assert again(ol.jit(undecorated, exact=True))(1) == 3
    with pytest.raises(ol.CompileError) as caught:
        ol.jit(lambda x: {x: x})(1)
    assert str(again(caught.value)) == str(caught.value)


ENDLESS_LOOPS = {
    "while": """
        while steps > 1:
            a[0] = np.sin(a[0]) + 1
    """,
    "one long loop": """
        for i in range(steps):
            a[0] = np.sin(a[0]) + i
    """,
    "time steps": """
        for _ in range(steps):
            a[:] = np.sin(a) + 1
    """,
    "one long reduction": """
        total = 0.0
        for i in range(steps):
            total += np.sin(i)
        return total
    """,
}


@pytest.mark.parametrize("loop", ENDLESS_LOOPS)
def test_ctrl_c_stops_a_long_call_and_the_function_works_afterwards(project, loop):
    script = f"""
    import os, signal, threading

    @ol.jit
    def endless(a, steps):
        {ENDLESS_LOOPS[loop]}

    signal.signal(signal.SIGINT, signal.default_int_handler)
    a = np.ones(300_000)
    endless(a, 1)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        endless(a, 10**15)
    except KeyboardInterrupt:
        endless(a, 1)
        print("interrupted")
    """
    assert project.run(script) == "interrupted"


@pytest.mark.usually_on("cpu")
def test_any_number_of_threads_gives_the_right_answer(project):
    script = TOTAL + "\n    print(total(np.arange(1_000_003.0)))"
    printed = {project.run(script, OMP_NUM_THREADS=threads) for threads in ("1", "3", "7")}
    assert printed == {"500002500003.0"}


def test_temporaries_are_freed_in_loops_and_after_errors(project):
    script = """
        import resource

        @ol.jit
        def churn(a, steps, index):
            for _ in range(steps):
                a = a[::-1] + 1
            return a[index]

        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        a = np.ones(1_000_000)
        churn(a, 3, 0)
        before = peak()
        churn(a, 100, 0)
        for _ in range(100):
            try:
                churn(a, 1, len(a))
            except IndexError:
                pass
        print(peak() < 2 * before)
    """
    assert project.run(script) == "True"


@pytest.mark.usually_on("cpu")
def test_freed_results_go_back_to_the_system_but_for_a_small_reserve(project):
    script = """
        @ol.jit(device="cpu")
        def ramp(length):
            return np.arange(length) * 2.0

        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) * 4096 / 2**20

        ramp(10)
        before = megabytes()
        for length in range(30_000, 2_000_000, 30_000):
            held = [ramp(length) for _ in range(8)]
            assert all(a[-1] == 2 * (length - 1) for a in held)
        del held
        import ctypes
        ctypes.CDLL(None).malloc_trim(0)
        print(megabytes() - before < 48)
    """
    assert project.run(script) == "True"


REPORT_DEVICE_ERROR = """
    try:
        print(total(np.ones(3)))
    except ol.DeviceError as error:
        print("DeviceError:", error)
"""


@pytest.mark.parametrize("setting", ["OFFLOOM_CC", "CC"])
@pytest.mark.usually_on("cpu")
def test_a_setting_that_names_no_compiler_is_named_in_the_error(project, setting):
    settings = {"OFFLOOM_CC": None, setting: "absent-cc"}
    printed = project.run(TOTAL + REPORT_DEVICE_ERROR, **settings)
    assert printed.startswith("DeviceError:")
    assert setting in printed and "absent-cc" in printed and "install" in printed.lower()


@pytest.mark.usually_on("cpu")
def test_without_a_compiler_the_error_says_what_to_install(project):
    settings = {"OFFLOOM_CC": None, "CC": None, "PATH": str(project.folder)}
    printed = project.run(TOTAL + REPORT_DEVICE_ERROR, **settings)
    assert printed.startswith("DeviceError:")
    assert "install" in printed.lower() and ("gcc" in printed or "clang" in printed)


@pytest.mark.usually_on("cpu")
def test_offloom_cc_comes_before_cc_and_cc_may_be_offloom_itself(project):
    script = TOTAL + REPORT_DEVICE_ERROR
    assert project.run(script, CC="absent-cc") == "3.0"
    assert project.run(script, OFFLOOM_CC=None, CC="offloom cc") == "3.0"


@pytest.mark.usually_on("cpu")
def test_a_disabled_function_runs_undecorated(project):
    script = "print(ol.jit(lambda x: {x: 2**70})(1))"
    assert project.run(script, OFFLOOM_DISABLE="1") == str({1: 2**70})
    assert project.compiler_runs() == 0


def test_an_unknown_device_is_a_device_error():
    with pytest.raises(ol.DeviceError, match="abacus"):
        ol.jit(undecorated, device="abacus")(1)
