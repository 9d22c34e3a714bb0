"""ESRI ASCII grids, read strictly: GDAL takes any word for a height of 0, and drops spare ones."""

from itertools import chain
from pathlib import Path

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

KEYS = {"ncols", "nrows", "cellsize", "dx", "dy", "nodata_value"} | {
    f"{axis}ll{point}" for axis in "xy" for point in ("corner", "center")
}
GAPS = {"nan", "na", "null", "*"}


def read(path: Path) -> tuple[np.ndarray, float | None, Affine]:
    """The values, the one that marks a gap, and their place."""
    header: dict[str, float] = {}
    with path.open(encoding="utf-8-sig") as file:
        split = (line.lower().replace(",", ".").split() for line in file)
        lines = ((at, words) for at, words in enumerate(split, 1) if words)
        for at, words in lines:
            if words[0] not in KEYS:
                break
            if len(words) != 2 or words[0] in header:
                raise ValueError(f"line {at}: {words[0]} must have one value")
            header[words[0]] = numbers(words[1:], at)[0]
        else:
            raise ValueError("it has no heights")
        values = np.concatenate([numbers(row, at) for at, row in chain([(at, words)], lines)])
    size = header.get("cellsize", 0)
    rows, columns = header.get("nrows", 0), header.get("ncols", 0)
    dx, dy = header.get("dx", size), header.get("dy", size)
    if not all(0 < value < np.inf for value in (rows, columns, dx, dy)) or rows % 1 or columns % 1:
        raise ValueError("its header needs a positive cellsize, and counts for nrows and ncols")
    if len(values) != rows * columns:
        raise ValueError(f"it has {len(values)} heights for {rows:.0f} x {columns:.0f} cells")
    west = header.get("xllcorner", header.get("xllcenter", dx / 2) - dx / 2)
    south = header.get("yllcorner", header.get("yllcenter", dy / 2) - dy / 2)
    transform = Affine(dx, 0, west, 0, -dy, south + rows * dy)
    return values.reshape(int(rows), -1), header.get("nodata_value"), transform


def numbers(words: list[str], line: int) -> np.ndarray:
    try:
        return np.array([np.nan if word in GAPS else float(word) for word in words])
    except ValueError as error:
        raise ValueError(f"line {line}: {error!s:.80}") from None


def write(path: Path, values: np.ndarray, nodata: float, place: Affine, crs: CRS | None) -> None:
    """Of a grid whose first row is in the north."""
    (rows, columns), dx, dy = values.shape, place.a, -place.e
    header = {"ncols": columns, "nrows": rows, "xllcorner": place.c}
    header["yllcorner"] = place.f - rows * dy
    header |= {"cellsize": dx} if abs(dx - dy) < 1e-12 * dx else {"dx": dx, "dy": dy}
    header["NODATA_value"] = nodata
    text = "\n".join(f"{key} {value:.17g}" for key, value in header.items())
    np.savetxt(path, values, "%.17g", header=text, comments="")
    if crs:
        path.with_suffix(".prj").write_text(crs.to_wkt(version="WKT1_ESRI"), "utf-8")
