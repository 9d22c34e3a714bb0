"""Time loops, pipelines, contractions and eliminations, with the near misses to refuse.

They make grids of their own from the program's data, large enough to be cut into tiles.
"""

from tests.random_programs.expressions import typed
from tests.random_programs.model import N, Result


def kernel(w):
    forms = {time_loop: 4, pipeline: 3, contraction: 3, elimination: 1, compaction: 1}
    return w.attempt(
        forms
        | {front: 3, passes: 2, search: 1.5, histogram: 1, transposition: 0.7, pivots: 1.5}
        | {column: 1.5, rows: 3, own_rows: 3, collecting: 2, batch: 2}
    )


def _type(w):
    """Integers wrap, so that their sums are the same in any order."""
    return w.pick(["int64", "int32", "uint8", *["float64", "float32"] * (2 * w.exact)])


def _extents(w, ndim):
    most = {1: 150, 2: 44, 3: 26}[ndim]
    names = [w.fresh("e") for _ in range(ndim)]
    for axis, name in enumerate(names):
        w.emit(f"{name} = n % 3 + {w.random.randrange(5, most if axis == 0 else 13)}")
    return names


def _grid(w, type_, extents, kept=True):
    name, size = w.fresh("g"), " * ".join(extents)
    numbers = f"(np.arange({size}) * {w.pick([3, 7, 11])} + len({typed(w, type_, (N,), 0)})) % 13"
    w.emit(f"{name} = ({numbers}).astype(np.{type_}).reshape({', '.join(extents)}).copy()")
    w.results += [Result(name)] * kept
    return name


def _shifted(w, array, ndim, margin, shift=True):
    steps = (w.random.randint(-margin, margin) * shift for _ in range(ndim))
    return f"{array}[{', '.join(f'{margin + s}:{s - margin or None}' for s in steps)}]"


def _blend(w, terms):
    return " ".join([terms[0], *(f"{w.pick('+-')} {term}" for term in terms[1:])])


def _sweep(w, target, sources, extents):
    """Writes the inside of the target, by slices or by loops."""
    margin, ndim = w.pick([1, 1, 2]), len(extents)
    if w.chance(0.5):
        terms = [_shifted(w, w.pick(sources), ndim, margin) for _ in range(w.pick([1, 2, 3]))]
        inside = _shifted(w, target, ndim, margin, shift=False)
        w.emit(f"{inside} {w.pick(['=', '=', '-='])} {_blend(w, terms)}")
        return
    indices, clamps = [w.fresh("i") for _ in extents], w.chance(0.2)

    def near(index, extent):
        moved = f"{index} + {w.random.randint(-margin, margin)}"
        if w.chance(0.03):
            return w.pick([f"{extent} - 1 - {index}", f"({moved}) % {extent}", "0"])
        return f"min(max({moved}, 0), {extent} - 1)" if clamps else moved

    for depth, (index, extent) in enumerate(zip(indices, extents, strict=True)):
        bounds = extent if clamps else f"{margin}, {extent} - {margin}"
        w.emit("    " * depth + f"for {index} in range({bounds}):")
    terms = [f"{w.pick(sources)}[{', '.join(map(near, indices, extents))}]" for _ in range(2)]
    w.emit("    " * ndim + f"{target}[{', '.join(indices)}] = {_blend(w, terms)}")


def _edge(w, array, ndim):
    before = ":, " * w.random.randrange(ndim)
    target, source = w.pick([(0, 1), (-1, -2), (0, 2), (0, 1), (-1, -2), (0, -2)])
    w.emit(f"{array}[{before}{target}] = {w.pick([f'{array}[{before}{source}]', 1])}")


def time_loop(w):
    type_, extents = _type(w), _extents(w, ndim := w.pick([1, 2, 2, 3]))
    grids = [_grid(w, type_, extents) for _ in range(w.pick([1, 2, 2, 3]))]
    steps, step = w.pick(["m % 9", "7", "12"]), w.fresh("t")
    trace = _grid(w, type_, ["12"])
    with w.block(f"for {step} in range({steps}):"):
        for _ in range(w.pick([1, 2, 3])):
            target = w.pick(grids)
            if renews := w.chance(0.3):
                old, target = target, w.fresh("g")
                w.emit(f"{target} = {w.pick([f'{old}.copy()', f'np.zeros_like({old})'])}")
            others = [grid for grid in grids if grid != target]
            _sweep(w, target, others if others and w.chance(0.8) else grids, extents)
            for _ in range(w.pick([0, 0, 1, 2])):
                _edge(w, target, ndim)
            point = f"{target}[{', '.join(w.pick(['2', f'{e} // 2', '-1']) for e in extents)}]"
            if w.chance(0.3):
                w.emit(w.pick([f"{point} += np.{type_}({step})", f"{trace}[{step}] = {point}"]))
            if renews:
                w.emit(
                    f"{w.pick(grids)}, {old} = {old}, {target}"
                    if w.chance(0.3)
                    else f"{old} = {target}"
                )
        if len(grids) > 1 and w.chance(0.5):
            w.emit(f"{', '.join(grids)} = {', '.join([*grids[1:], grids[0]])}")
    return True


def pipeline(w):
    type_, extents = _type(w), _extents(w, ndim := w.pick([1, 2, 2, 3]))
    grids = [_grid(w, type_, extents)]
    for _ in range(w.pick([2, 3, 4])):
        target = w.fresh("g")
        w.emit(f"{target} = {w.pick(['np.zeros_like({})', '{} * 2']).format(w.pick(grids))}")
        _sweep(w, target, grids[-2:], extents)
        if w.chance(0.15):
            _edge(w, target, ndim)
        grids.append(target)
    last = _shifted(w, grids[-1], ndim, 1)
    if w.chance(0.2):
        w.emit(f"{_shifted(w, grids[0], ndim, 1)} = {last}")
    result = w.fresh("r")
    w.emit(f"{result} = {w.pick([f'{last}.max()', f'{last} + {_shifted(w, grids[-2], ndim, 1)}'])}")
    w.results.append(Result(result))
    return True


def contraction(w):
    type_, (rows, columns), (depth,) = _type(w), _extents(w, 2), _extents(w, 2)[1:]
    columns = w.pick([rows, columns])
    a, b = _grid(w, type_, [rows, depth]), _grid(w, type_, [columns, depth])
    c, (i, j, k) = _grid(w, type_, [rows, columns]), map(w.fresh, "ijk")
    ranges = {i: rows, j: columns, k: w.pick([depth, depth, f"1, {depth}", f"{depth} - 6"])}
    order = w.random.sample([i, j, k], 3)
    if columns == rows and order.index(i) < order.index(j) and w.chance(0.6):
        ranges[j] = w.pick([f"{i} + 1", f"{i}, {rows}", f"{i} + 1, {rows}", f"{i}, {i}"])
    left, right = f"{a}[{i}, {k}]", f"{w.pick([b, b, b, a if columns == rows else b])}[{j}, {k}]"
    place = f"{c}[{i}, {j}]"
    right = f"{c}[0, {j}]" if w.chance(0.08) else right
    update = w.pick(
        [
            f"{place} += {left} * {right}",
            f"{place} = min({place}, {left} + {right})",
            f"{place} = ({left} - {right}) * np.{type_}({i} != {j}) - {place}",
        ]
    )
    for level, index in enumerate(order):
        w.emit("    " * level + f"for {index} in range({ranges[index]}):")
        if order[: level + 1] in ([i, j], [j, i]) and w.chance(0.5):
            w.emit(f"        {place} {w.pick(['= 0', '*= 2', f'= {a}[{i}, 0]'])}")
    w.emit("    " * 3 + update)
    return True


def elimination(w):
    type_, (size, _) = _type(w), _extents(w, 2)
    a, (i, j, k, factor) = _grid(w, type_, [size, size]), map(w.fresh, "ijkx")
    with w.block(f"for {k} in range({size} - 1):"):
        if w.chance(0.15):
            w.emit(f"{a}[{k}, {k}] = {a}[{w.pick([k, -1])}, -1]")
        with w.block(f"for {i} in range({k} + 1, {size}):"):
            w.emit(f"{factor} = {a}[{i}, {k}] - {a}[{k}, {k}]")
            w.emit(f"{a}[{i}, {k}] = {factor}")
            with w.block(f"for {j} in range({k} + {w.pick([0, 1, 1, 1, 2])}, {size}):"):
                w.emit(f"{a}[{i}, {j}] = min({factor}, {a}[{k}, {j}]) - {a}[{i}, {j}]")
    return True


def front(w):
    """Both loops carry dependences, through a table or through one row that is used again."""
    type_, (rows,), (columns,) = _type(w), _extents(w, 2)[1:], _extents(w, 1)
    table, line = _grid(w, type_, [rows, columns]), _grid(w, type_, [columns])
    i, j, kept, total = map(w.fresh, "ijxy")
    rolls, has_edges = w.chance(0.3), w.chance(0.4)

    def at(column, row=i):
        return f"{line}[{column}]" if rolls else f"{table}[{row}, {column}]"

    def near():
        column = f"{j} + {w.random.randint(-2, 2)}"
        column = w.pick([f"{columns} - 1 - {j}", "3", i]) if w.chance(0.04) else column
        return at(column, f"{i} + {w.random.randint(-1, 1)}")

    w.emit(f"{total} = np.int64(0)")
    with w.block(f"for {i} in range(1, {rows} - 1):"):
        if has_edges:
            w.emit(f"{kept} = {at(w.pick([0, 1, 1, 4, -1]))}")
            w.emit(f"{at(w.pick([0, 1, 1, 2, -3]))} = {kept} + {kept}")
        ranges = [f"2, {columns} - 2"] * 4 + [f"{columns} - 3, 1, -1", f"2 + {i}, {columns} - 2"]
        with w.block(f"for {j} in range({w.pick(ranges)}):"):
            terms = [at(f"{j} - 1"), at(f"{j} + 1", f"{i} - 1"), near(), *[kept] * has_edges]
            w.emit(f"{at(j)} = {_blend(w, terms)}")
            if has_edges and w.chance(0.5):
                w.emit(f"{kept} = {near()}")
            if w.chance(0.3):
                w.emit(f"{total} += {at(j)} > 4")
        if has_edges and w.chance(0.5):
            w.emit(
                f"{at(f'{columns} - {w.pick([1, 2, 3])}')} = {at(w.pick([0, f'{columns} - 3']))}"
            )
    w.results.append(Result(total))
    return True


def pivots(w):
    """Each step reads one row and one column, and updates all."""
    type_, (size,) = _type(w), _extents(w, 2)[1:]
    d, (i, j, k) = _grid(w, type_, [size, size]), map(w.fresh, "ijk")
    other = w.pick([k] * 5 + [f"{k} - 1", f"{k} // 2", i])
    place, through = f"{d}[{i}, {j}]", f"{d}[{i}, {k}] - {d}[{other}, {j}]"
    for level, index in enumerate(w.pick([(k, i, j), (k, i, j), (k, j, i), (i, k, j)])):
        w.emit("    " * level + f"for {index} in range({w.pick(['', '', '2, '])}{size}):")
    update = w.pick([f"{place} = {through}", f"if {through} < {place}: {place} = {through}"])
    return w.emit("    " * 3 + update)


def passes(w):
    """Several passes over one matrix, whose rows can share their inner loops."""
    type_, (rows, columns) = w.pick(["int64", "int32"]), _extents(w, 2)
    a, x, y = (_grid(w, type_, shape) for shape in ([rows, columns], [columns], [rows]))
    i, j = map(w.fresh, "ij")
    nest = f"for {i} in range({rows}):\n    for {j} in range(1, {columns}):\n        "
    forms = [
        f"{y} += {a} @ {x}",
        f"{x} -= {y} @ {a}",
        f"{x}[:] = ({a} @ {x}) @ {a}",
        f"{a} += np.outer({y}, {x})",
        f"{nest}{x}[{w.pick([j, j, f'{j} // 2', f'({i} + {j}) % 5'])}] += {a}[{i}, {j}] * {y}[{i}]",
        f"{nest}{y}[{w.pick([i, i, 0, f'{i} % 3'])}] += {x}[{j}] > {i}",
        f"{nest}if {a}[{i}, {j}] > 4:\n            {y}[{w.pick([i, 1, f'{i} // 2'])}] -= {j}",
    ]
    for form in w.random.choices(forms, k=w.pick([1, 2, 3])):
        for line in form.splitlines():
            w.emit(line)
    return True


def search(w):
    type_, (length,) = _type(w), _extents(w, 1)
    a, (i, found, last) = _grid(w, type_, [length]), map(w.fresh, "iyy")
    w.emit(f"{a}[{w.pick(['0', '-1', f'{length} // 2', f'n % {length}'])}] = {w.pick([20, 20, 1])}")
    w.emit(f"{found} = {last} = -1")
    with w.block(f"for {i} in range({w.pick(['', '1, '])}{length}):"):
        lines = [f"{last} = {w.pick([i, i, f'{last} + 1'])}"] * w.chance(0.5)
        for test in w.random.sample(
            [f"{a}[{i}] > 15", f"{a}[{i}] > {a}[{i} - 1] + 12"], w.pick([1, 2])
        ):
            lines.append(f"if {test}:\n    {found} = {i}\n    break")
        for line in "\n".join(w.random.sample(lines, len(lines))).splitlines():
            w.emit(line)
    w.results += [Result(found), Result(last)]
    return True


def histogram(w):
    (length,), i = _extents(w, 1), w.fresh("i")
    keys, bins = _grid(w, "uint8", [length]), _grid(w, "int64", [w.pick(["13", "13", "600"])])
    with w.block(f"for {i} in range({length}):"):
        w.emit(f"{bins}[{keys}[{i}]] {w.pick('++-')}= {w.pick([1, i, f'{bins}[0] % 2'])}")
    return True


def transposition(w):
    type_, (rows, columns) = _type(w), _extents(w, 2)
    a, b = _grid(w, type_, [rows, columns]), _grid(w, type_, [columns, rows])
    return w.emit(w.pick([f"{a} -= {b}.T", f"{a}[1:] = {b}.T[:-1] + {a}[:-1]"]))


def column(w):
    """Every row is combined with one column."""
    type_, (rows, columns) = _type(w), _extents(w, 2)
    a, b = _grid(w, type_, [rows, columns]), _grid(w, type_, [columns, rows])
    i, j = w.fresh("i"), w.fresh("j")
    w.emit(f"for {i} in range({rows}):")
    w.emit(f"    for {j} in range({columns}):")
    return w.emit(f"        {a}[{i}, {j}] -= {w.pick([b, b, f'{a}.T'])}[{j}, {w.pick([0, 2])}]")


def rows(w):
    """Rows of uneven lengths, with all manner of things before, in and after their loops."""
    type_, (count,) = _type(w), _extents(w, 1)
    lengths, out = _grid(w, "int64", [count], kept=False), _grid(w, type_, [count])
    starts, i, j, own, total = map(w.fresh, ["starts", "i", "j", "s", "s"])
    w.emit(f"{starts} = np.cumsum({lengths} ** {w.pick([1, 2])} % {w.pick([5, 97])})")
    items = _grid(w, type_, [f"{starts}[-1]"])
    w.emit(f"{total} = np.{type_}(0)")
    w.results.append(Result(total))
    item, row = f"{items}[{j}]", f"{items}[{starts}[{i}] : {starts}[{i} + 1]]"
    before = [f"{out}[{i}] = 1", f"if {lengths}[{i}] == 3: continue"]
    steps = [f"{own} += {item}"] * 3 + [f"{own} = max({own}, {item})", f"{total} += {item}"]
    steps += [f"{out}[{i}] += {item}", f"{item} -= {out}[{i}]", f"if {item} == 4: break"]
    after = [f"{out}[{i}] = {own}"] * 3 + [
        f"{total} += {own}",
        f"{out}[{i}] += {row}.sum().astype(np.{type_})",
    ]
    after += [f"{out}[{i}] = len([x for x in {row} if x > 5])", f"{own} = ({row} + 1)[::2].size"]
    w.emit(f"for {i} in {w.pick(['range', 'ol.prange'])}({w.pick(['', '2, '])}{count} - 1):")
    w.emit(f"    {own} = {out}[{i}]")
    for line in w.random.sample(before, w.pick([0, 0, 1])):
        w.emit(f"    {line}")
    w.emit(f"    for {j} in range({starts}[{i}], {starts}[{i} + 1]):")
    for line in w.random.sample(steps, w.pick([1, 1, 2])):
        w.emit(f"        {line}")
    for line in w.random.sample(after, w.pick([1, 2])):
        w.emit(f"    {line}")
    return True


def own_rows(w):
    """Each iteration changes its own row, unless the bounds or a subscript go astray."""
    type_, (count,) = _type(w), _extents(w, 1)
    starts, lengths, i, j, low, high = map(w.fresh, ["starts", "lengths", "i", "j", "s", "s"])
    w.emit(f"{lengths} = {_grid(w, 'int64', [count], kept=False)} % {w.pick([3, 13])}")
    w.emit(f"{starts} = np.cumsum({lengths}).astype(np.{w.pick(['int64', 'int32', 'int16'])})")
    size = w.fresh("e")
    w.emit(f"{size} = int({starts}[-1]) + 16")
    a, b = (_grid(w, type_, [size, *columns]) for columns in [w.pick([[], [], ["3"]])] * 2)
    if w.chance(0.3):
        w.emit(w.pick([f"{starts}[3] = 0", f"{starts}[0] = -2", f"{starts}[1] = {starts}[4]"]))
    ends = [f"{starts}[{i} + 1]"] * 4 + [f"{starts}[1:][{i}]", f"{starts}[{i}] + 1"]
    ends += [f"{starts}[{i}] + {lengths}[{i} + {step}]" for step in (1, 1, 0)]
    w.emit(f"for {i} in {w.pick(['range(', 'range(', 'range(2, '])}{count} - 1):")
    w.emit(f"    {low}, {high} = {starts}[{i}], {w.pick(ends)}")

    def item(array, at):
        return f"{array}[{at}{w.pick([''] * 6 + [' - 1', ' + 1'])}]"

    for _ in range(w.pick([1, 1, 2])):
        target, source, update = w.pick([a, b]), w.pick([a, b]), w.pick(["=", "+=", "*="])
        loops = {f"{low}, {high}": j, f"{low} + 1, {high}": j, f"{low}, {high} - 1": j}
        loops |= {f"{high} - {low}": f"{low} + {j}", f"{high} - 1, {low} - 1, -1": j}
        if (bounds := w.pick([*loops, f"{low}, {high}", None, None])) is None:
            row = f"[{low} : {high}{w.pick([''] * 5 + [' + 1', ' : 2'])}]"
            value = w.pick([f"{source}{row}", f"{source}{row}[::-1]", f"np.{type_}({i} % 5)"])
            w.emit(f"    {target}{row} {update} {value}")
        else:
            w.emit(f"    for {j} in range({bounds}):")
            at, test = loops[bounds], w.pick(["", "", f"if {j} % 3: "])
            value = f"{item(source, w.pick([at, at, at, low]))} - np.{type_}({i} % 3)"
            w.emit(f"        {test}{item(target, w.pick([at] * 5 + [low]))} {update} {value}")
    if w.chance(0.3):
        w.emit(f"    if {w.pick([f'{low} < {high}'] * 3 + ['True'])}: {item(a, low)} = 7")
    return True


def collecting(w):
    """Appends from a nest, whose other statements may or may not order its iterations."""
    type_, extents = _type(w), _extents(w, 2)
    a, (i, j, first, second, total) = _grid(w, type_, extents), map(w.fresh, "iills")
    w.emit(f"{first}, {second}, {total} = [np.{type_}(1)], [0], 0")
    item = f"{a}[{i}, {j}]"
    steps = [f"{first}.append({item})", f"if {item} > 6: {second}.append({i} - {j})"] * 3
    steps += [f"{second}.extend([{j}, {i}])", f"{total} += {j}", f"{item} += np.{type_}(1)"]
    steps += [f"if {item} == 4: {w.pick(['continue', 'break'])}", f"{item} = {a}[{i} - 1, {j}]"]
    steps += [f"{second}.append({w.pick([total, f'len({first})', f'{second}[-1]'])})"]
    w.emit(f"for {i} in range({extents[0]}):")
    w.emit(f"    for {j} in range({w.pick([extents[1], f'{i} % 5', '3'])}):")
    for line in w.random.sample(steps, w.pick([1, 2, 3])):
        w.emit(f"        {line}")
    if w.chance(0.3):
        w.emit(f"    {second}.append(-{i})")
    w.results += [Result(f"np.array({first})"), Result(f"np.array({second})"), Result(total)]
    return True


def batch(w):
    """Small operators, with rows of any length, applied to each of many blocks."""
    type_, (count,), side = _type(w), _extents(w, 1), str(w.pick([9, 10, 13, 17]))
    u, out = (_grid(w, type_, [count, "3", side]) for _ in range(2))
    d, (e, c, m, i), t = _grid(w, type_, [side, side]), map(w.fresh, "iiii"), w.fresh("t")
    entry = w.pick([f"{d}[{m}, {i}]", f"{d}[{i}, {m}]", f"{d}[{m}, {side} - 1 - {i}]"])
    source = w.pick([u] * 4 + [out])
    w.emit(f"for {e} in range({count}):")
    w.emit(f"    {t} = np.zeros((3, {side}), np.{type_})")
    w.emit(f"    for {c} in range(3):")
    w.emit(f"        for {m} in range({side}):")
    w.emit(f"            for {i} in range({side}{w.pick(['', '', ' - 2'])}):")
    block = e + w.pick(["", "", "", " // 2"])
    w.emit(f"                {t}[{c}, {i}] += {entry} * {source}[{block}, {c}, {m}]")
    w.emit(f"    {out}[{e}] -= {t}{w.pick(['', '', '[:, ::-1]', '[1]'])}")
    return True


def compaction(w):
    type_, extents = _type(w), _extents(w, ndim := w.pick([1, 2]))
    a, out = (
        _grid(w, type_, extents),
        _grid(w, type_, [w.pick(["700", "700", "40"]) if w.hazard == "IndexError" else "1300"]),
    )
    count, indices = w.fresh("y"), [w.fresh("i") for _ in extents]
    w.emit(f"{count} = {w.pick([0, 0, 2, -3])}")
    for depth, (index, extent) in enumerate(zip(indices, extents, strict=True)):
        w.emit("    " * depth + f"for {index} in range({extent}):")
    item = f"{a}[{', '.join(indices)}]"
    test = w.pick([f"{item} > 5"] * 4 + [f"{item} > {count} % 9", f"{item} > {out}[{count} - 1]"])
    steps = [f"{out}[{count}] = {item}", f"{count} += {w.pick([1, 1, 2, f'int({item} > 8)'])}"]
    w.emit("    " * ndim + f"if {test}:")
    for step in steps[:: w.pick([1, 1, 1, -1])]:
        w.emit("    " * (ndim + 1) + step)
    w.results.append(Result(count))
    return True
