"""Loops that one transform is made for, each with the near misses that it must refuse.

Their terms are plainer than in `patterns.py`, where some stray check or call mostly stops the later
passes. They stand only at the top level of a function.
"""

from tests.random_programs import loops
from tests.random_programs.expressions import condition, converted, leaf, summable, typed
from tests.random_programs.model import CATEGORY, DTYPES, M, N, Result, shape_text
from tests.random_programs.subscripts import offset


def kernel(w):
    w.wants_long_loops = True
    return w.attempt(_KERNELS)


def _real_type(w):
    present = [a.type for a in w.arrays() if CATEGORY[a.type] in ("int", "float")]
    return w.pick([*present, "float64", "int64"])


def _table(w, type_, *shape):
    """The name of a new array in C order, which holds some of the program's data."""
    name = w.fresh("u")
    w.emit(f"{name} = {typed(w, type_, shape, 0)}.copy()")
    return name


def _output(w, type_, *shape):
    name = w.fresh("r")
    w.emit(f"{name} = np.zeros({shape_text(shape)}, np.{type_})")
    w.results.append(Result(name))
    return name


def _scalar(w, start):
    """The name of a variable that is returned."""
    name = w.fresh("y")
    w.emit(f"{name} = {start}")
    w.results.append(Result(name))
    return name


def _mixed(w, type_, old, term):
    """Depends on the order of the terms, and is no reduction."""
    factor = "0.5" if CATEGORY[type_] == "float" else "3"
    return w.pick([f"{old} * {factor} + {term}", f"{term} - {old}"])


def _test(w, number):
    return f"{number} {w.pick(['<', '>', '>=', '!='])} {w.pick([0, 1, 3])}"


def _perhaps_if(w, probability, test):
    return w.block(f"if {test}:") if w.chance(probability) else w.changed()


def short_loop(w):
    """Once it is unrolled, its branches become selections that feed each other."""
    type_ = _real_type(w)
    data, out = _table(w, type_, N, w.dims[-1]), _output(w, type_, N)
    with loops.covering(w, N) as i:
        x, y, count, j = map(w.fresh, "xxxj")
        w.emit(f"{x}, {y}, {count} = {data}[{i}, 0], {typed(w, type_, (), 0)}, 0")
        with w.block(f"for {j} in range({w.pick(['2', '3', '1, 3', '2, -1, -1', '0'])}):"):
            item = w.fresh("x")
            w.emit(f"{item} = {data}[{i}, {j}]")
            updates = [f"{x} = {item}", f"{y} = {x}", f"{x}, {y} = {y}, {x}", f"{count} += {j} + 1"]
            updates += [f"{v} = {_mixed(w, type_, v, w.pick([x, y, item]))}" for v in (x, y)]
            updates += [f"{x}, {y} = {y}, {w.pick([x, item])}", f"{y}, {x} = {x} * 2, {y}"]
            tests = [f"{item} > {x}", f"{x} < {y}", _test(w, item), f"{count} < 2", f"{j} == 1"]
            for _ in range(w.pick([1, 2, 3])):
                with w.block(f"if {w.pick(tests)}:"):
                    for update in w.random.sample(updates, w.pick([1, 2, 3])):
                        w.emit(update)
                    if w.chance(0.15):
                        w.emit(w.pick(["break", "continue"]))
                if w.chance(0.4):
                    with w.block("else:"):
                        w.emit(w.pick(updates))
        w.emit(f"{out}[{i}] = {_mixed(w, type_, x, y)} + np.{type_}({count})")
    return True


def lanes(w):
    """A parallel loop around loops that are not, so that its iterations run in step."""
    type_ = _real_type(w)
    row, grid, out = _table(w, type_, N), _table(w, type_, M, N), _output(w, type_, N)
    total = _scalar(w, "np.int64(1)") if w.chance(0.3) else None
    with loops.counting(w, N, margins=w.pick([(0, 0), (1, 1)])) as i:
        x = w.fresh("x")
        w.emit(f"{x} = {row}[{i}]")
        for _ in range(w.pick([1, 1, 2])):
            with _perhaps_if(w, 0.15, w.pick(["m > 2", _test(w, x)])):
                inner = w.pick([_recurring, _searching, _converging, _sweeping])
                inner(w, type_, x, lambda j: f"{grid}[{j}, {i}]")
        w.emit(f"{out}[{i}] = {x}")
        if total:
            w.emit(f"{total} {w.pick('+^')}= {i} if {_test(w, x)} else 1")
    return True


def _recurring(w, type_, x, item):
    with loops.counting(w, M) as j, _perhaps_if(w, 0.3, _test(w, w.pick([x, item(j)]))):
        if w.may_update(type_) and w.chance(0.4):
            w.emit(f"{x} += {item(j)} * {item(j)}")
        else:
            w.emit(f"{x} = {_mixed(w, type_, x, item(j))}")


def _searching(w, type_, x, item):
    with loops.counting(w, M) as j:
        update, first = f"{x} = {_mixed(w, type_, x, item(j))}", w.chance(0.5)
        if first:
            w.emit(update)
        with w.block(f"if {x} > {w.pick([0, 2, 5])}:"):
            if w.chance(0.7):
                w.emit(f"{x} = {x} + np.{type_}({j} % 9 + 1)")
            w.emit("break")
        if not first:
            w.emit(update)
    if w.chance(0.4):
        with w.block("else:"):
            w.emit(f"{x} = {_mixed(w, type_, x, '1')}")


def _converging(w, type_, x, item):
    rounds, going = w.fresh("k"), f"{x} < {w.pick([4, 9, 50])}"
    w.emit(f"{rounds} = np.int64(0)")
    bounded = f"{rounds} < {w.pick([3, 6])}"
    tests = w.pick([(bounded, going), (going, bounded)])
    apart = w.chance(0.5)
    heading = f"while {tests[0]}:" if apart else f"while ({tests[0]}) & ({tests[1]}):"
    with w.block(heading, trips=(*w.trips, "3")):
        w.emit(f"{x} = {x} * {w.pick([x, 2])} + 1")
        w.emit(f"{rounds} += 1")
        if w.risks("ZeroDivisionError", 0.7):
            w.emit(f"{x} = {x} * np.{type_}(1.0 / float({x}) > 0)")
        if apart:
            with w.block(f"if not {tests[1]}:"):
                w.emit("break")
    w.emit(f"{x} = {_mixed(w, type_, x, f'np.{type_}({rounds})')}")


def _sweeping(w, type_, x, item):
    work = w.fresh("u")
    w.emit(f"{work} = np.zeros(m, np.{type_})")
    if w.chance(0.9):
        with loops.counting(w, M) as j:
            w.emit(f"{x} = {_mixed(w, type_, x, item(j))}")
            w.emit(f"{work}[{j}] = {x}")
    with loops.counting(w, M) as j:
        w.emit(f"{x} = {_mixed(w, type_, x, f'{work}[{j}]')}")


def boundary(w):
    """Subscripts and tests that matter only near the ends."""
    type_, shape = _real_type(w), w.pick([(N,), (N,), (M, N)])
    data, out = _table(w, type_, *shape), _output(w, type_, *shape)
    total = _scalar(w, "np.int64(0)") if w.chance(0.3) else None
    with loops.nest(w, shape, loops.covering) as (*rows, i):

        def near():
            k = w.pick([1, 1, 2, 3, 5])
            forms = [f"({i} + {k}) % n", f"({i} - {k}) % n", f"max({i} - {k}, 0)", f"{i} - 1"]
            forms += [f"min({i} + {k}, n - 1)", f"{i} + {k} if {i} + {k} < n else 0"]
            return f"{data}[{', '.join([*rows, w.pick(forms)])}]"

        k, place = w.pick([0, 1, 2, 4]), f"{out}[{', '.join([*rows, i])}]"
        tests = [f"{i} > {k}", f"{i} < n - {k}", f"{i} == 0 or {i} == n - 1", f"{i} != {k}"]
        with _perhaps_if(w, 0.5, w.pick([*tests, f"{k} <= {i} < n - 1"])):
            w.emit(f"{place} = {_mixed(w, type_, place, near())} - {near()}")
        if total:
            w.emit(f"{total} += {i} if {w.pick(tests)} else 1000")
    return True


def first_order(w):
    """An element from the one before it, which may then stay in a register."""
    type_ = _real_type(w)
    given = [a.name for a in w.targets() if (a.type, a.shape) == (type_, (N,))]
    if given and w.chance(0.5):
        line = w.pick(given)
    else:
        w.results.append(Result(line := _table(w, type_, N)))
    with loops.counting(w, N, margins=w.pick([(1, 1), (2, 1)])) as i:
        before = f"{line}[{offset(i, w.pick([-1, -1, -1, -1, -2, 1]))}]"
        term = w.pick([typed(w, type_, (), 0), f"{line}[{w.pick([i, 0, 1, 2])}]"])
        update = f"{line}[{i}] = {_mixed(w, type_, before, term)}"
        match w.weighted({"always": 4, "sometimes": 2, "both": 1, "twice": 3}):
            case "always":
                w.emit(update)
            case "twice":
                w.emit(update)
                w.emit(f"{line}[{offset(i, w.pick([0, -1, -1, 1]))}] = {before} * 2")
            case how:
                with w.block(f"if {_test(w, w.pick([before, term]))}:"):
                    w.emit(update)
                if how == "both":
                    with w.block("else:"):
                        w.emit(f"{line}[{i}] = {before}")
    return True


def fixed_element(w):
    """An inner loop updates one element, and perhaps meets it again under another subscript."""
    type_ = _real_type(w)
    w.results.append(Result(line := _table(w, type_, N)))
    with loops.covering(w, N) as i, loops.counting(w, N) as j:
        term = w.pick([f"{line}[{j}]", f"{line}[{j}]", f"{line}[0]", typed(w, type_, (), 0)])
        w.emit(f"{line}[{i}] = {_mixed(w, type_, f'{line}[{i}]', term)}")
    return True


def last_value(w):
    """Flags, last indices and counters that are read after their loop."""
    type_, shape = _real_type(w), w.pick([(N,), (N,), (M, N)])
    data = _table(w, type_, *shape)
    flag, where = _scalar(w, w.pick(["False", "True"])), _scalar(w, "-7")
    with loops.nest(w, shape) as counters:
        item, i = f"{data}[{', '.join(counters)}]", w.pick(counters)
        updates = [f"{flag} = True", f"{flag} = False", f"{flag} = {i} > 2", f"{where} = {i}"]
        updates += [f"{where} = {i}", f"{where} = n - 2 * {i}", f"{where} = m"]
        for _ in range(w.pick([1, 2, 2, 3])):
            tests = [_test(w, item)] * 4 + [f"{where} < 0 and {_test(w, item)}", condition(w, 0)]
            with _perhaps_if(w, 0.8, w.pick(tests)):
                w.emit(w.pick(updates))
    return True


def extreme_place(w):
    """The first or last of equal extremes, with what else is noted beside it."""
    type_, shape = _real_type(w), w.pick([(N,), (N,), (M, N)])
    data, grid = _table(w, type_, *shape), _table(w, type_, M, N)
    best, where = _scalar(w, typed(w, type_, (), 0).bare), _scalar(w, "-1")
    with loops.nest(w, shape) as counters:
        x, i = w.fresh("x"), counters[-1]
        w.emit(f"{x} = {w.pick(['abs', ''])}({data}[{', '.join(counters)}])")
        if len(shape) == 1 and w.chance(0.3):
            _recurring(w, type_, x, lambda j: f"{grid}[{j}, {i}]")
        with w.block(f"if {x} {w.pick(['<', '>', '<', '>', '>='])} {best}:"):
            noted = w.pick([i, i, counters[0], f"({where} + {i}) % 7"])
            for line in w.random.sample([f"{best} = {x}", f"{where} = {noted}"], 2):
                w.emit(line)
    return True


def integer_sum(w):
    """Python integers whose terms are too large for the sum to be known to fit."""
    if w.hazard == "OverflowError":
        term = f"({converted(leaf(w, 'int', ()), 'int')} + j) % 8 * 2**{w.pick([57, 59, 60])}"
        w.results.append(Result(f"sum({w.pick(['', '-'])}({term}) for j in range(n))"))
        return True
    total, seen = _scalar(w, w.pick(["0", "-5", "n"])), _scalar(w, "0")
    with loops.nest(w, w.pick([(N,), (N,), (N, M)])):
        for _ in range(w.pick([1, 1, 2])):
            with _perhaps_if(w, 0.3, condition(w, 0)):
                w.emit(f"{total} {w.pick('++-')}= {typed(w, 'int', (), 0)} * 2**39")
        if w.chance(0.2):
            w.emit(f"{seen} = max({seen}, {total})")
    return True


def segments(w):
    """Inner bounds that are read from an array, as a sparse matrix's are."""
    type_ = _real_type(w)
    data, out, starts = _table(w, type_, N), _output(w, type_, N), w.fresh("u")
    shift = w.pick([0, 0, 1])
    highest = offset("n", w.risks("IndexError", 0.7) - shift)
    steps = w.pick(["np.arange(n + 1) * 2 - 3", "np.arange(n + 1) ** 2 % (n + 2) - 1"])
    w.emit(f"{starts} = np.minimum(np.maximum({steps}, {w.pick([0, 0, '-n'])}), {highest})")
    with loops.covering(w, N) as i:
        j = w.fresh("j")
        with w.block(f"for {j} in range({starts}[{i}], {starts}[{i} + 1]):", trips=("n", "n")):
            item = f"{data}[{offset(j, shift)}]"
            if w.chance(0.3):
                item += f" * {data}[{starts}[{i}] // 2]"
            w.emit(f"{out}[{i}] = {_mixed(w, type_, f'{out}[{i}]', item)}")
    return True


def lookup(w):
    """An inner loop with a fixed subscript, which may be out of range where it is not reached."""
    type_ = _real_type(w)
    data, out, places = _table(w, type_, N), _output(w, type_, N, M), w.fresh("u")
    w.emit(f"{places} = np.arange(n) * 3 % (n + 2) - {w.pick([0, 1])}")
    with loops.covering(w, N) as i:
        at, j = w.fresh("k"), w.fresh("j")
        w.emit(f"{at} = int({places}[{i}])")
        guard = "nothing" if w.risks("IndexError", 0.7) else w.pick(["length", "length", "test"])
        length = f"m * ({at} < n)" if guard == "length" else "m"
        with w.block(f"for {j} in range({length}):", trips=("n", "m")):
            if guard == "test":
                with w.block(f"if {at} >= n:"):
                    w.emit(w.pick(["break", "continue"]))
            place = f"{out}[{i}, {j}]"
            w.emit(f"{place} = {_mixed(w, type_, place, f'{data}[{at}]')}")
    return True


def walker(w):
    """Counters in `while` loops, whose subscripts are in range only because of the tests."""
    type_ = _real_type(w)
    w.results.append(Result(data := _table(w, type_, N)))
    k, other, x = map(w.fresh, "kkx")
    match w.pick(["insertion", "ends", "bisection", "skips"]):
        case "insertion":
            with loops.counting(w, N) as i:
                w.emit(f"{x}, {k} = {data}[{i}], {i} - 1")
                test = f"{k} >= {w.pick([0, 0, -1])} and {data}[{k}] > {x}"
                with w.block(f"while {test}:", trips=("n", "n")):
                    w.emit(f"{data}[{k} + 1] = {data}[{k}]")
                    w.emit(f"{k} -= 1")
                w.emit(f"{data}[{k} + 1] = {x}")
        case "ends":
            w.emit(f"{k}, {other} = 0, {offset('n', w.risks('IndexError', 0.5) - 1)}")
            with w.block(f"while {k} {w.pick(['<', '<='])} {other}:", trips=("n",)):
                with w.block(f"if {_test(w, f'{data}[{k}]')}:"):
                    w.emit(f"{k} += {w.pick([1, 2])}")
                with w.block("else:"):
                    w.emit(f"{data}[{k}], {data}[{other}] = {data}[{other}], {data}[{k}]")
                    w.emit(f"{other} -= 1")
        case "bisection":
            w.emit(f"{k}, {other} = 0, {offset('n', int(w.risks('IndexError', 0.5)))}")
            with w.block(f"while {k} < {other}:"):
                w.emit(f"{x} = ({k} + {other}) // 2")
                with w.block(f"if {_test(w, f'{data}[{x}]')}:"):
                    w.emit(f"{k} = {x} + 1")
                with w.block("else:"):
                    w.emit(f"{other} = {x}")
            w.results.append(Result(f"{k} + 0"))
        case "skips":
            out = _output(w, type_, N)
            w.emit(f"{k} = 0")
            with w.block(f"while {k} < n:", trips=("n",)):
                with w.block(f"if {_test(w, f'{data}[{k}]')}:"):
                    w.emit(f"{data}[{k}] = 2")
                    w.emit(f"{k} += {w.pick([1, 3])}")
                w.emit(f"{other} = {k}")
                guard = 0.5 if w.hazard == "IndexError" else 1
                with loops.covering(w, N) as i, _perhaps_if(w, guard, f"{i} > {other}"):
                    w.emit(f"{out}[{i}] = {_mixed(w, type_, f'{out}[{i}]', f'{data}[{other}]')}")
                w.emit(f"{k} += 1")
    return True


def affine(w):
    """Subscripts with factors, offsets and flat rows, which may or may not meet."""
    type_, cells = _real_type(w), w.fresh("r")
    shape = w.pick([(N,), (N, M)])
    size = "3 * n + 6" if len(shape) == 1 else "(n + 3) * (m + 3) * 2"
    w.emit(f"{cells} = np.arange({size}).astype(np.{type_})")
    w.results.append(Result(cells))
    with loops.nest(w, shape) as (i, *inner):
        if inner:
            (j,) = inner
            forms = [f"{i} * m + {j}", f"{j} * n + {i}", f"{i} + {j}", f"{i} * (m + 1) + {j}"]
            forms += [f"2 * ({i} * m + {j})"]
        else:
            forms = [i, f"2 * {i}", f"3 * {i}", f"n - {i}", f"n + {i}", f"{i} // 2", f"{i} % 4"]
        first = w.pick(forms)
        second = first if w.chance(0.6) else w.pick(forms)
        place, read = (f"{cells}[{offset(at, w.pick([0, 0, 1, 2, 3]))}]" for at in (first, second))
        with _perhaps_if(w, 0.2, w.pick([f"{i} < n // 2", f"{i} % 2 == 0", f"{i} == 1"])):
            w.emit(f"{place} = {_mixed(w, type_, read, typed(w, type_, (), 0))}")
    return True


def wavefront(w):
    """A nest in the wrong order for memory, with a dependence in some direction."""
    type_ = _real_type(w)
    w.results.append(Result(grid := _table(w, type_, M, N)))
    with loops.counting(w, N, margins=(1, 1)) as i, loops.counting(w, M, margins=(1, 1)) as j:
        near = f"{grid}[{', '.join(offset(at, w.pick([-1, -1, 0, 1, 1])) for at in (j, i))}]"
        w.emit(f"{grid}[{j}, {i}] = {_mixed(w, type_, near, f'{grid}[{j}, {i}]')}")
    return True


def pipeline(w):
    """Loops in a row, which read what earlier ones wrote at the same index or beside it."""
    type_, dim = _real_type(w), w.pick([N, N, M])
    lines = [_table(w, type_, dim) for _ in range(w.pick([2, 3]))]
    total = _scalar(w, "np.int64(0)")
    for _ in range(w.pick([2, 3, 4])):
        written, read = w.random.sample(lines, 2)
        with loops.counting(w, dim, margins=w.pick([(0, 0)] * 5 + [(0, 1)])) as i:
            item = f"{read}[{w.pick([i, i, i, f'{i} - 1', f'{dim} - 1 - {i}', 0])}]"
            if w.chance(0.2):
                w.emit(f"{total} += 1 if {_test(w, item)} else {i}")
            else:
                term = f"np.{type_}({total} % 5)" if w.chance(0.2) else "1"
                w.emit(f"{written}[{i}] = {_mixed(w, type_, item, term)}")
    w.results += [Result(line) for line in lines[w.pick([0, 1]) :]]
    return True


def work_array(w):
    """Made once, and filled piece by piece in each iteration, perhaps with a gap."""
    type_, work = _real_type(w), w.fresh("u")
    grid, out = _table(w, type_, N, M), _output(w, type_, N, M)
    w.emit(f"{work} = np.zeros(m + 2, np.{type_})")
    gap = w.pick([None, None, "skipped end", "skipped middle", "some", "early", "beyond"])
    with loops.covering(w, N) as i:
        with _perhaps_if(w, gap == "skipped end", f"{i} % 3 == 0"):
            w.emit(f"{work}[0] = np.{type_}({i} % 100)")
        j = w.fresh("j")
        stop = f"m + 1 - {i} % 2" if gap == "some" else "m + 1"
        with w.block(f"for {j} in range(1, {stop}):", trips=("n", "m")):
            item, term = f"{grid}[{i}, {j} - 1]", f"{work}[{offset(j, (gap == 'early') - 1)}]"
            with _perhaps_if(w, gap == "skipped middle", _test(w, item)):
                w.emit(f"{work}[{j}] = {_mixed(w, type_, item, term)}")
        with loops.covering(w, M) as j:
            at = offset(j, 2 if gap == "beyond" else w.pick([0, 1]))
            w.emit(f"{out}[{i}, {j}] = {work}[{at}]")
    return True


def selection(w):
    """Masks and arrays of indices, on either side of an assignment."""
    type_, shape = _real_type(w), w.pick([(N,), (N,), (N, M)])
    w.results.append(Result(data := _table(w, type_, *shape)))
    tables = [array.name for array in w.arrays(["index"]) if array.shape == (N,)]
    chosen = [_test(w, data), typed(w, "bool_", (N,), 1).bare]
    chosen += [w.pick([*tables, "np.arange(n) ** 2 % max(n, 1) - 1"])] * 2
    place, number = f"{data}[{w.pick(chosen)}]", typed(w, type_, (), 0).bare
    if w.chance(0.4):
        w.results.append(Result(name := w.fresh("r")))
        return w.emit(f"{name} = {place}" + w.pick(["", " * 2"]))
    forms = [f"{place} = {number}", f"{place} *= 3", f"{place} = {place}[::-1] * 2"]
    return w.emit(w.pick(forms))


def masked(w):
    """Selections by one mask that are combined, reduced and put back, with changes in between."""
    type_, shape = w.pick(DTYPES["float"]), w.pick([(N,), (N,), (N, M)])
    data, other = _table(w, type_, *shape), _table(w, type_, *shape)
    w.results += [Result(data), Result(other)]
    whole = len(shape) == 1 or w.chance(0.5)
    mask = _test(w, data) if whole else typed(w, "bool_", (N,), 1).bare
    if is_named := w.chance(0.5):
        w.emit(f"{(name := w.fresh('r'))} = np.array({mask})")
        mask = name
    chosen = w.pick(["{0}[{2}]", "{0}[{2}] * 2 - {1}[{2}]", "np.minimum({1}[{2}], 3)"])
    chosen = chosen.format(data, other, mask)
    puts_back = w.chance(0.5)
    if w.chance(0.5):
        w.emit(f"{(name := w.fresh('r'))} = {chosen}")
        chosen, changes = name, [f"{name} += 1", f"{name}[::2] = 0", "pass"]
        changes += [f"{data} *= -1", f"{other}[::2] = 1"] * (is_named or not puts_back)
        w.emit(w.pick(changes + [f"{mask}[:] = {mask}[::-1]"] * is_named))
    if puts_back:
        return w.emit(f"{w.pick([data, other])}[{mask}] {w.pick(['=', '=', '-='])} {chosen}")
    w.results.append(Result(name := w.fresh("r")))
    totals = ["len({})", "np.sum({} > 1, axis=0)", "np.any({} < 0)", "np.sum(np.sign({}))"]
    return w.emit(f"{name} = {w.pick(totals).format(chosen)}")


def appending(w):
    type_, items = w.pick(["int", "float", "float64"]), w.fresh("r")
    w.emit(f"{items} = [{typed(w, type_, (), 0).bare}]")
    w.results.append(Result(items))
    with loops.nest(w, w.pick([(N,), (N,), (M, N)])):
        with _perhaps_if(w, 0.6, condition(w, 0)):
            w.emit(f"{items}.append({w.pick([typed(w, type_, (), 1).bare, f'-{items}[0]'])})")
        if w.chance(0.3):
            w.emit(f"{items}[0] = {items}[-1]")
        if w.chance(0.3):
            with w.block(f"if len({items}) > 3 and {condition(w, 0)}:"):
                w.emit(f"{items}.pop()")
    return True


def running_total(w):
    """Sums and extremes that are long enough to fill whole vectors."""
    type_ = w.pick(DTYPES["float"])
    data = _table(w, type_, N)
    total, best = _scalar(w, f"np.{type_}(2)"), _scalar(w, f"np.{type_}(3)")
    with loops.counting(w, N) as i:
        w.emit(f"{total} {w.pick('+-')}= {converted(summable(w, 'float'), type_).bare}")
        if w.chance(0.6):
            item = w.pick([f"abs({data}[{i}])", f"{data}[{i}]"])
            w.emit(f"{best} = {w.pick(['min', 'max'])}({best}, {item})")
    return True


_KERNELS = {short_loop: 3, lanes: 5, boundary: 2, first_order: 3, fixed_element: 1, last_value: 2}
_KERNELS |= {integer_sum: 1.5, segments: 1.5, walker: 2, affine: 2.5, wavefront: 2.5, pipeline: 2}
_KERNELS |= {work_array: 2, selection: 1.5, appending: 1, running_total: 1, lookup: 1.5}
_KERNELS |= {masked: 2.5, extreme_place: 2}
