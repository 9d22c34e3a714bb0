"""`f.tune`, on a clock that moves only by what each test says that a schedule costs."""

import itertools
import types

import numpy as np
import pytest

import offloom as ol
from offloom.api import compiling, rehearsal, tuning
from offloom.runtime import cache


class Bench:
    """Schedules get the same code, apart from a comment that shows `lane_items` and `staging`."""

    def __init__(self, monkeypatch):
        self.now, self.compiled, self.timed = 0.0, [], []
        self.cost = lambda schedule: 0.5 if schedule.lane_items == 2 else 1.0
        self.edit = lambda schedule, source: source
        compile_version, sample = compiling.compile_version, tuning._Search._sample
        run, running = rehearsal.Rehearsal._run, []

        def compile_marked(function, arguments, options, *rest):
            self.compiled.append(schedule := options.schedule)
            usual = options._replace(schedule=type(schedule)())
            manifest, source = compile_version(function, arguments, usual, *rest)
            mark = f"\n/* {schedule.lane_items} {schedule.staging} */\n"
            return manifest, self.edit(schedule, source) + mark

        def sample_noted(search, candidate):
            self.timed.append(candidate.schedule)
            running[:] = [candidate.schedule]
            return sample(search, candidate)

        def run_and_tick(*arguments):
            self.now += self.cost(running.pop()) if running else 0
            return run(*arguments)

        monkeypatch.setattr(tuning, "ALTERNATIVES", {"lane_items": (2,), "fusion": (False,)})
        monkeypatch.setattr(tuning, "clock", lambda: self.now)
        monkeypatch.setattr(tuning, "BUDGET", 1e6)
        monkeypatch.setattr(compiling, "compile_version", compile_marked)
        monkeypatch.setattr(tuning._Search, "_sample", sample_noted)
        monkeypatch.setattr(rehearsal.Rehearsal, "_run", run_and_tick)


@pytest.fixture
def bench(monkeypatch):
    yield Bench(monkeypatch)
    for shelf, names in cache._own_files():  # Only schedules, so that the support library stays.
        if f"{cache.checksum(b'')}.so" in names:
            cache._remove(shelf, *names)


def scale(x):
    x *= 3.0
    return x.sum()


def test_the_winner_is_reported_explained_and_called(bench, device):
    f, x = ol.jit(scale, device=device), np.ones(9)
    f(x.copy())
    assert f.explain(x).to_dict()["tuned"] is None
    result = f.tune(x=x)
    assert "1000 ms by default, 500 ms tuned (2.00x) with lane_items=2" in str(result)
    assert "tuned: lane_items=2" in str(f.explain(x))
    assert f.explain(x.astype(np.float32)).tuned is None
    bench.compiled.clear()
    assert (f(x), bench.compiled) == (27, [])
    f(x[::-1])
    assert [schedule.lane_items for schedule in bench.compiled] == [4]


def test_tuning_again_replaces_what_a_linked_function_runs(bench):
    # A rehearsal with 0.0 cannot tell the two apart, and a later call can.
    g = ol.jit(lambda x: x * 1234.5)
    bench.edit = lambda s, source: source.replace("1234.5", "1.5") if s.lane_items == 2 else source
    assert g(1.0) == 1234.5
    g.tune(0.0)
    assert g(1.0) == 1.5
    bench.cost = lambda schedule: 1.0
    assert "nothing beat it" in str(g.tune(0.0))
    assert (g(1.0), g.explain(1.0).tuned) == (1234.5, {})


def test_a_winner_is_a_start_for_more_changes_and_known_code_is_not_timed(bench, monkeypatch):
    monkeypatch.setattr(tuning, "ALTERNATIVES", {"staging": (False,), **tuning.ALTERNATIVES})
    costs = {(4, True): 4, (4, False): 5, (2, True): 2, (2, False): 1}
    bench.cost = lambda schedule: costs[schedule.lane_items, schedule.staging]
    result = ol.jit(scale).tune(np.ones(3))
    assert (result.settings, result.timed) == ({"lane_items": 2, "staging": False}, 4)
    assert all(schedule.fusion for schedule in bench.timed)


@pytest.mark.parametrize("times", [[0.99], [0.5, 0.5, 1.1]], ids=["slight", "erratic"])
def test_what_noise_could_explain_does_not_win(bench, times):
    times = itertools.cycle(times)
    bench.cost = lambda schedule: next(times) if schedule.lane_items == 2 else 1.0
    assert ol.jit(scale).tune(np.ones(3)).settings == {}


@pytest.mark.parametrize(("new", "reason"), [("1234.6", "differ"), ("?", "DeviceError")])
def test_a_wrong_or_broken_candidate_is_discarded(bench, new, reason):
    def write(x):
        x[0] = 1234.5

    bench.edit = lambda s, source: source.replace("1234.5", new) if s.lane_items == 2 else source
    result = ol.jit(write).tune(np.ones(1))
    assert result.settings == {}
    assert reason in str(result)


def test_integers_must_be_equal_and_floats_close():
    floats = np.array([1.0, 1e-30, np.nan, np.inf])
    assert rehearsal.agree([floats + 1e-15], [floats])
    assert not rehearsal.agree([floats + 1e-9], [floats])
    assert not rehearsal.agree([np.array(10**17 + 1)], [np.array(10**17)])


def test_the_search_stops_when_the_time_is_spent(bench, monkeypatch):
    monkeypatch.setattr(tuning, "BUDGET", 1)
    result = ol.jit(scale).tune(np.ones(3))
    assert (result.finished, len(bench.compiled)) == (False, 2)


TOTALS = np.zeros(3)


def test_nothing_of_the_users_changes_and_nothing_is_printed(bench, device, capfd):
    def step(model, rng, history):
        model.u[:] += rng.random() + np.random.random()
        model.time += 1.0
        TOTALS[:] += model.u
        history.append(model.time)
        print("time", model.time)

    model, history = types.SimpleNamespace(u=np.ones(3), time=0.0), [0.5]
    rng = np.random.default_rng(1)
    np.random.seed(2)
    assert ol.jit(step, device=device).tune(model, rng, history).discarded == ()
    assert (model.u.tolist(), model.time, history, TOTALS.any()) == ([1, 1, 1], 0, [0.5], False)
    assert rng.random() == np.random.default_rng(1).random()
    assert np.random.random() == np.random.RandomState(2).random()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("resident", [False, True])
def test_every_run_sees_the_values_strides_and_overlap(bench, device, resident):
    def shift(to, source, nothing):
        to[0] += 100.0
        nothing[:] = 1.0
        if source[1] != 108.0 or source[2] != 6.0 or to[1] != 4.0:
            raise ValueError("not the user's arrays")

    x = ol.asarray(np.arange(12.0), device=device) if resident else np.arange(12.0)
    with ol.use(device):
        assert ol.jit(shift).tune(x[8::-4], x[10::-2], x[3:3]).discarded == ()
    assert x.tolist() == list(range(12))


def test_a_resident_field_chooses_the_device(bench, accelerator):
    model = types.SimpleNamespace(u=ol.zeros(4, device=accelerator))
    assert ol.jit(lambda model: model.u + 1).tune(model).device == accelerator


def test_the_functions_own_exception_is_passed_on(bench):
    f = ol.jit(lambda x, i: x[i])
    with pytest.raises(IndexError, match=r"test_tuning\.py"):
        f.tune(np.ones(3), 3)
    assert f.explain(np.ones(3), 3).tuned is None


def test_ctrl_c_keeps_the_best_so_far(bench):
    def interrupt(schedule, source):
        if not schedule.fusion:
            raise KeyboardInterrupt
        return source

    bench.edit = interrupt
    f, x = ol.jit(scale), np.ones(3)
    with pytest.raises(KeyboardInterrupt):
        f.tune(x)
    assert (f.explain(x).tuned, f(x)) == ({"lane_items": 2}, 9)


def test_a_terminal_shows_a_bar(bench, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    ol.jit(scale).tune(np.ones(3))
    assert "Tuning scale" in capsys.readouterr().err


def test_other_processes_use_the_winner_until_the_cache_is_cleared(run_script, tmp_path):
    script = """
        import os, sys

        @ol.jit
        def double(x):
            return 2 * x

        x = np.ones(9)
        if os.environ["STEP"] == "tune":
            from offloom.api import tuning

            tuning.ALTERNATIVES = {"thread_work": (30,)}
            tuning._Search._wins = lambda search, challenger: True
            double.tune(x)
        else:
            print(double(x)[0], "offloom.driver" in sys.modules, double.explain(x).tuned)
            from offloom.runtime import cache

            cache.clear()
            print(double.explain(x).tuned)
    """
    folder = str(tmp_path / "cache")
    run_script(script, STEP="tune", OFFLOOM_CACHE_DIR=folder)
    printed = run_script(script, STEP="use", OFFLOOM_CACHE_DIR=folder)
    assert printed == "2.0 False {'thread_work': 30}\nNone\n"
