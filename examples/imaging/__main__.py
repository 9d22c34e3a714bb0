"""Filter a picture, or sort the numbers of a .npy file."""

import argparse
import re
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import offloom as ol
from examples.files import UNREADABLE, Refused, cause, keep_apart, replace
from examples.imaging import filters, sorting

FILTERS = "blur", "sobel", "median", "equalise", "edges"


def read_picture(path: Path) -> np.ndarray:
    with Image.open(path) as picture:
        # Of a deep colour picture, only the raw mode tells that Pillow will drop the low bytes.
        if picture.mode.startswith(("I", "F")) or re.search(";16[BLN]", str(picture.tile)):
            raise Refused(f"{path} has more than 8 bits for each pixel")
        upright = ImageOps.exif_transpose(picture)
        return np.asarray(upright.convert("L" if picture.mode in ("1", "L", "LA") else "RGB"))


def read_keys(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        keys = np.lib.format.read_array(file)
    if keys.dtype.kind not in "iuf" or keys.dtype.char in "eg":
        raise Refused(f"{path} holds {keys.dtype}, not integers, float32 or float64")
    return keys.astype(keys.dtype.newbyteorder("="), copy=False).ravel()


def apply(name: str, image: np.ndarray, devices: list[str]) -> np.ndarray:
    function = getattr(filters, name)

    def into(out: np.ndarray, image: np.ndarray) -> None:
        out[:] = function(filters.grey(image))

    out = np.empty(image.shape[:2], np.uint8)
    ol.jit(into, device=devices if len(devices) > 1 else devices[0])(out, image)
    return out


def work(operation: str, source: Path, output: Path, devices: list[str]) -> None:
    is_sort, suffix = operation == "sort", output.suffix.lower()
    if suffix != ".npy" and (
        is_sort or Image.registered_extensions().get(suffix) not in Image.SAVE
    ):
        raise Refused(f"{output} must end in .npy{'' if is_sort else ', or as a picture does'}")
    keep_apart(source, output)
    try:
        given = read_keys(source) if is_sort else read_picture(source)
    except (*UNREADABLE, MemoryError, Image.DecompressionBombError) as error:
        raise Refused(f"cannot read {source}: {cause(error)}") from None
    start = time.perf_counter()
    result = sorting.sort(given, devices) if is_sort else apply(operation, given, devices)
    print(f"{operation} took {time.perf_counter() - start:.2f} s, with compiling")

    def write(path: Path) -> None:
        if suffix != ".npy":
            return Image.fromarray(result).save(path)
        with path.open("wb") as file:
            return np.save(file, result)

    replace(output, write)


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.imaging", description=__doc__)
    parser.add_argument("operation", choices=[*FILTERS, "sort"])
    parser.add_argument("input", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument(
        "--device", default="cpu", help="such as cuda, or cpu,cuda to share the work"
    )
    given = parser.parse_args()
    try:
        work(given.operation, given.input, given.output, given.device.split(","))
    except (Refused, ol.DeviceError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
