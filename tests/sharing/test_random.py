"""Random stencil programs, split in random ways. `python -m tests.sharing.test_random SEED COUNT`
runs more of them."""

import linecache
import random
import sys

import numpy as np
import pytest

import offloom as ol
from tests.sharing.ranks import Ranks, Whole

EXTRA_ROWS = {"a": 0, "b": 0, "c": 1}
HEADING = """\
def program(a, b, c, line, places, steps):
    n, m = a.shape
    total, t = np.int64(0), 0
"""


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def pick(self, *options):
        return self.rng.choice(options)

    def array(self):
        return self.pick(*EXTRA_ROWS)

    def sum_of(self, term):
        return " + ".join(f"{self.pick(1, 2, -3)} * {term()}" for _ in range(self.pick(1, 2, 3)))

    def slices(self):
        margin, step = self.pick(0, 1, 2, 4), self.pick("", "", ":2")

        def part():
            first = self.rng.randint(0, margin)
            return f"{self.array()}[{first}:n - {margin - first}{step}, {self.pick('1:', ':-1')}]"

        if self.rng.random() < 0.3:
            inner = f"w = {self.sum_of(part)}"
            return [inner, f"{part()}[1:] {self.pick('=', '+=')} w[1:] - w[:-1]"]
        return [f"{part()} {self.pick('=', '+=')} {self.sum_of(part)}"]

    def rolled(self):
        return [
            f"{self.pick('a', 'b')}[:] += np.roll({self.pick('a', 'b')}, {self.pick(1, -1, 3)}, 0)"
        ]

    def row(self):
        return self.pick("0", "1", "2", "-1", "-2", "n // 2", "t % n")

    def fixed_rows(self):
        source = self.sum_of(lambda: f"{self.array()}[{self.row()}]")
        return [f"{self.array()}[{self.row()}] {self.pick('=', '-=')} {source}"]

    def nest(self):
        target, *sources = self.rng.sample(list(EXTRA_ROWS), self.pick(2, 3))
        rows = ("i", "i - 1", "i + 1", "(i + 2) % n", "min(i + 2, n - 1)", "max(i - 3, 0)", "i - 2")
        value = self.sum_of(lambda: f"{self.pick(*sources)}[{self.pick(*rows)}, j]")
        value = value.replace("c[(i + 2) % n", "c[(i + 2) % len(c)")
        loops = self.rng.sample(
            [f"for i in range({self.pick(0, 1, 'n // 3')}, n - 1):", "for j in range(m):"], 2
        )
        more = self.pick([], [], [f"total += {value}"], [f"line[i] ^= {value}"])
        body = [f"{target}[{self.pick('i', 'i + 1')}, j] += {value}", *more]
        if self.rng.random() < 0.3:
            body = [f"if {self.pick(*sources)}[i, j] % 3:", *indented(body)]
        return [loops[0], *indented([loops[1], *indented(body)])]

    def scattered(self):
        place = f"{self.array()}[places[k]{self.pick('', ' + 1')}, k % m]"
        other = f"{self.array()}[places[k], 0]"
        body = self.pick(f"{place} += k", f"line[k] = {place} - {other}", f"total += {place}")
        return ["for k in range(len(places)):", *indented([body])]

    def whole(self):
        name = self.array()
        return [
            self.pick(
                f"total ^= {name}.sum()",
                f"total += {name}.argmax()",
                f"{name}[1:] += total",
                f"line[:m] += {name}.max(axis=0)",
                f"line[:n] -= {name}[:n].sum(axis=1)",
                f"{name}[{name} % 5 == 0] = total",
                f"total += {name}[{self.row()}, 1]",
                "a, b = b, a",
                "a = a + b",
            )
        ]

    def statements(self, count, may_nest):
        kinds = [self.slices, self.slices, self.nest, self.nest, self.fixed_rows, self.whole]
        kinds += [self.rolled, self.scattered] + [self.time_loop] * 3 * may_nest
        return [line for _ in range(count) for line in self.pick(*kinds)()]

    def time_loop(self):
        swap = self.pick([], ["a, b = b, a"])
        return ["for t in range(steps):", *indented(self.statements(self.pick(1, 2), False) + swap)]

    def text(self):
        lines = [*self.statements(self.pick(1, 2, 3), True), "return total, a"]
        return HEADING + "\n".join(indented(lines)) + "\n"


def indented(lines):
    return ["    " + line for line in lines]


def is_distributed(seed, device="cpu"):
    """False if the program is refused."""
    writer, name, scope = Writer(seed), f"<stencil {seed}>", {"np": np}
    text = writer.text()
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), scope)
    rng = np.random.default_rng(seed)
    ranks = Ranks(scope["program"], rng.integers(1, 6, rng.integers(1, 5)).tolist(), device)
    for n in (writer.pick(300, 900), writer.pick(9, 14)):
        arrays = (rng.integers(-99, 99, (n + extra, 9)) for extra in EXTRA_ROWS.values())
        line, places = rng.integers(0, 9, n), rng.integers(-n, n - 1, 9)
        try:
            ranks.agree(*arrays, Whole(line), Whole(places), writer.pick(3, 11))
        except ol.CompileError:
            return False
        except BaseException as error:
            error.add_note(f"seed {seed}, {n} rows, weights {ranks.weights}:\n{text}")
            raise
    return True


@pytest.mark.parametrize("first", [0, 10])
def test_random_programs_agree(first):
    assert sum(map(is_distributed, range(first, first + 10))) >= 8


if __name__ == "__main__":
    start, count = map(int, sys.argv[1:3])
    print(
        "refused:", [s for s in range(start, start + count) if not is_distributed(s, *sys.argv[3:])]
    )
