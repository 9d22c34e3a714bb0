"""`offloom.mpi`, in real processes."""

import pytest

from tests import cuda_double
from tests.sharing.launching import on_ranks


@pytest.mark.parametrize("count", [None, 3])
def test_arrays_calls_and_gather_scatter(count):
    printed = on_ranks(count, "-m", "tests.sharing.on_every_rank").stdout
    assert printed.split() == [str(count or 1)] * (count or 1)


@pytest.mark.parametrize(
    ("ending", "words"),
    [("raise KeyError('no such mesh')", "KeyError: 'no such mesh'"), ("exit()", "rank 1 has left")],
)
def test_one_rank_that_stops_ends_them_all(ending, words):
    script = f"from offloom import mpi\nif mpi.rank == 1: {ending}\nmpi.zeros(9)\nprint('on')"
    finished = on_ranks(3, "-c", script, check=False)
    assert finished.returncode and words in finished.stderr and "on" not in finished.stdout.split()


def test_ranks_take_the_gpus_in_turn_and_divide_the_cores():
    script = """
import os, offloom as ol
from offloom import mpi
from offloom.support import settings
found = mpi.allgather(ol.zeros(1, device="cuda").__dlpack_device__()[1])
assert settings.threads() <= max(os.cpu_count() // 3, 1)
if mpi.rank == 0: print(found)
"""
    environment = {"OMP_NUM_THREADS": "", **cuda_double.environment(devices=2)}
    assert on_ranks(3, "-c", script, **environment).stdout == "[0, 1, 0]\n"


def test_ranks_whose_caches_differ_run_the_same_version(tmp_path):
    script = tmp_path / "caches.py"
    script.write_text(
        f"""
import os, sys, numpy as np, offloom as ol
from offloom import mpi
os.environ["OFFLOOM_CACHE_DIR"] = os.environ["OFFLOOM_CACHE_DIR"] if mpi.rank else {str(tmp_path)!r}

@ol.jit
def add(a, b):
    for i in range(1, 40):
        a[i] += b[i - 1]

a, b = mpi.zeros(40), mpi.distribute(np.arange(int(sys.argv[1])))
add(a, b)
assert a.gather().tolist() == [0, *range(39)]
"""
    )
    on_ranks(None, script, 50)
    on_ranks(2, script, 40)
