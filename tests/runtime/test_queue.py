"""Launches, failed kernels, signals and threads, with hand-written kernels."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import offloom as ol
from offloom.support import boundary as b
from tests.runtime.kernels import INT, SPAN, returning

NOTHING = returning(b.Constant(None))
FAILURE = b.Outcome("fail", b.Apply(b.Constant(IndexError), (INT,)), SPAN)
CALL = b.Outcome("call", b.Apply(b.Reached(3), ()), SPAN)
COUNT = ("ARRAY(a), int64 limit", "if (++AT(a, GROUP) > limit) { FAIL(1, limit); }")
SPIN = ("ARRAY(a), int64 spins", "while (spins && !*status) {} AT(a, 0) = 5;")
UPDATE = "USE(in, DEVICE, OL_READ | OL_WRITE);"
STEP = f"{UPDATE} ENQUEUE(0, in[2].i, ARRAY(in), NUMBER(in[4].i));"


def cells(count):
    return np.zeros(count, np.int64)


@pytest.fixture
def on_device(stand_in, accelerator):
    def compiled(function, body, kernel=COUNT):
        outcomes = (NOTHING, FAILURE, CALL)
        return stand_in.jit(function, body, *outcomes, kernels=[kernel], device=accelerator)

    return compiled


@pytest.fixture
def alarm():
    """`alarm()` has the main thread interrupted shortly."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.3)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def test_a_time_loop_rarely_looks_at_the_status(on_device):
    function = on_device(lambda a, limit: 0, f"for (int n = 0; n < 1000; n++) {{ {STEP} }}")
    with ol.profile() as profile:
        function(array := cells(3), 1000)
    assert array.tolist() == [1000] * 3
    assert profile.to_dict()["totals"]["launches"] == 1000
    assert profile.read_backs == 4


def test_a_failure_replaces_the_outcome_and_leaves_the_device_usable(on_device):
    function = on_device(lambda a, limit: 0, STEP)
    with pytest.raises(IndexError, match="-7"):
        function(cells(3), -7)
    function(array := cells(3), 1)
    assert array.all()


def test_a_failure_comes_before_any_call_of_python(on_device):
    function = on_device(lambda a, limit, f: 0, f"{STEP} if (SERVE(call, 2)) return OL_STOPPED;")
    with pytest.raises(IndexError):
        function(cells(1), 0, lambda: pytest.fail("Python would not have got here"))


def test_arguments_are_written_back_when_python_raises(on_device):
    function = on_device(lambda a, limit, f: 0, f"{STEP} if (SERVE(call, 2)) return OL_STOPPED;")
    with pytest.raises(ZeroDivisionError):
        function(array := cells(2), 9, lambda: 1 / 0)
    assert array.all()


def test_a_failure_ends_an_endless_loop_of_launches(on_device):
    with pytest.raises(IndexError, match="300"):
        on_device(lambda a, limit: 0, f"for (;;) {{ {STEP} }}")(cells(1), 300)


def test_a_failure_ends_an_endless_loop_on_the_host(on_device):
    body = f"{STEP} for (;;) if (--context->fuel < 0 && SERVE(poll)) return OL_STOPPED;"
    with pytest.raises(IndexError):
        on_device(lambda a, limit: 0, body)(cells(1), 0)


def test_a_signal_stops_an_endless_kernel(on_device, alarm):
    function = on_device(lambda a, spins: 0, STEP, SPIN)
    function(cells(1), 0)
    alarm()
    with pytest.raises(KeyboardInterrupt):
        function(cells(1), 1)
    function(array := cells(1), 0)
    assert array[0] == 5


def test_a_signal_stops_an_endless_loop_of_launches(on_device, alarm):
    function = on_device(lambda a, limit: 0, f"do {{ {STEP} }} while (in[4].i > 1);")
    function(cells(1), 1)
    alarm()
    with pytest.raises(KeyboardInterrupt):
        function(cells(1), 2**62)
    function(cells(1), 1)


def test_python_runs_while_a_call_waits(on_device):
    function = on_device(lambda a, spins: 0, STEP, SPIN)
    function(cells(1), 0)

    def interrupt():
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        function(cells(1), 1)
    signal.signal(signal.SIGINT, previous)


def test_threads_share_a_device_and_not_their_failures(on_device):
    function = on_device(lambda a, limit: 0, STEP)
    arrays, failures = [cells(5) for _ in range(4)], []

    def work(array, limit):
        for _ in range(40):
            try:
                function(array, limit)
            except IndexError as error:
                failures.append(error.args[0])

    limits = [99, -1, 99, 99]
    threads = [threading.Thread(target=work, args=x) for x in zip(arrays, limits, strict=True)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == [-1] * 40
    assert [arrays[n].tolist() for n in (0, 2, 3)] == [[40] * 5] * 3


def test_a_launch_of_too_many_groups_is_split(run_script, accelerator):
    run_script(f"""
        from offloom.runtime import discovery
        discovery.find({accelerator!r}).most_groups = 3

        @ol.jit(device={accelerator!r})
        def increment(a):
            a += 1

        with ol.profile() as p:
            increment(a := np.zeros(50_000))
        assert (a == 1).all() and p.to_dict()["totals"]["launches"] == 1
    """)


def test_the_wide_variant_is_built_when_a_grid_asks(on_device):
    kernel = ("ARRAY(a)", "\n#ifdef WIDE\nAT(a, 0) = 64;\n#else\nAT(a, 0) = 32;\n#endif\n")
    body = f"""{UPDATE}
        DEVICE(enqueue, &(ol_grid){{0, 0, in[4].i, 1, 1, 1}}, 1, &(ol_argument)ARRAY(in));"""
    function = on_device(lambda a, wide: 0, body, kernel)
    for wide, bits in ((0, 32), (1, 64), (0, 32)):
        function(array := cells(1), wide)
        assert array[0] == bits


def test_a_group_that_is_too_large_is_refused(on_device):
    body = "DEVICE(enqueue, &(ol_grid){0, 0, 0, 1, 1024, 1024}, 0, 0);"
    with pytest.raises(ol.DeviceError, match="groups of 1048576 lanes"):
        on_device(lambda: 0, body)()


def test_a_module_that_does_not_build_is_quoted(on_device):
    with pytest.raises(ol.DeviceError, match="nonsense"):
        on_device(lambda a, limit: 0, STEP, ("ARRAY(a), int64 limit", "nonsense;"))(cells(1), 0)


TEMPORARIES = """
    for (int n = 0; n < 50; n++) {
        ol_value temporary[4];
        DEVICE(fresh, vector(context, temporary, 0), in[0].i, OL_ZEROS);
        temporary[2].i = 1;
        USE(temporary, DEVICE, OL_READ | OL_WRITE);
        ENQUEUE(0, 1, ARRAY(temporary), NUMBER(1));
        SERVE(release, temporary[0].p);
    }
"""


def test_a_time_loop_allocates_its_temporary_once(on_device):
    with ol.profile() as profile:
        on_device(lambda size: 0, TEMPORARIES)(800)
    assert profile.to_dict()["totals"]["allocations"] == {"count": 1, "bytes": 800}


def test_what_no_memory_could_hold_is_a_memory_error(on_device, accelerator):
    function = on_device(lambda size: 0, TEMPORARIES)
    with pytest.raises(MemoryError):
        function(2**60)
    with pytest.raises(MemoryError):
        ol.empty(2**55, device=accelerator)
    function(8)


def test_running_out_of_device_memory_leaves_the_process_usable(run_script, accelerator):
    printed = run_script(f"""
        from offloom.runtime import discovery
        discovery.find({accelerator!r}).capacity = 1 << 20

        def new(kib):
            return ol.zeros(kib << 10, np.uint8, device={accelerator!r})

        for kib in (100, 120, 1000):  # The pool gives way.
            new(kib)
        cycle = [new(600)]
        cycle.append(cycle)
        del cycle
        held = new(600)  # So does garbage.
        try:
            new(600)
        except ol.DeviceError as error:
            print(error)
        del held
        assert not new(600).numpy().any()
    """)
    assert "out of memory: it has no room for 600 KiB" in printed
