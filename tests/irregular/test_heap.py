"""Arrays and lists that the iterations of a kernel make."""

import os
import subprocess
import sys

import numpy as np
import pytest

import offloom as ol
from tests import cuda_double, targets
from tests.comparison import Agreement


def churn(seed, n, longest):
    """Fills arrays of random sizes and lifetimes, and counts the elements that another changed."""
    wrong, total = np.zeros(n, np.int64), 0
    for i in range(n):
        kept, other = np.full(1, i), np.zeros(2)
        for turn in range(6):
            size = int(ol.random.integers(seed, 6 * i + turn, longest))
            new = np.full(size, i)
            if size % 3 == 0:
                kept = new[size // 2 :]
            elif size % 3 == 1:
                other = np.zeros(size)
            total += len(kept) + int(other.sum())
            wrong[i] = (kept != i).sum() + (new != i).sum() + (other != 0).sum()
    return wrong.sum(), total


def collatz(starts, out):
    for i in range(len(starts)):
        path = [starts[i]]
        while path[-1] != 1:
            path.append(path[-1] // 2 if path[-1] % 2 == 0 else 3 * path[-1] + 1)
        out[i] += path[len(path) // 2]


def remarks_of(function, *given, device):
    report = ol.jit(function).explain(*given, device=device).to_dict()
    return " ".join(remark["message"] for remark in report["remarks"])


def test_no_two_blocks_overlap(accelerator):
    compiled, n = ol.jit(churn, device=accelerator), 400 if accelerator == "opencl" else 20
    assert "from a heap" in remarks_of(churn, 0, n, 9, device=accelerator)
    for seed, longest in enumerate((3, 40, 900 if accelerator == "opencl" else 300)):
        assert compiled(seed, n, longest) == churn(seed, n, longest)


def test_nothing_leaks():
    """Or else the heap would have to grow with the iterations."""
    with targets.running_on("opencl") as device:
        compiled = ol.jit(churn, device=device)
    compiled(0, 20, 8)
    spent = []
    for n in (10_000, 60_000):
        with ol.profile() as p:
            assert compiled(0, n, 8)[0] == 0
        spent.append(p.to_dict()["totals"]["allocations"]["bytes"])
    assert spent[1] - spent[0] < 50_000 * 16


def test_an_iteration_that_is_run_again_counts_once(accelerator):
    starts = np.r_[27, 97, 871, 6171, 77031, 1:30]
    assert "from a heap" in remarks_of(collatz, starts, starts.copy(), device=accelerator)
    Agreement(accelerator)(collatz, starts, starts.copy())


def test_what_cannot_be_run_again_stays_off_the_heap(accelerator):
    def early(sizes, out):
        for i in range(len(sizes)):
            out[i] += 1
            out[i] += np.arange(sizes[i]).cumsum()[-1]

    sizes = np.arange(1, 20)
    assert "cannot use the device's heap" in remarks_of(early, sizes, +sizes, device=accelerator)
    Agreement(accelerator)(early, sizes, +sizes)


def test_an_input_that_is_seen_only_through_a_view(accelerator):
    def highest(m):
        out = np.empty(len(m), m.dtype)
        for i in range(len(m)):
            row = m[i].reshape(-1)
            out[i] = np.cumsum(row[row > 3])[-1] + len([x for x in row if x % 2])
        return out

    m = np.arange(120).reshape(20, 6) % 9
    assert "from a heap" in remarks_of(highest, m, device=accelerator)
    Agreement(accelerator)(highest, m)


def test_a_heap_that_the_device_cannot_hold_is_a_memory_error(tmp_path):
    script = tmp_path / "full.py"
    script.write_text(
        """
import numpy as np, offloom as ol

@ol.jit(device="cuda")
def last(sizes, out):
    for i in range(len(sizes)):
        out[i] = np.arange(sizes[i]).cumsum()[-1]

out = np.zeros(20)
try:
    last(np.r_[1:20, 10**7], out)
except MemoryError as error:
    last(np.r_[1:21], out)
    print(error, out[-1])
"""
    )
    environment = os.environ | cuda_double.environment(memory=2**24)
    printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert "cuda is out of memory" in printed
    assert printed.endswith(" 190.0\n")


def test_too_large_an_array_is_a_memory_error(accelerator):
    def last(sizes, out):
        for i in range(len(sizes)):
            out[i] = np.arange(sizes[i]).cumsum()[-1]

    with pytest.raises(MemoryError, match="test_heap"):
        ol.jit(last, device=accelerator)(np.r_[1:40, 2**50], np.zeros(40))
