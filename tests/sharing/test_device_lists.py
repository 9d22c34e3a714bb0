"""`device=[...]`: one call on several devices."""

import subprocess
import sys
import types

import numpy as np
import pytest

import offloom as ol
from offloom.api import crews, racing
from tests import targets
from tests.comparison import Agreement
from tests.sharing import programs
from tests.sharing.programs import grid


@pytest.fixture
def pair(accelerator):
    return ["cpu", accelerator]


def totals(function, *arguments):
    with ol.profile() as p:
        function(*arguments)
    return p.to_dict()["totals"]


def gravity(x, y):
    for i in range(len(x)):
        for j in range(len(x)):
            y[i] += 1 / (1 + (x[i] - x[j]) ** 2)


def count(k, counts):
    for i in range(len(k)):
        counts[k[i]] += 1
    return counts


def table(n):
    return np.arange(n)[:, None] * np.arange(20), n


def quadrature(n):
    return sum(4 / (1 + ((i + 0.5) / n) ** 2) for i in range(n)) / n


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (programs.heat, (grid(150, 11), 5)),
        (programs.swapped_with_walls, (grid(150, 11), grid(150, 11) / 9, 3)),
        (gravity, (grid(50), grid(50) / 2)),
        (count, (grid(300, dtype=int), np.arange(9))),
        (table, (70,)),
        (quadrature, (999,)),
    ],
)
def test_the_first_call_is_shared_and_right(pair, function, arguments):
    assert "distributed: " in str(ol.jit(function, device=pair).explain(*arguments))
    with ol.profile() as p:
        Agreement(pair)(function, *arguments, rtol=1e-14)
    assert p.to_dict()["totals"]["launches"]


def test_no_element_needs_a_message_of_its_own(pair):
    def columns(u):
        w = u[2:] - u[:-2]
        return (w * w).sum(axis=0), abs(w).max()

    report = str(ol.jit(columns, device=pair).explain(grid(150, 90)))
    assert "is split by the rows of 'w'" in report and "runs on the rank" not in report
    Agreement(pair)(columns, grid(150, 90), rtol=1e-14)


def test_sparse_rows_are_shared_by_their_results_and_not_one_by_one(pair):
    def label(starts, values, y):
        for i in range(len(y)):
            for j in range(starts[i], starts[i + 1]):
                values[j] = i

    def add_up(starts, values, y):
        for _ in range(30):
            for i in range(len(y)):
                for j in range(starts[i], starts[i + 1]):
                    y[i] += values[j]

    given = np.arange(0, 303, 3), np.arange(300), np.zeros(100, int)
    assert ol.jit(label, device=pair).explain(*given).alone
    assert "is split by the rows of 'y'" in str(ol.jit(add_up, device=pair).explain(*given))
    Agreement(pair)(label, *given)


def test_a_device_gets_only_its_rows_and_their_halo():
    def smooth(u, v):
        v[1:-1] = u[2:] + u[:-2]

    with targets.running_on(targets.DOUBLE) as name:
        moved = totals(ol.jit(smooth, device=["cpu", name]), grid(200, 10), np.zeros((200, 10)))
    assert (moved["to_device"]["bytes"], moved["from_device"]["bytes"]) == (101 * 80, 99 * 80)


def test_an_error_in_one_devices_rows(pair):
    k = np.r_[grid(299, dtype=int), 9]
    for keys in (k, k[::-1].copy()):
        Agreement(pair)(count, keys, np.arange(9), raises=IndexError)


def test_what_cannot_be_shared_runs_once_on_one_device(capsys):
    def noisy(x):
        x += 1
        print("once")

    def shifted(x, y):
        y[:] = 2 * x

    def stateful(state, x):
        x *= 2
        state.calls += 1

    with targets.running_on("opencl"):
        devices, x = ["opencl", "cpu"], grid(100)
        agrees = Agreement(devices)
        agrees(noisy, x)
        agrees(programs.recurrence, x)
        agrees(shifted, x[1:], x[:-1])
        agrees(shifted, grid(50), x[::2])
        agrees(stateful, types.SimpleNamespace(calls=0), x)
        report = str(ol.jit(noisy, device=devices).explain(x))
    assert "not shared among the devices: it calls print" in report


@pytest.mark.parametrize(("slowness", "is_shared"), [(3, True), (None, False)])
def test_shares_follow_the_speeds_and_the_fastest_way_wins(monkeypatch, slowness, is_shared):
    def scale(x):
        x *= 2

    seconds, run, shares = {"cpu": 1.0, "opencl": 3.0}, crews.Crew._run, []
    now = types.SimpleNamespace(time=0.0)
    monkeypatch.setattr(racing, "clock", lambda: now.time)

    def together(self, arguments, written, weights):
        shares.append(weights[1] / sum(weights))
        busy = [1 - shares[-1], shares[-1] * 3]
        now.time += max(busy) if slowness else 2
        return run(self, arguments, written, weights)[0], crews.balanced(weights, busy)

    def alone(self, name, times, *rest):
        times[name].append(seconds[name])
        return self.runners[name].call(*rest[0])

    monkeypatch.setattr(crews.Crew, "_run", together)
    monkeypatch.setattr(racing.Race, "_timed", alone)
    x = np.ones(1000 if is_shared else 100)
    with targets.running_on("opencl"), ol.use(["cpu", "opencl"]):
        compiled = ol.jit(scale)
        for _ in range(13):
            compiled(x)
        assert totals(ol.jit(scale), x)["launches"] == is_shared
    assert shares[0] == 0.5 and shares[-1] == pytest.approx(0.25, abs=1e-3)
    assert (x == 2**14).all()


@pytest.mark.parametrize(
    ("devices", "words"),
    [
        (["cpu", "cpu"], "once"),
        (["cpu", "gpu"], "'gpu'"),
        (["cpu", "opencl:9"], "no such"),
        ([], "name"),
    ],
)
def test_a_bad_list_is_named(devices, words):
    with pytest.raises(ol.DeviceError, match=words):
        ol.jit(table, device=devices)(3)


def test_the_cpu_and_both_of_pocls_devices(tmp_path):
    script = tmp_path / "three.py"
    script.write_text(
        """
import offloom as ol
from tests.comparison import Agreement
from tests.sharing.programs import grid, life

with ol.profile() as p:
    Agreement(None)(life, grid(90, 10, dtype="u1") % 2, 4)
print(ol.devices()[-2:], p.to_dict()["totals"]["launches"] >= 16)
"""
    )
    settings = {"POCL_DEVICES": "pthread basic", "OFFLOOM_DEVICE": "cpu, opencl, opencl:1"}
    with targets.running_on("opencl"):
        environment = targets.child_environment() | settings
    printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert printed == "['opencl', 'opencl:1'] True\n"
