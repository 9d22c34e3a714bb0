"""The headings of loops."""

from contextlib import ExitStack, contextmanager

from tests.random_programs import subscripts
from tests.random_programs.model import Counter


def _inside(w, heading, symbol, counter=None, jumps=()):
    counters = [*w.counters, counter] if counter else w.counters
    return w.block(heading, counters=counters, trips=(*w.trips, symbol), jumps=jumps)


def over(w, dim, i, counts="range"):
    return _inside(w, f"for {i} in {counts}({dim.symbol}):", dim.symbol, Counter(i, dim.symbol))


@contextmanager
def covering(w, dim):
    """Visits every index of `dim` once, and gives the counter's name."""
    i, stop = w.fresh("i"), subscripts.offset(dim.symbol, -dim.cut)
    counts = f"range({stop})" if w.chance(0.9) else f"range({stop} - 1, -1, -1)"
    with _inside(w, f"for {i} in {counts}:", dim.symbol, Counter(i, dim.symbol, cut=dim.cut)):
        yield i


@contextmanager
def counting(w, dim, jumps=(), margins=None):
    """Visits some indices of `dim`: all, the inner ones, a triangle, or every other one."""
    i = w.fresh("i")
    low, cut = margins or w.pick([(0, 0)] * 7 + [(1, 0), (0, 1), (1, 1), (2, 0), (2, 2)])
    cut += dim.cut
    start, stop = str(low), subscripts.offset(dim.symbol, -cut)
    outer = [c for c in w.counters if c.symbol == dim.symbol and c.cut >= cut and c.low >= low]
    if outer and w.chance(0.5):
        edge = subscripts.offset(w.pick(outer).name, w.pick([0, 1]))
        start, stop = w.pick([(start, edge), (edge, stop)])
    match w.weighted({"up": 16, "down": 2, "stepped": 1.5, "reversed": 0.5}):
        case "up":
            counts = f"range({stop})" if start == "0" else f"range({start}, {stop})"
        case "down":
            counts = f"range({stop} - 1, {start} - 1, {w.pick([-1, -1, -2])})"
        case "stepped":
            counts = f"range({start}, {stop}, {w.pick([2, 3, 'm + 1'])})"
        case "reversed":
            counts = f"reversed(range({start}, {stop}))"
    with _inside(w, f"for {i} in {counts}:", dim.symbol, Counter(i, dim.symbol, low, cut), jumps):
        yield i


@contextmanager
def nest(w, shape, loop=counting):
    """One loop for each axis, not always in order. Gives the counters in the order of axes."""
    axes = list(range(len(shape)))
    if w.chance(0.3):
        w.random.shuffle(axes)
    with ExitStack() as stack:
        names = {axis: stack.enter_context(loop(w, shape[axis])) for axis in axes}
        yield [names[axis] for axis in range(len(shape))]


def sequences(w):
    arrays = w.arrays(["data", "tame", "index", "list"])
    return [array for array in arrays if array.shape and not array.shape[0].halved]


@contextmanager
def iterating(w, jumps):
    """Visits the items of arrays or lists, directly or through `enumerate` and `zip`."""
    arrays = [w.pick(sequences(w)) for _ in range(w.pick([1, 1, 2]))]
    names = [w.fresh("e") for _ in arrays]
    targets, items = ", ".join(names), ", ".join(array.name for array in arrays)
    items = f"zip({items})" if len(arrays) > 1 else items
    dim, counter = arrays[0].shape[0], None
    if w.chance(0.55):
        counter = Counter(w.fresh("i"), dim.symbol, cut=dim.cut)
        targets = f"{counter.name}, " + (f"({targets})" if len(arrays) > 1 else targets)
        items = f"enumerate({items})"
    with _inside(w, f"for {targets} in {items}:", dim.symbol, counter, jumps):
        for name, array in zip(names, arrays, strict=True):
            facts = {"assignable": False, "bits": array.bits}
            if rest := array.shape[1:]:
                facts |= {"role": array.role, "writable": array.writable, "family": array.family}
            w.declare(name, array.type, rest or None, **facts)
        yield


@contextmanager
def repeating(w, dim, test):
    """A `while` loop that ends after `dim` rounds at the latest."""
    i = w.fresh("i")
    counter = Counter(i, dim.symbol)
    if w.chance(0.5):
        w.emit(f"{i} = 0")
        heading = f"while {i} < {dim.symbol}" + (f" and {test}:" if w.chance(0.4) else ":")
        with _inside(w, heading, dim.symbol, counter, ("break",)):
            yield
            w.emit(f"{i} += {w.pick([1, 1, 2])}")
        return
    w.emit(f"{i} = {dim.symbol}")
    endless = w.chance(0.3)
    heading = "while True:" if endless else f"while {i} > 0:"
    with _inside(w, heading, dim.symbol, counter, ("break", "continue")):
        if endless:
            with w.block(f"if {i} == 0:"):
                w.emit("break")
        w.emit(f"{i} -= 1")
        yield


@contextmanager
def stepping(w):
    """A short time loop."""
    with _inside(w, f"for _ in range({w.pick(['2', '3', 'n % 4'])}):", "3"):
        yield
