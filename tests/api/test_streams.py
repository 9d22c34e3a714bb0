"""Streams run calls in order beside the caller, and events tell when."""

import threading

import numpy as np
import pytest

import offloom as ol


@ol.jit
def double(x):
    x *= 2


def test_copies_and_calls_keep_their_order_across_streams(device):
    x, result = ol.empty(100, device=device), np.zeros(100)
    with ol.Stream(device) as first, ol.Stream() as second:
        start = first.record()
        first.copy(x, np.arange(100.0))
        first.submit(double, x[50:])
        second.wait_for(end := first.record())
        second.copy(result, x)
    assert result.tolist() == [*range(50), *range(100, 200, 2)]
    assert end.done() and end.seconds_since(start) > 0


def test_the_caller_goes_on_meanwhile():
    gate = threading.Event()
    with ol.Stream() as stream:
        passed, event = stream.submit(gate.wait, 60), stream.record()
        assert not event.done()
        gate.set()
    assert passed.result() and event.done()


def test_an_error_skips_what_follows_and_is_raised_once():
    stream, done = ol.Stream(), []
    stream.submit(double, np.broadcast_to(1.0, 3))
    stream.submit(done.append, 1)
    with pytest.raises(ValueError, match="read-only"):
        stream.synchronize()
    stream.submit(done.append, 2)
    stream.synchronize()
    assert done == [2]
