"""A seismic shot: acoustic waves from a point source, recorded by a line of receivers."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from examples import running
from examples.files import Refused
from examples.running import positive
from examples.wave_fd.solver import Waves, ricker, stable_step


def layers(shape: list[int]) -> np.ndarray:
    """Water over two dipping beds, with a fast lens. In m/s."""
    x, *_, z = np.ix_(*(np.linspace(0, 1, n, dtype=np.float32) for n in shape))
    beds = 1500 + 700 * (z > 0.25 + 0.1 * x) + 900 * (z > 0.7 - 0.15 * x)
    lens = (x - 0.65) ** 2 + 9 * (z - 0.48) ** 2 < 0.03
    return np.broadcast_to(np.where(lens, 4000, beds), shape)


def read_model(path: Path) -> np.ndarray:
    try:
        velocity = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise Refused(f"cannot read the model {path} as a .npy file: {error}") from None
    if velocity.dtype.kind not in "iuf" or not velocity.size:
        raise Refused(f"the model {path} must hold real numbers")
    if not 0 < velocity.min() <= velocity.max() < np.inf:
        where = tuple(np.argwhere(~((velocity > 0) & (velocity < np.inf)))[0].tolist())
        raise Refused(f"the model {path} has the velocity {velocity[where]} at {where}")
    return velocity


def write_vtk(path: Path, spacing: float, **fields: np.ndarray) -> None:
    shape = (*next(iter(fields.values())).shape, 1)[:3]
    with path.open("wb") as file:
        file.write(
            "# vtk DataFile Version 3.0\nwave_fd\nBINARY\nDATASET STRUCTURED_POINTS\n"
            f"DIMENSIONS {' '.join(map(str, shape))}\nORIGIN 0 0 0\n"
            f"SPACING {spacing} {spacing} {spacing}\nPOINT_DATA {np.prod(shape)}\n".encode()
        )
        for name, values in fields.items():
            file.write(f"SCALARS {name} double 1\nLOOKUP_TABLE default\n".encode())
            file.write(values.T.astype(">f8", order="C").tobytes() + b"\n")


def draw(path: Path, velocity, field, traces, spacing: float, duration: float) -> None:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    section, record = figure.subplots(1, 2)
    width, depth = np.array(field.shape) * spacing
    section.imshow(velocity.T, "Greys", alpha=0.5, extent=(0, width, depth, 0))
    for axes, values, bottom in ((section, field, depth), (record, traces, duration)):
        most, extent = np.percentile(abs(values), 99) or 1, (0, width, bottom, 0)
        axes.imshow(
            values.T, "RdBu", vmin=-most, vmax=most, alpha=0.8, extent=extent, aspect="auto"
        )
    section.set(title="pressure over the velocity model", xlabel="x (m)", ylabel="depth (m)")
    record.set(title="receivers", xlabel="x (m)", ylabel="time (s)")
    figure.savefig(path)


def simulate(given: argparse.Namespace) -> None:
    shape = given.shape or ([600, 400] if given.dims == 2 else [120, 100, 100])
    velocity = read_model(given.model) if given.model else layers(shape * (1 + (len(shape) < 2)))
    shape, spacing = velocity.shape, given.spacing
    if velocity.ndim not in (2, 3):
        raise Refused(f"the model must have 2 or 3 axes, not the shape {shape}")
    source = given.source or [*(n // 2 for n in shape[:-1]), shape[-1] // 20]
    if len(source) != len(shape) or not all(0 <= source[at] < n for at, n in enumerate(shape)):
        raise Refused(f"the source {source} is not a point of the model, whose shape is {shape}")
    duration = given.time or 0.7 * shape[-1] * spacing / float(velocity.min())
    limit = stable_step(given.order, len(shape), spacing, float(velocity.max()))
    steps, dt = running.time_steps(duration, given.dt, limit)
    frequency = given.frequency or float(velocity.min()) / (12 * spacing)
    if frequency > (highest := float(velocity.min()) / (2 * spacing)):
        raise Refused(f"the grid cannot hold waves of {frequency:g} Hz; the limit is {highest:.3g}")
    running.say(f"{' x '.join(map(str, shape))} points, {steps} steps of {dt:.3g} s")
    wavelet, dtype = ricker(frequency, dt * np.arange(steps)), np.dtype(given.dtype).type
    waves = Waves(velocity, spacing, dt, wavelet, source, source[1:], given.order, dtype=dtype)
    for batch in running.batches(steps):
        waves.run(batch)
    field, traces = waves.field(), waves.seismogram()
    cut = (slice(None), *source[1:-1])
    picture = velocity[cut], field[cut], traces, spacing, duration
    running.save(given.output, ".png", lambda path: draw(path, *picture))
    running.save(given.output, ".vtk", lambda p: write_vtk(p, spacing, pressure=field, c=velocity))
    running.save(given.output, "-traces.npy", lambda path: np.save(path, traces))


if __name__ == "__main__":
    parser = running.options("wave_fd", __doc__)
    parser.add_argument("--model", type=Path, help="velocities in a .npy file, with depth last")
    parser.add_argument("--dims", type=int, choices=(2, 3), default=2, help="of the built-in model")
    parser.add_argument("--shape", type=positive(int), nargs="+", help="of the built-in model")
    parser.add_argument("--spacing", type=positive(float), default=10.0, help="in metres")
    parser.add_argument("--order", type=int, choices=range(2, 17, 2), default=8, help="in space")
    parser.add_argument("--source", type=int, nargs="+", help="its indices")
    parser.add_argument("--frequency", type=positive(float), help="of the source, in Hz")
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float64")
    running.run(parser, simulate)
