"""Threads, cancellation, signals, the GIL and fork."""

import os
import signal
import threading
import time

import numpy as np
import pytest

from offloom.support import boundary as b
from tests.runtime.kernels import INT, SPAN, returning

LAUNCH = "int status = SERVE(launch, task, in, in[2].i); if (status != OL_DONE) return status;"
NOTHING = returning(b.Constant(None))
CELL = "((volatile ol_index *)in[1].p)"
NOTE_THREAD = f"extern long pthread_self(void); {CELL}[part] += pthread_self();"
FOR_EVER = "for (;;) if (--context->fuel < 0 && SERVE(poll)) return OL_STOPPED;"


def cells(count):
    return np.zeros(count, np.int64)


@pytest.mark.parametrize("parts", [0, 1, 2, 1001])
def test_every_part_runs_once_in_a_context_with_one_thread(compiler, parts):
    counts = cells(parts)
    compiler.jit(lambda a: 0, LAUNCH, NOTHING, task=f"{CELL}[part] += context->threads;")(counts)
    assert (counts == 1).all()


def test_a_part_stays_on_its_thread(compiler):
    # Brief tasks would come back to the calling thread whenever the machine is busy.
    lasting = "for (volatile int n = 0; n < 20000000; n++);"
    function = compiler.jit(lambda a: 0, LAUNCH, NOTHING, task=lasting + NOTE_THREAD)
    seen = set()
    for _ in range(20):
        function(threads := cells(2))
        seen.add(tuple(threads))
    [(first, second)] = seen
    assert first == threading.get_ident() != second


def test_after_waiting_long_for_a_brief_task_the_caller_runs_it_alone(compiler):
    slow_once = f"if (part && {CELL}[1] < 0) for (volatile int n = 0; n < 50000000; n++);"
    function = compiler.jit(lambda a: 0, LAUNCH, NOTHING, task=slow_once + NOTE_THREAD)
    me, seen = threading.get_ident(), set()
    for _ in range(10):
        function(np.array([0, -1]))
        function(threads := cells(2))
        seen.add(tuple(threads))
    assert (me, me) in seen
    time.sleep(0.1)
    function(threads)
    assert threads[1] != me


def test_the_thread_count_comes_from_the_environment(compiler, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert compiler.jit(lambda: 0, "out[0].i = context->threads;", returning(INT))() == 5


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failed_part_cancels_the_others_and_reports_its_values(compiler, failing):
    task = f"if (part == {failing}) {{ out[0].i = 42; return 0; }} {FOR_EVER}"
    failure = b.Outcome("raise", b.Apply(b.Constant(ValueError), (INT,)), SPAN)
    with pytest.raises(ValueError, match="42"):
        compiler.jit(lambda a: 0, LAUNCH, failure, task=task)(cells(8))


def test_tasks_may_call_python(compiler):
    def record(part):
        seen.append(part)
        return 1 / (part - 5)

    task = "out[0].i = part; if (SERVE(call, 1)) return OL_STOPPED;"
    call = b.Outcome("call", b.Apply(b.Reached(2), (INT,)), SPAN)
    function = compiler.jit(lambda a, f: 0, LAUNCH, NOTHING, call, task=task)
    seen = []
    function(cells(5), record)
    assert sorted(seen) == [0, 1, 2, 3, 4]
    with pytest.raises(ZeroDivisionError):
        function(cells(9), record)


@pytest.mark.parametrize(
    ("body", "task"),
    [
        (FOR_EVER, ""),
        (LAUNCH, FOR_EVER),
        (LAUNCH, f"if (part) {FOR_EVER}"),
        (f"for (;;) {{ {LAUNCH} }}", ""),
    ],
    ids=["serial", "in a part", "waiting for a part", "between launches"],
)
def test_a_signal_stops_a_long_call(compiler, body, task):
    function = compiler.jit(lambda a: 0, f"if (in[2].i) {{ {body} }}", NOTHING, task=task)
    function(cells(0))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            function(cells(2))
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert function(cells(0)) is None


def test_other_threads_run_during_a_long_call(compiler):
    body = f"{CELL}[0] = 1; while (!{CELL}[1]) if (--context->fuel < 0) SERVE(poll);"
    flags = cells(2)
    waiter = threading.Thread(target=compiler.jit(lambda a: 0, body, NOTHING), args=[flags])
    waiter.start()
    while not flags[0] and waiter.is_alive():
        time.sleep(0.001)
    flags[1] = 1
    waiter.join()
    assert flags[0]


def test_threads_that_call_together_compile_once(compiler):
    function = compiler.jit(lambda a: 0, LAUNCH, NOTHING, task=f"{CELL}[part]++;")
    arrays = [cells(7) for _ in range(4)]
    threads = [
        threading.Thread(target=lambda a=array: [function(a) for _ in range(50)])
        for array in arrays
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (np.array(arrays) == 50).all()
    assert len(compiler.requests) == 1


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_has_threads_of_its_own(compiler):
    function = compiler.jit(lambda a: 0, LAUNCH, NOTHING, task=NOTE_THREAD)
    function(cells(2))
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(30)
            function(threads := cells(2))
            status = int(threads[0] == threads[1])
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    function(cells(2))
