"""The wave solver beside the same scheme in Devito."""

import os

import numpy as np

from benchmarks.graphs.contenders import fastest
from examples.wave_fd.solver import Waves, ricker

CASES = [((2000, 2000), 8, "float32"), ((2000, 2000), 4, "float64")]
CASES += [((200, 200, 200), 8, "float32"), ((200, 200, 200), 4, "float32")]
CASES += [((140, 140, 140), 8, "float64"), ((400, 400, 400), 8, "float32")]
STEPS = 40


def shot(shape, order, dtype) -> Waves:
    """The field is noise, since zeros and subnormal numbers are timed differently."""
    rng, source = np.random.default_rng(0), [n // 2 for n in shape]
    velocity = np.broadcast_to(1 + rng.random(shape[-1]), shape)
    wavelet = ricker(0.3, 0.2 * np.arange(STEPS))
    waves = Waves(velocity, 1.0, 0.2, wavelet, source, source[1:], order, dtype=dtype)
    rows = waves.now.rows
    noise = np.sin(np.arange(rows.start, rows.stop)).reshape(-1, *[1] * (len(shape) - 1))
    noise[(np.array(rows) < order // 2) | (np.array(rows) >= waves.shape[0] - order // 2)] = 0
    waves.now.local[...] = noise * np.pad(rng.random(np.array(waves.shape[1:]) - order), order // 2)
    return waves


def with_offloom(*case):
    waves = shot(*case)
    waves.run(range(STEPS))
    return waves.traces.gather(), fastest(lambda: waves.run(range(STEPS)), 2.0)[0]


def with_devito(shape, order, dtype):
    """With two time levels and one-dimensional sponges like ours, and its tiles tuned."""
    os.environ.update(DEVITO_LANGUAGE="openmp", DEVITO_LOGGING="ERROR", DEVITO_ARCH="gcc")
    import devito as dv

    waves, r = shot(shape, order, dtype), order // 2
    core, size = (slice(r, -r),) * len(shape), tuple(n - 2 * r for n in waves.shape)
    grid = dv.Grid(size, extent=tuple(n - 1.0 for n in size), dtype=np.dtype(dtype).type)
    u = dv.TimeFunction(name="u", grid=grid, time_order=2, space_order=order, save=dv.Buffer(2))
    courant = dv.Function(name="c", grid=grid, space_order=0)
    courant.data[:] = waves.courant.local[core]
    u.data_with_halo[0][(slice(r, -r),) * len(shape)] = waves.now.local
    damping = 0
    for axis, sponge in zip(grid.dimensions, waves.sponges, strict=True):
        own = dv.Function(name=f"d{axis}", grid=grid, dimensions=(axis,), shape=(sponge.size,))
        own.data[:] = sponge.numpy().ravel()
        damping += own
    new = (2 * u - (1 - damping) * u.backward + courant * u.laplace) / (1 + damping)
    source = dv.SparseTimeFunction(name="s", grid=grid, npoint=1, nt=STEPS)
    source.coordinates.data[:], source.data[:, 0] = (
        np.array(waves.source) - r,
        waves.wavelet.numpy(),
    )
    line = dv.SparseTimeFunction(name="r", grid=grid, npoint=size[0], nt=STEPS)
    line.coordinates.data[:] = [(x, *np.array(waves.receivers) - r) for x in range(size[0])]
    sparse = source.inject(u.forward, expr=source) + line.interpolate(u.forward)
    operator = dv.Operator([dv.Eq(u.forward, new), *sparse], subs=grid.spacing_map)
    times = {"time_m": 0, "time_M": STEPS - 1}
    operator.apply(**times)
    traces = np.pad(np.array(line.data).T, [(r, r), (0, 0)])
    tuned = operator.arguments(**times, autotune=("aggressive", "destructive"))
    tiles = {
        name: value for name, value in tuned.items() if name.endswith("_size") and "blk" in name
    }
    runs = (lambda own=own: operator.apply(**times, **own) for own in ({}, tiles))
    return traces, min(fastest(run, 1.0)[0] for run in runs)
