"""Time the image filters beside OpenCV and Halide, and sorting beside NumPy."""

import functools
import os
from importlib.util import find_spec

import numpy as np

import offloom as ol
from benchmarks.graphs.contenders import fastest
from benchmarks.solvers.__main__ import apart, compare
from examples.imaging import filters

SIZES = (4096, 4096), (1080, 1920), (481, 643)
FILTERS = "blur", "sobel", "median", "equalise"
SORTS = [(dtype, count) for dtype in ("float64", "int32") for count in (10**7, 10**6)]
LEVEL, SECONDS = 40, 0.5
THREADS = int(os.environ.get("OMP_NUM_THREADS", 0)) or len(os.sched_getaffinity(0))


def picture(name, shape):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    waves = 90 + 70 * np.sin(rows / 37) * np.cos(columns / 23)
    noise = np.random.default_rng(0).integers(0, 60, (*shape, 3), np.uint8)
    colours = noise + waves.astype(np.uint8)[:, :, None]
    return colours if name == "edges" else colours[:, :, 1].copy()


def timed(call):
    seconds, result = fastest(call, SECONDS)
    return np.array(result), seconds


def with_offloom(name, shape):
    return timed(functools.partial(ol.jit(getattr(filters, name)), picture(name, shape)))


def with_opencv(name, shape):
    """Every stage has its output made beforehand."""
    import cv2

    cv2.setNumThreads(THREADS)
    image, border = picture(name, shape), {"borderType": cv2.BORDER_REPLICATE}
    a, b, c = (np.empty(shape, np.uint8) for _ in range(3))
    across, down = np.empty((2, *shape), np.int16)

    def blur(image):
        return cv2.GaussianBlur(image, (5, 5), 0, b, **border)

    def sobel(image):
        cv2.spatialGradient(image, across, down, **border)
        return cv2.add(cv2.convertScaleAbs(across, a), cv2.convertScaleAbs(down, c), a)

    def edges(image):
        slopes = sobel(blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY, a)))
        return cv2.threshold(slopes, LEVEL, 255, cv2.THRESH_BINARY, c)[1]

    forms = {
        "median": lambda x: cv2.medianBlur(x, 3, a),
        "equalise": lambda x: cv2.equalizeHist(x, a),
    }
    return timed(
        functools.partial((forms | {f.__name__: f for f in (blur, sobel, edges)})[name], image)
    )


def with_halide(name, shape):
    """The best of several schedules, which slide windows down strips of rows."""
    os.environ["HL_NUM_THREADS"] = str(THREADS)
    import halide as hl

    image, out = picture(name, shape), np.empty(shape, np.uint8)
    (height, width), colours, result = shape, hl.Buffer(image), hl.Buffer(out)
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")

    def stage(value):
        (function := hl.Func())[x, y] = value
        return function

    def row(at):
        return hl.clamp(at, 0, height - 1)

    def with_edges(function):
        return hl.BoundaryConditions.repeat_edge(
            function, [hl.Range(0, width), hl.Range(0, height)]
        )

    def binomial(at):
        return at(-2) + at(2) + 4 * (at(-1) + at(1)) + 6 * at(0)

    def scheduled(strips, lanes):
        red, green, blue = (hl.u32(colours[channel, x, y]) for channel in range(3))
        grey = stage(hl.u8((9798 * red + 19235 * green + 3735 * blue + 16384) >> 15))
        columns = stage(binomial(lambda k: hl.u16(grey[x, row(y + k)])))
        wide = with_edges(columns)
        blurred = stage(hl.u8((binomial(lambda k: wide[x + k, y]) + 128) >> 8))
        padded = with_edges(blurred)

        def p(dx, dy):
            return hl.i16(padded[x + dx, y + dy])

        across = p(1, -1) + 2 * p(1, 0) + p(1, 1) - p(-1, -1) - 2 * p(-1, 0) - p(-1, 1)
        down = p(-1, 1) + 2 * p(0, 1) + p(1, 1) - p(-1, -1) - 2 * p(0, -1) - p(1, -1)
        edges = stage(hl.select(hl.abs(across) + hl.abs(down) > LEVEL, hl.u8(255), hl.u8(0)))
        edges.bound(x, 0, width).bound(y, 0, height)
        edges.split(y, strip, y, -(-height // strips)).parallel(strip).vectorize(x, lanes)
        for function in (grey, blurred):
            function.store_at(edges, strip).compute_at(edges, y).fold_storage(y, 8)
            function.vectorize(x, lanes)
        columns.compute_at(blurred, y).vectorize(x, lanes)
        call = edges.compile_to_callable([])
        return timed(lambda: (call(result), out)[1])

    found = (scheduled(strips, lanes) for strips in (THREADS, 8 * THREADS) for lanes in (32, 64))
    return min(found, key=lambda own: own[1])


def sorted_by(compiles, dtype, count):
    keys = (np.random.default_rng(0).random(count) * 2**31).astype(dtype)
    return timed(functools.partial(ol.jit(lambda a: np.sort(a)) if compiles else np.sort, keys))


def time_filters() -> None:
    def rows(name, peer, module, function, sizes):
        for shape in sizes if find_spec(module) else ():
            label = f"{name}, {shape[1]} x {shape[0]}"
            yield label, apart(with_offloom, name, shape), {peer: apart(function, name, shape)}

    compare(rows("edges", "OpenCV", "cv2", with_opencv, SIZES))
    compare(rows("edges", "Halide", "halide", with_halide, SIZES))
    compare(row for name in FILTERS for row in rows(name, "OpenCV", "cv2", with_opencv, SIZES[:1]))


def time_sorts() -> None:
    compare(
        (
            f"sort, {case[1]:,} of {case[0]}",
            sorted_by(True, *case),
            {"NumPy": sorted_by(False, *case)},
        )
        for case in SORTS
    )
