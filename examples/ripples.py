"""Young's double slit in a ripple tank, in plain NumPy.

Runs one function twice, as it is and compiled, checks that both give the same waves, and saves
a picture.

    python examples/ripples.py [--size ROWS] [--output ripples.png]
"""

import argparse
import time

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

import offloom as ol

COURANT = 0.7  # cells that a wave crosses in one step; the scheme is stable up to 1/sqrt(2)


def ripples(water, damping, paddle, frequency, steps):
    """Integrate the damped wave equation; return the surface's height and its recent energy."""
    height = np.zeros_like(water)
    velocity = np.zeros_like(water)
    energy = np.zeros_like(water)
    for step in range(steps):
        velocity[:, paddle] += np.sin(frequency * step)
        around = height[:-2, 1:-1] + height[2:, 1:-1] + height[1:-1, :-2] + height[1:-1, 2:]
        velocity[1:-1, 1:-1] += COURANT**2 * (around - 4.0 * height[1:-1, 1:-1])
        velocity *= damping
        height[:] = water * (height + velocity)
        energy[:] = 0.98 * energy + 0.02 * height**2
    return height, energy


def build_tank(rows):
    """Return the arguments of `ripples` for a tank with a paddle, a wall and two slits."""
    y, x = np.mgrid[-0.5 : 0.5 : rows * 1j, 0 : 1.6 : round(1.6 * rows) * 1j]
    slits = np.abs(np.abs(y) - 0.075) < 0.016
    wall = (np.abs(x - 0.32) < 0.008) & ~slits
    water = np.where(wall, 0.0, 1.0)

    # Beaches along the edges soak up the waves, which would otherwise be reflected.
    shore = np.minimum(0.5 - np.abs(y), 0.8 - np.abs(x - 0.8))
    damping = np.exp(-150 / rows * np.clip(1 - shore / 0.1, 0, 1) ** 2)

    wavelength = 0.045 * rows
    frequency = 2 * np.pi * COURANT / wavelength
    return water, damping, round(0.11 * rows), frequency, round(1.9 * rows / COURANT)


def save_picture(path, water, height, energy):
    rows = len(water)
    beach = round(0.1 * rows)
    view = np.s_[beach:-beach, beach + 3 : -beach]
    # Waves fade as they spread, so brighten each column by its own strongest wave.
    strength = np.sqrt(2 * energy.max(axis=0)) + 1e-12
    wall_column = water.min(axis=0).argmin()
    strength[:wall_column] = 0.6 * strength[:wall_column].max()

    figure = Figure(figsize=(11, 5.4), facecolor="#06121f", layout="constrained")
    tank, screen = figure.subplots(1, 2, width_ratios=[6, 1], sharey=True)
    surface = np.where(water > 0, height / strength, np.nan)[view]
    colours = LinearSegmentedColormap.from_list("sea", ["#020b18", "#0d5a87", "#d9fbff"])
    tank.imshow(
        surface,
        cmap=colours.with_extremes(bad="#ffb347"),
        vmin=-1,
        vmax=1,
        aspect="auto",
        interpolation="bilinear",
    )
    tank.set_title("Waves through two slits", color="white")
    screen.fill_betweenx(np.arange(len(surface)), energy[view][:, -1], color="#ffb347")
    screen.set_title("Far-side energy", color="white")
    tank.set_axis_off()
    screen.set_axis_off()
    figure.savefig(path, dpi=110)


def timed(function, arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description="Young's double slit in a ripple tank.")
    parser.add_argument("--size", type=int, default=500, metavar="ROWS")
    parser.add_argument("--output", default="ripples.png")
    options = parser.parse_args()
    if options.size < 100:
        parser.error("--size must be at least 100, to resolve the waves")

    tank = build_tank(options.size)
    water, steps = tank[0], tank[-1]
    print(f"{water.shape[1]} x {water.shape[0]} cells, {steps} steps")

    compiled = ol.jit(ripples)  # the same as writing @ol.jit above the function

    expected, plain_seconds = timed(ripples, tank)
    print(f"NumPy    {plain_seconds:6.3f} s")
    _, first_seconds = timed(compiled, tank)
    result, seconds = timed(compiled, tank)
    print(f"offloom  {seconds:6.3f} s ({first_seconds:.3f} s for the first call, which compiles)")

    # Only np.sin may differ, and only in its last bits.
    for actual, wanted in zip(result, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-11 * np.abs(wanted).max())
    print(f"The results agree. Speed-up: {plain_seconds / seconds:.1f}x\n")

    print(compiled.explain(*tank))
    save_picture(options.output, water, *result)
    print(f"\nSaved {options.output}")


if __name__ == "__main__":
    main()
