import os

import pytest

from offloom.support import settings


@pytest.mark.parametrize(("value", "disabled"), [("1", True), ("0", False), ("", False)])
def test_disabling(monkeypatch, value, disabled):
    monkeypatch.setenv("OFFLOOM_DISABLE", value)
    assert settings.disabled() is disabled


@pytest.mark.parametrize(("value", "count"), [("3", 3), ("4,2", 4), ("0", 7), ("x", 7), ("", 7)])
def test_threads_default_to_the_cpus_that_the_process_may_use(monkeypatch, value, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(7)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert settings.threads() == count
