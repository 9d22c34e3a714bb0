"""The arrays that generated programs are called with. Reproducers import this."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

LAYOUTS = ["c", "fortran", "stepped", "reversed", "padded", "broadcast", "read-only", "folded"]


def array(dtype, shape, content, seed, layout="c"):
    """`content` is "tame", "plain", "special", or the range of the indices to draw."""
    random = np.random.RandomState(seed)

    def filled(shape):
        return np.asarray(_values(random, np.dtype(dtype), shape, content)).astype(dtype)

    if not shape and layout != "read-only":
        return filled(shape)
    match layout:
        case "c":
            return filled(shape)
        case "fortran":
            return filled(shape[::-1]).T
        case "stepped":
            return filled([2 * n for n in shape])[(slice(None, None, 2),) * len(shape)]
        case "reversed":
            return np.flip(filled(shape), random.randint(len(shape)))
        case "padded":
            return filled([n + 3 for n in shape])[(slice(1, -2),) * len(shape)]
        case "broadcast":
            return np.broadcast_to(filled((1, *shape[1:])), shape)
        case "read-only":
            result = filled(shape)
            result.flags.writeable = False
            return result
        case "folded":
            # Writeable, though several indices reach one element.
            memory = filled([sum(shape) + 1])
            return as_strided(memory, shape, [memory.itemsize * (len(shape) > 1)] * len(shape))
    raise ValueError(layout)


def overlapping(dtype, first, second, content, seed, how):
    """Two arrays with these shapes in one piece of memory."""
    sizes = [int(np.prod(shape)) for shape in (first, second)]
    memory = array(dtype, (max(sizes) + 3,), content, seed)
    starts = {"ahead": (0, 1), "behind": (1, 0), "far": (0, 3)}.get(how, (0, 0))
    one = memory[starts[0] :][: sizes[0]].reshape(first)
    other = memory[starts[1] :][: sizes[1]]
    if how == "transposed":
        other = other.reshape(second[::-1]).T
    else:
        other = (other[::-1] if how == "mirrored" else other).reshape(second)
    # Which of two equal views a function returns is not promised.
    places = [(view.ctypes.data, view.shape, view.strides) for view in (one, other)]
    return one, one if places[0] == places[1] else other


def _values(random, dtype, shape, content):
    if isinstance(content, range):
        return random.randint(content.start, max(content.stop, content.start + 1), shape)
    if dtype.kind == "b":
        return random.randint(0, 2, shape)
    if dtype.kind == "c":
        result = np.empty(shape, dtype)
        result.real, result.imag = (
            _values(random, result.real.dtype, shape, content) for _ in range(2)
        )
        return result
    if content == "tame":
        return random.randint(-8, 9, shape)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        whole = random.randint(-3, 4, shape)
        plain = np.where(random.random_sample(shape) < 0.3, whole, random.normal(0, 4, shape))
        special = [np.nan, np.inf, -np.inf, -0.0, 0.0, limits.max, limits.smallest_subnormal]
    else:
        limits = np.iinfo(dtype)
        plain = random.randint(max(limits.min, -9), 13, shape)
        special = [limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 2 + 1, 0]
    if content == "plain":
        return plain
    chosen = np.array(special, dtype)[random.randint(len(special), size=shape)]
    return np.where(random.random_sample(shape) < 0.25, chosen, np.asarray(plain).astype(dtype))
