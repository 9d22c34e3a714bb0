"""Write grids, meshes and shaded pictures, in the format that a path's extension names."""

import os
import warnings
from contextlib import AbstractContextManager
from pathlib import Path

import meshio
import numpy as np
import rasterio
from matplotlib.image import imsave
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from examples import files
from examples.files import Refused
from examples.terrain import ascii_grid
from examples.terrain.grid import Terrain
from examples.terrain.reading import RASTERS, Place

GRIDS = (".npy", *RASTERS, ".png")
MESHES = (".vtu", ".vtk", ".ply", ".obj")


def replacing(path: Path) -> AbstractContextManager[Path]:
    """GDAL keeps part of a georeference beside the file, where an old one would mislead."""
    replaced = os.path.exists(path)

    def side_files(draft: Path) -> None:
        if draft.with_suffix(".prj").exists():
            draft.with_suffix(".prj").replace(path.with_suffix(".prj"))
        elif replaced and draft.suffix == ".asc":
            path.with_suffix(".prj").unlink(missing_ok=True)
        if replaced and draft.suffix in RASTERS:
            path.with_name(path.name + ".aux.xml").unlink(missing_ok=True)

    return files.replacing(path, RasterioError, side_files)


def write_grid(path: Path, values: np.ndarray, terrain: Terrain, place: Place) -> None:
    """Of floats with NaN for no data, or a mask."""
    if path.suffix == ".npy":
        np.save(path, values)
        return
    if values.dtype == bool:
        values, nodata = values.astype(np.uint8), 255.0
    else:  # Many readers of ASCII grids know no NaN.
        nodata = np.nan if path.suffix != ".asc" else min(-9999, 2 * np.floor(np.nanmin(values)))
    values = np.where(np.isnan(terrain.heights), values.dtype.type(nodata), values)
    transform = place.transform
    if path.suffix == ".asc":
        if transform.b or transform.d or transform.a < 0:
            raise Refused("an .asc file cannot hold a rotated or mirrored grid; write a .tif")
        if transform.e > 0:  # The format starts in the north.
            values = values[::-1]
            a, _, west, _, e, south = transform[:6]
            transform = rasterio.Affine(a, 0, west, 0, -e, south + e * len(values))
        ascii_grid.write(path, values, nodata, transform, place.crs)
        return
    rows, columns = values.shape
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.MemoryFile() as tiff,
    ):
        with tiff.open(
            "GTiff", columns, rows, 1, place.crs, transform, values.dtype, nodata
        ) as file:
            file.write(values, 1)
        # Python writes the bytes, since GDAL may only log that a disk is full.
        path.write_bytes(tiff.getbuffer())


def write_mesh(path: Path, triangles: np.ndarray, terrain: Terrain, place: Place) -> None:
    used = np.zeros(terrain.heights.size, bool)
    used[triangles] = True
    rows, columns = np.nonzero(used.reshape(terrain.heights.shape))
    points = np.column_stack([*place.centres(rows, columns), terrain.heights[rows, columns]])
    numbers = np.cumsum(used, dtype=np.int32) - 1
    upwards = triangles if place.transform.determinant < 0 else triangles[:, ::-1]
    meshio.write_points_cells(path, points, [("triangle", numbers[upwards])])


def draw(
    path: Path, terrain: Terrain, place: Place, marked: np.ndarray, colour: tuple[int, int, int]
) -> None:
    """One pixel for each cell: relief lit from the north-west, and the marked cells in colour."""
    down, across = -1 if place.transform.e > 0 else 1, -1 if place.transform.a < 0 else 1
    z, marked = terrain.heights[::down, ::across], marked[::down, ::across]
    south, east = (
        np.nan_to_num(np.gradient(z, axis=axis) / size[::down, None])
        if z.shape[axis] > 1
        else 0 * z
        for axis, size in enumerate((terrain.dy, terrain.dx))
    )
    light = np.nan_to_num((0.5 * (east + south) + 0.7) / np.sqrt(1 + east**2 + south**2))
    pixels = np.full((*z.shape, 4), 255, np.uint8)
    pixels[..., :3] = (40 + 215 * light.clip(0, 1)).astype(np.uint8)[..., None]
    pixels[marked, :3] = colour
    pixels[np.isnan(z)] = 0
    imsave(path, pixels)
