"""Read an elevation model from a GeoTIFF, an ESRI ASCII grid or a `.npy` file."""

import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from examples.files import UNREADABLE, Refused
from examples.terrain import ascii_grid
from examples.terrain.grid import Terrain

RASTERS = ".tif", ".tiff", ".asc"
HUGE = 1e30
"""Beyond this a value is no height but a mark, which programs round in different ways."""
EQUATORIAL_RADIUS, SQUARED_ECCENTRICITY = 6378137.0, 6.69437999014e-3  # Of WGS 84.


@dataclass(frozen=True)
class Place:
    transform: Affine
    crs: CRS | None

    def centres(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, c, d, e, f = self.transform[:6]
        i, j = rows + 0.5, columns + 0.5
        return a * j + b * i + c, d * j + e * i + f


def read(
    path: Path,
    cell_size: list[float] | None = None,
    degrees: bool = False,
    nodata: float | None = None,
) -> tuple[Terrain, Place]:
    """The last three arguments say what the file does not."""
    suffix = path.suffix.lower()
    if suffix != ".npy" and suffix not in RASTERS:
        raise Refused(f"cannot read {path}: its extension is none of .npy, {', '.join(RASTERS)}")
    if not path.is_file():
        raise Refused(f"there is no file {path}")
    reader = {".npy": read_npy, ".asc": read_ascii}.get(suffix, read_tiff)
    try:
        heights, transform, crs = reader(path, nodata)
    except (*UNREADABLE, RasterioError) as error:
        raise Refused(
            f"cannot read {path} as a {suffix} file: {error.__cause__ or error}"
        ) from None
    if np.isnan(heights).all():
        raise Refused(f"{path} has no cell with data")
    if abs(most := max(np.nanmax(heights), np.nanmin(heights), key=abs)) > HUGE:
        raise Refused(f"{path} has a height of {most:g}; if it marks gaps, give --nodata={most:g}")
    if transform is None:
        if degrees:
            raise Refused(f"--degrees needs a latitude, and {path} has no georeference")
        dx, dy = (cell_size[0], cell_size[-1]) if cell_size else (1.0, 1.0)
        transform = Affine(dx, 0, 0, 0, -dy, dy * len(heights))
    elif cell_size:
        raise Refused(f"{path} has a cell size of its own, so --cell-size does not apply")
    if degrees and crs and not crs.is_geographic:
        raise Refused(f"{path} is projected, so --degrees does not apply")
    place = Place(transform, crs or (CRS.from_epsg(4326) if degrees else None))
    return Terrain.of(heights, *cell_sizes(place, len(heights), path)), place


def read_npy(path: Path, nodata: float | None) -> tuple[np.ndarray, None, None]:
    return as_heights(np.lib.format.open_memmap(path, "r"), nodata), None, None


def read_ascii(path: Path, nodata: float | None) -> tuple[np.ndarray, Affine, CRS | None]:
    values, mark, transform = ascii_grid.read(path)
    return as_heights(values, mark, nodata), transform, projection_beside(path)


def projection_beside(path: Path) -> CRS | None:
    """GDAL reads the older kind of `.prj` file only beside a grid, so it is given a tiny one."""
    beside = next(filter(Path.is_file, map(path.with_suffix, (".prj", ".PRJ"))), None)
    if beside is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        grid = Path(folder, "grid.asc")
        ascii_grid.write(grid, np.ones((1, 1)), 0, Affine.scale(2, -2), None)
        grid.with_suffix(".prj").write_text(beside.read_text("utf-8-sig").strip(), "utf-8")
        with rasterio.open(grid) as file:
            if not file.crs:
                raise ValueError(f"{beside} names no known projection")
            return file.crs


def read_tiff(path: Path, nodata: float | None) -> tuple[np.ndarray, Affine | None, CRS | None]:
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(path.absolute(), driver="GTiff") as file,
    ):
        if file.count != 1:
            raise ValueError(f"it has {file.count} bands, not one")
        heights = as_heights(file.read(1), nodata)
        heights[file.read_masks(1) == 0] = np.nan
        heights *= file.scales[0]
        heights += file.offsets[0]
        return heights, None if file.transform.is_identity else file.transform, file.crs


def as_heights(values: np.ndarray, *marks: float | None) -> np.ndarray:
    if values.ndim != 2 or values.dtype.kind not in "iuf":
        raise ValueError(
            f"it holds {values.dtype} of shape {values.shape}, not a 2-D grid of reals"
        )
    if values.size > 2**30:
        raise ValueError("it has more than 2^30 cells")
    with np.errstate(over="ignore"):
        heights = np.array(values, np.float64, order="C")
        for mark in marks:
            if mark is not None:
                heights[heights / mark > 0.999 if abs(mark) > HUGE else values == mark] = np.nan
    heights[np.isinf(heights)] = np.nan
    return heights


def cell_sizes(place: Place, rows: int, path: Path) -> tuple[float | np.ndarray, ...]:
    """In the map's unit; for geographic coordinates, in metres at each row's latitude."""
    a, b, _, d, e, _ = place.transform[:6]
    dx, dy = np.hypot(a, d), np.hypot(b, e)
    if not (1e-30 < dx < 1e30 and 1e-30 < dy < 1e30) or abs(a * b + d * e) > 1e-6 * dx * dy:
        raise Refused(f"the cells of {path} are not rectangles of a usable size")
    if not (place.crs and place.crs.is_geographic):
        return dx, dy
    radians = place.crs.units_factor[1]
    latitudes = place.centres(np.arange(rows), np.zeros(rows))[1] * radians
    if b or d or abs(latitudes).max() > np.pi / 2 + 1e-9:
        raise Refused(f"the rows of {path} do not follow latitudes between the poles")
    flattening = 1 - SQUARED_ECCENTRICITY * np.sin(latitudes) ** 2
    normal = EQUATORIAL_RADIUS / np.sqrt(flattening)
    meridional = normal * (1 - SQUARED_ECCENTRICITY) / flattening
    return dx * radians * normal * abs(np.cos(latitudes)), dy * radians * meridional
