"""What `test_mpi.py` has each rank check."""

import types

import numpy as np
import pytest

import offloom as ol
from offloom import mpi
from tests.sharing import programs
from tests.sharing.programs import grid


def arrays():
    x = grid(10, 3, dtype=np.float32)
    for whole in (x, x[:2], x[:0], np.asfortranarray(x), x[:, 0] > 4):
        spread = mpi.distribute(whole)
        assert (spread.shape, spread.dtype) == (whole.shape, whole.dtype)
        assert np.array_equal(spread.local, whole[spread.rows])
        assert np.array_equal(spread.gather(), whole)
    assert mpi.zeros((3000, 5)).local.size == 15000 // mpi.size
    with pytest.raises(TypeError, match="gather"):
        np.asarray(spread)
    with pytest.raises(TypeError, match="gather"):
        assert spread == 0
    if mpi.size > 1:
        with pytest.raises(ValueError, match="rank 1 has other values"):
            mpi.distribute(x + mpi.rank)


def calls(device):
    heat, whole = ol.jit(programs.heat), grid(300, 11)
    u = mpi.distribute(whole, device=device)
    for steps in (1, 9):
        total = heat(u, steps)
        assert total == pytest.approx(programs.heat(whole, steps), rel=1e-14)
        assert len(set(mpi.allgather(total))) == 1
    assert np.array_equal(u.gather(), whole) and u.device.startswith(device)
    if mpi.size > 1:
        with pytest.raises(ValueError, match=r"rank 0 has \(1,\) and rank 1 has \(2,\)"):
            heat(u, 1 + mpi.rank)


def objects():
    @ol.jit
    def advance(state):
        state.old[1:] = state.new[:-1]
        state.old, state.new = state.new, state.old
        return state.new, 2 * state.new

    a, b = mpi.distribute(np.arange(9.0)), mpi.zeros(9)
    state = types.SimpleNamespace(new=a, old=b)
    same, made = advance(state)
    assert same is b is state.new and state.old is a
    assert made.gather().tolist() == [0, *range(0, 16, 2)]
    with pytest.raises(ol.CompileError, match=r"programs\.py"):
        ol.jit(programs.recurrence)(a)
    with pytest.raises(IndexError, match="index 8"):
        ol.jit(programs.into_whole_arrays)(mpi.distribute(np.arange(9)), np.zeros(8), np.zeros(9))


def gather_scatter(device):
    rng = np.random.default_rng(mpi.rank)
    ids = rng.integers(-2, 60, (0 if mpi.rank == 2 else 20, 4)) * 10**12
    values = rng.random((2, *ids.shape))
    every_id = np.concatenate(mpi.allgather(ids.ravel()))
    every_value = np.concatenate(mpi.allgather(values.reshape(2, -1)), axis=1)
    links = mpi.GatherScatter(ids, device=device)
    for name, combine in (("add", np.sum), ("max", np.max)):
        expected, found = values.copy(), ol.asarray(values, device=device)
        for at in zip(*np.nonzero(ids >= 0), strict=True):
            expected[:, *at] = combine(every_value[:, every_id == ids[at]], axis=1)
        getattr(links, name)(found)
        np.testing.assert_allclose(found.numpy(), expected, rtol=1e-14)
        pairs = set(zip(ids[ids >= 0], found.numpy()[0][ids >= 0], strict=True))
        assert len(everywhere := set().union(*mpi.allgather(pairs))) == len(dict(everywhere))
    with pytest.raises(ValueError, match="shape"):
        links.add(np.zeros(3))


if __name__ == "__main__":
    arrays()
    objects()
    for name in ("cpu", "opencl"):
        calls(name)
        gather_scatter(name)
    print(f"{mpi.allreduce(1)} ", end="")  # One write, which no other rank can split.
