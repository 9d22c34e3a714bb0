"""Find the drainage network or the river terraces of an elevation model, or simplify it."""

import argparse
import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np

import offloom as ol
from examples.files import Refused, keep_apart, positive
from examples.terrain import dihedral, flow, peucker, writing
from examples.terrain.flooding import fill
from examples.terrain.grid import Terrain
from examples.terrain.reading import read
from examples.terrain.terraces import terraces
from examples.terrain.triangulation import triangulate

METHODS = ("peucker", "callaghan", "rwflood", "dihedral", "filled", "terraces", "mesh")
BLUE, ORANGE = (20, 90, 220), (235, 130, 20)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {' '.join(message.split())}\n")


def up_to(most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 <= (value := float(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be from 0 to {most:g}, not {text}")
        return value

    return number


def options() -> Parser:
    parser = Parser("python -m examples.terrain", description=__doc__)
    add = parser.add_argument
    add("dem", type=Path, metavar="DEM", help="a .tif, .asc or .npy file")
    add("--method", choices=METHODS, default="rwflood", help="(default: rwflood)")
    add("-o", "--output", type=Path, required=True, help=" ".join(writing.GRIDS + writing.MESHES))
    add("--device", help="cpu, cuda or opencl")
    add("--cell-size", type=positive(float), nargs="+", metavar="D", help="DX [DY] of a .npy file")
    add("--degrees", action="store_true", help="the file's coordinates are longitude and latitude")
    add("--nodata", type=float, help="a further mark of missing cells, as --nodata=-1e38")
    add("--river-area", type=positive(float), help="that makes a river (default: 500 cells')")
    add("--mask", action="store_true", help="write the rivers, not the accumulated areas")
    add("--error", type=up_to(math.inf), help="of the mesh's heights (default: 1%% of the relief)")
    add("--angle", type=up_to(180), default=10.0, help="of a valley's fold (default: 10 degrees)")
    add("--slope", type=up_to(90), default=3.0, help="of a terrace (default: 3 degrees at most)")
    add(
        "--rise",
        type=up_to(math.inf),
        nargs=2,
        default=(2.0, 50.0),
        metavar=("LOW", "HIGH"),
        help="of a terrace over its river (default: 2 50)",
    )
    add("--patch", type=positive(int), default=20, help="a terrace's fewest cells (default: 20)")
    return parser


def mesh(terrain: Terrain, error: float | None) -> np.ndarray:
    z = terrain.heights
    return triangulate(z, (np.nanmax(z) - np.nanmin(z)) / 100 if error is None else error)


def analyse(terrain: Terrain, given: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """The grid to write, and the cells to mark in a picture."""
    z = terrain.heights
    river_area = given.river_area or 500 * float(np.mean(terrain.dx * terrain.dy))
    match given.method:
        case "filled":
            return (filled := fill(z)), filled > z
        case "callaghan" | "rwflood":
            surface = replace(terrain, heights=fill(z)) if given.method == "rwflood" else terrain
            areas = flow.accumulate(surface, flow.directions(surface))
            rivers = areas >= river_area
            return rivers if given.mask else areas, rivers
        case "peucker":
            mask = peucker.valleys(z)
        case "dihedral":
            mask = dihedral.valleys(terrain, mesh(terrain, given.error), given.angle)
        case _:
            mask = terraces(terrain, river_area, given.slope, given.rise, given.patch)
    return mask, mask


def run(given: argparse.Namespace) -> str:
    formats = writing.MESHES if given.method == "mesh" else writing.GRIDS
    if given.output.suffix.lower() not in formats:
        raise Refused(f"cannot write {given.output}: {given.method} writes {', '.join(formats)}")
    if given.cell_size and len(given.cell_size) > 2:
        raise Refused("--cell-size takes one or two numbers")
    if given.rise[0] > given.rise[1]:
        raise Refused("--rise takes the lower height first")
    keep_apart(given.dem, given.output)
    with writing.replacing(given.output) as draft:
        terrain, place = read(given.dem, given.cell_size, given.degrees, given.nodata)
        if given.method == "mesh":
            if not len(triangles := mesh(terrain, given.error)):
                raise Refused(f"the cells with data in {given.dem} span no triangle")
            writing.write_mesh(draft, triangles, terrain, place)
            return f"{len(triangles)} triangles"
        values, marked = analyse(terrain, given)
        if draft.suffix == ".png":
            colour = ORANGE if given.method == "terraces" else BLUE
            writing.draw(draft, terrain, place, marked, colour)
        else:
            writing.write_grid(draft, values, terrain, place)
        what = {"filled": "lakes", "terraces": "terraces"}.get(given.method, "rivers")
        return f"{marked.shape[0]} x {marked.shape[1]} cells, {marked.sum()} of them in {what}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = options()
    given = parser.parse_args(arguments)
    try:
        with contextlib.nullcontext() if given.device is None else ol.use(given.device):
            summary = run(given)
    except (Refused, ol.DeviceError) as refusal:
        parser.error(str(refusal))
    except MemoryError:
        parser.error(f"there is too little memory for {given.dem}")
    print(f"wrote {given.output}: {summary}")


if __name__ == "__main__":
    main()
