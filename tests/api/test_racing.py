"""`device="auto"`, with a clock that tells how long each device is said to take."""

import numpy as np
import pytest

import offloom as ol
from offloom.api import racing
from tests import targets


@pytest.fixture
def costs(monkeypatch):
    """Seconds by device. It also lists where each timed call ran."""

    class Costs(dict):
        ran = ()

    given, timed = Costs(), racing.Race._timed

    def slowly(self, name, *rest):
        given.ran += (name,)
        steps = iter([0.0, given[name]])
        monkeypatch.setattr(racing, "clock", lambda: next(steps))
        return timed(self, name, *rest)

    monkeypatch.setattr(racing.Race, "_timed", slowly)
    with targets.running_on("opencl"):
        monkeypatch.setattr(racing, "devices", lambda: ["cpu", "opencl"])
        yield given


def launches(function, *arguments):
    with ol.profile() as p:
        function(*arguments)
    return p.to_dict()["totals"]["launches"]


def test_the_fastest_takes_later_calls_of_that_size(costs):
    def step(x):
        x += 1

    costs.update(cpu=1.0, opencl=0.5)
    auto, x = ol.jit(step, device="auto"), np.zeros(1000)
    for _ in range(10):
        auto(x)
    assert costs.ran == ("cpu",) * 4 + ("opencl",) * 4 and (x == 10).all()
    assert launches(ol.jit(step, device="auto"), x) == 1
    assert launches(auto, np.zeros(10)) == 0


@pytest.mark.parametrize(("cpu", "tries"), [(1.0, 2), (1e-6, 0)])
def test_a_hopeless_device_gets_few_calls(costs, cpu, tries):
    costs.update(cpu=cpu, opencl=9.0)
    double, x = ol.jit(lambda x: 2 * x), np.ones(100 + 1000 * tries)
    with ol.use("auto"):
        assert all((double(x) == 2).all() for _ in range(9))
        assert costs.ran.count("opencl") == tries and launches(double, x) == 0


def test_a_device_that_cannot_run_it_is_left_out(costs):
    costs.update(cpu=1.0, opencl=0.1)
    halve = ol.jit(lambda x: x / 2, device="auto")
    with targets.compiling(has_float64=False):
        assert all(halve(np.ones(99))[0] == 0.5 for _ in range(7))
    assert set(costs.ran) == {"cpu"}


def test_arrays_on_a_device_stay_there(costs, monkeypatch):
    monkeypatch.setenv("OFFLOOM_DEVICE", "auto")
    pair = ol.zeros(9, device="opencl"), 2.0
    assert ol.jit(lambda pair: pair[0] + pair[1])(pair).device == "opencl"
    assert not costs.ran and ol.zeros(3).device == "cpu"
