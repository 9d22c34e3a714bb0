"""Time filling, flow directions and accumulation beside pyflwdir and topotoolbox."""

import importlib.util
from collections.abc import Iterator

import numpy as np
from matplotlib import cbook
from scipy import ndimage

from benchmarks.timing import fastest_call
from examples.terrain import flow
from examples.terrain.flooding import fill
from examples.terrain.grid import Terrain

SIDE, CELL, SECONDS = 2048, 30.0, 4.0


def models(side: int) -> Iterator[tuple[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    real = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(float)
    real = ndimage.zoom(real, side / np.array(real.shape), order=1) + rng.normal(size=(side, side))
    frequencies = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    frequencies[0, 0] = np.inf
    rough = np.fft.irfft2(frequencies**-1.5 * np.exp(2j * np.pi * rng.random(frequencies.shape)))
    rough = 2000 * (rough - rough.min()) / np.ptp(rough)
    for name, heights in (("Jacksboro", real), ("fractal", rough)):
        yield f"{name}, int16", heights.round().astype(np.int16)
        yield f"{name}, float32", heights.astype(np.float32)


def with_offloom(z: np.ndarray) -> np.ndarray:
    terrain = Terrain.of(fill(z.astype(np.float64)), CELL, CELL)
    flow.accumulate(terrain, flow.directions(terrain))
    return terrain.heights


def with_pyflwdir(z: np.ndarray) -> np.ndarray:
    import pyflwdir

    filled, directions = pyflwdir.dem.fill_depressions(z)
    pyflwdir.from_array(directions, ftype="d8", check_ftype=False).upstream_area()
    return filled


def with_topotoolbox(z: np.ndarray) -> None:
    import topotoolbox

    topotoolbox.FlowObject(as_grid(z)).flow_accumulation()


def as_grid(z: np.ndarray):
    import topotoolbox

    grid = topotoolbox.GridObject()
    grid.z, grid.cellsize = z.astype(np.float32), CELL
    return grid


def main() -> None:
    known = {"pyflwdir": with_pyflwdir, "topotoolbox": with_topotoolbox}
    peers = {name: run for name, run in known.items() if importlib.util.find_spec(name)}
    names = ["offloom", *peers, *(["speed-up", "heights off by"] if peers else [])]
    print(f"{f'{SIDE} x {SIDE}, seconds':22}" + "".join(f"{name:>16}" for name in names))
    for title, z in models(SIDE):
        filled, differences = with_offloom(z), []
        for name, run in peers.items():
            theirs = run(z)  # This also warms it up.
            if name == "topotoolbox":  # Its FlowObject does not keep the heights that it fills.
                theirs = as_grid(z).fillsinks().z
            differences.append(abs(theirs - filled).max())
            # pyflwdir adds a depth to a height, which may round.
            np.testing.assert_allclose(
                theirs, filled, rtol=2e-7 * (name == "pyflwdir"), err_msg=name
            )
        times = [fastest_call(run, (z,), [], SECONDS) for run in (with_offloom, *peers.values())]
        cells = [f"{seconds:.3f}" for seconds in times]
        if peers:
            cells += [f"{min(times[1:]) / times[0]:.1f}x", f"{max(differences):g}"]
        print(f"{title:22}" + "".join(f"{cell:>16}" for cell in cells), flush=True)
