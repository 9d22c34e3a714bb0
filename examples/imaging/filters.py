"""Filters for images of bytes, as plain NumPy. Beyond its border an image repeats its edge."""

import numpy as np
from numpy import ndarray as Array


def grey(image: Array) -> Array:
    """Luma by ITU-R BT.601, from rows of red, green and blue."""
    if image.ndim == 2:
        return image
    red, green, blue = (image[:, :, channel].astype(np.uint32) for channel in (0, 1, 2))
    return ((9798 * red + 19235 * green + 3735 * blue + 16384) >> 15).astype(np.uint8)


def blur(image: Array) -> Array:
    """The 5 x 5 binomial filter, which is close to a Gaussian."""
    p = np.pad(image, 2, mode="edge").astype(np.uint16)
    q = p[:-4] + p[4:] + 4 * (p[1:-3] + p[3:-1]) + 6 * p[2:-2]
    total = q[:, :-4] + q[:, 4:] + 4 * (q[:, 1:-3] + q[:, 3:-1]) + 6 * q[:, 2:-2]
    return ((total + 128) >> 8).astype(np.uint8)


def sobel(image: Array) -> Array:
    """The sum of the two slopes' sizes, up to 255."""
    p = np.pad(image, 1, mode="edge").astype(np.int16)
    smooth, steep = p[:-2] + 2 * p[1:-1] + p[2:], p[2:] - p[:-2]
    across = smooth[:, 2:] - smooth[:, :-2]
    down = steep[:, :-2] + 2 * steep[:, 1:-1] + steep[:, 2:]
    return np.minimum(abs(across) + abs(down), 255).astype(np.uint8)


def _middle(a: Array, b: Array, c: Array) -> Array:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def median(image: Array) -> Array:
    """Of 3 x 3 pixels: the middle one of the columns' greatest low, middle and least high."""
    p = np.pad(image, 1, mode="edge")
    a, b, c = p[:-2], p[1:-1], p[2:]
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    middle = _middle(a, b, c)
    return _middle(
        np.maximum(np.maximum(low[:, :-2], low[:, 1:-1]), low[:, 2:]),
        _middle(middle[:, :-2], middle[:, 1:-1], middle[:, 2:]),
        np.minimum(np.minimum(high[:, :-2], high[:, 1:-1]), high[:, 2:]),
    )


def equalise(image: Array) -> Array:
    """Spreads the levels so that each is about as common as any other."""
    counts = np.zeros(256, np.int64)
    for row in image:
        for level in row:
            counts[level] += 1
    darkest = image.min()
    above = np.cumsum(counts) - counts[darkest]
    if above[-1] == 0:
        return image.copy()
    return np.rint(np.maximum(above, 0) * 255 / above[-1]).astype(np.uint8)[image]


def threshold(image: Array, level: int) -> Array:
    return np.where(image > level, np.uint8(255), np.uint8(0))


def edges(image: Array, level: int = 40) -> Array:
    """Compiled, the four stages make one pass over the image, and keep only a few rows each."""
    return threshold(sobel(blur(grey(image))), level)
