"""Elements and views that are within bounds, unless the program's hazard is an IndexError."""

from tests.random_programs.model import N, Value, tuple_text


def offset(name, amount):
    return f"{name} {'+' if amount > 0 else '-'} {abs(amount)}" if amount else name


def index(w, dim, taken=()):
    """An index into `dim`, which must have elements. It avoids the counters in `taken`."""
    counters = [c for c in w.counters if c.symbol == dim.symbol and c.cut >= dim.cut]
    counters = [c for c in counters if c.name not in taken] or counters
    if not counters or w.chance(0.04):
        return _without_counter(w, dim)
    i, _, low, cut = counters[-1] if w.chance(0.7) else w.pick(counters)
    if dim.halved:
        return f"{i} // 2"
    if w.risks("IndexError", 0.1):
        return w.pick([offset(i, cut + 1), offset(i, -low - 2), f"2 * {i}", f"{i} - {dim} - 1"])
    if w.chance(0.45 if low or cut else 0.8):
        return i
    if w.chance(0.8 if low or cut else 0.3):
        return offset(i, w.random.randint(-low - 1, cut - dim.cut))
    return w.pick(
        [
            *(f"{dim} - 1 - {i}", f"-1 - {i}", f"-{i}", f"{i} - {dim}", f"{i} // 2"),
            *(f"({i} + 1) % {dim}", f"({i} * 3 + 1) % {dim}", f"min({i} + 1, {dim} - 1)"),
            *(f"max({i} - 1, 0)", indirect(w, dim, i), indirect(w, dim, i)),
        ]
    )


def indirect(w, dim, position):
    """An index that only the running program knows."""
    tables = w.arrays(["index"])
    if tables and dim == N:
        return f"{w.pick(tables).name}[{position}]"
    return f"({position} * {position}) % {dim}"


def _without_counter(w, dim):
    integers = [v.name for v in w.scalars() if v.type == "int"]
    if integers and w.risks("IndexError", 0.3):
        return w.pick(integers)
    if integers and w.chance(0.3):
        return f"{w.pick(integers)} % {dim}"
    return w.pick(["0", "-1", f"{dim} // 2", f"{dim} - 1"])


def is_indexable(w, array):
    return all(w.has_elements(dim) for dim in array.shape)


def element(w, array):
    indices = []
    for dim in reversed(array.shape):
        indices.insert(0, index(w, dim, indices))
    chained = len(indices) > 1 and w.chance(0.1)
    text = f"{array.name}[{('][' if chained else ', ').join(indices) or '()'}]"
    return Value(text, array.type, bits=array.bits)


def slicing(w, have, want):
    """A slice that turns an axis of `have` into one of `want`, or None."""
    if have == want:
        return ":" if w.chance(0.9) else "::-1"
    if have.symbol != want.symbol or have.halved:
        return None
    if want.halved:
        return None if have.cut else w.pick(["::2", "::-2"])
    if want.cut < have.cut:
        return None
    front = w.random.randint(0, want.cut - have.cut)
    back = want.cut - have.cut - front
    return f"{front or ''}:{-back or ''}"


def view(w, array, shape):
    """A view of `array` that has exactly `shape`, or None."""
    if not shape or len(array.shape) < len(shape):
        return None
    for _ in range(4):
        axes = w.random.sample(range(len(array.shape)), len(shape))
        axes = sorted(axes) if w.chance(0.6) else axes
        parts = [
            slicing(w, dim, shape[axes.index(axis)])
            if axis in axes
            else w.has_elements(dim) and index(w, dim)
            for axis, dim in enumerate(array.shape)
        ]
        if all(parts):
            text = array.name + _subscript(w, parts) + _transposition(w, axes)
            return Value(text, array.type, is_array=True, is_view=True)
    return None


def _subscript(w, parts):
    if len(parts) > 1 and set(parts[:-1]) == {":"} and w.chance(0.3):
        return f"[..., {parts[-1]}]"
    while parts and parts[-1] == ":" and (len(set(parts)) == 1 or w.chance(0.5)):
        parts = parts[:-1]
    return f"[{', '.join(parts)}]" if parts else ""


def _transposition(w, axes):
    order = [sorted(axes).index(axis) for axis in axes]
    if order == sorted(order):
        return ""
    if order == sorted(order, reverse=True) and w.chance(0.8):
        return ".T"
    return f".transpose{tuple_text(order)}"


def part_of(w, array):
    """The shape of some view of `array`."""
    kept = [dim for dim in array.shape if not w.has_elements(dim) or w.chance(0.75)]
    return tuple(_shortened(w, dim) for dim in kept or array.shape[-1:])


def _shortened(w, dim):
    if dim.halved or dim.cut or w.chance(0.6):
        return dim
    return dim._replace(halved=True) if w.chance(0.15) else dim._replace(cut=w.pick([1, 1, 2]))
