"""`with ol.profile()` and `offloom profile -- python`."""

import sys
import textwrap

import numpy as np

import offloom as ol
from tests.profiling.runs import profile


def relax(u, force):
    u += 0.5 * force


def _found(recording):
    findings = recording.to_dict()["findings"]
    return sorted((one["kind"], one["variable"], one["count"]) for one in findings)


def _transfers(recording):
    return [one for one in _found(recording) if "allocation" not in one[0]]


def test_numpy_arrays_that_are_passed_in_a_loop_are_found(accelerator):
    step = ol.jit(relax, device=accelerator)
    field, wind = np.arange(5000.0), np.arange(5000.0) + 1
    with ol.profile() as recording:
        for _ in range(6):
            step(field, wind)
            line = sys._getframe().f_lineno - 1
    assert _transfers(recording) == [("duplicate-transfer", "wind", 5), ("round-trip", "field", 5)]
    for finding in recording.to_dict()["findings"]:
        name = finding["variable"]
        assert (finding["file"], finding["line"], finding["bytes"]) == (__file__, line, 200_000)
        assert f'{name} = ol.asarray({name}, device="{accelerator}")' in finding["fix"]
        assert finding["fix"] in str(recording)


def test_an_array_without_a_name_goes_by_its_parameters(accelerator):
    step, fields = ol.jit(relax, device=accelerator), [np.arange(5000.0), np.arange(5000.0)]
    with ol.profile() as recording:
        for _ in range(3):
            step(fields[0], fields[1])
    assert _transfers(recording) == [("duplicate-transfer", "force", 2), ("round-trip", "u", 2)]


def test_the_fix_leaves_nothing_to_find(accelerator):
    step = ol.jit(relax)
    with ol.profile() as recording:
        field = ol.asarray(np.arange(5000.0), device=accelerator)
        wind = ol.asarray(np.arange(5000.0), device=accelerator)
        for _ in range(6):
            step(field, wind)
        field.numpy()
    assert _found(recording) == []
    assert recording.to_dict()["totals"]["to_device"] == {"count": 2, "bytes": 80_000}


def test_new_arrays_with_equal_values_are_no_duplicates(accelerator):
    step = ol.jit(relax, device=accelerator)
    with ol.profile() as recording:
        for _ in range(4):
            step(np.zeros(5000), np.ones(5000))
    assert _transfers(recording) == []


def test_a_detour_through_the_host_and_an_unused_array_are_found(accelerator):
    step = ol.jit(relax)
    with ol.profile() as recording:
        spare = ol.asarray(np.arange(5000.0), device=accelerator)
        del spare
        field = ol.asarray(np.arange(5000.0), device=accelerator)
        for _ in range(3):
            step(field, 1.0)
            field = ol.asarray(field.numpy(), device=accelerator)
        step(field, 1.0)
    assert _transfers(recording) == [("round-trip", "field", 3), ("unused-transfer", "spare", 1)]
    assert ("unused-allocation", "spare", 1) in _found(recording)


def test_a_script_is_profiled_unchanged(tmp_path):
    script = """
        import sys
        import numpy as np
        import offloom as ol

        @ol.jit(device=sys.argv[1])
        def relax(u):
            u += 1.0

        plate = np.arange(5000.0)
        for _ in range(4):
            relax(plate)
        print(plate[1])"""
    (tmp_path / "app.py").write_text(textwrap.dedent(script))
    run = profile(tmp_path, sys.executable, "app.py", "cuda")
    assert (run.status, run.output) == (1, "5.0\n")
    assert ("round-trip", "plate", 12, 3) in run.found
    on_cpu = profile(tmp_path, sys.executable, "app.py", "cpu")
    assert (on_cpu.status, on_cpu.report) == (2, None)
    assert "ran on the CPU" in on_cpu.errors
