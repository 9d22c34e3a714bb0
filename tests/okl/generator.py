"""Random race-free OKL kernels. Each comes with the same loops in plain C, as a reference.

Floats hold small whole numbers, so the results are exact in any order.
"""

import math
import random
import re

GROUPS, ROOM = 3, 4096
TYPES = {"double": "float64", "float": "float32", "int": "int32", "long": "int64", "short": "int16"}


class Kernel:
    def __init__(self, seed):
        self.random = own = random.Random(seed)
        self.type = own.choice(list(TYPES))
        self.shape = own.choice([(5,), (8,), (37,), (64,), (3, 5), (4, 8), (2, 3, 4), (2, 17)])
        self.lanes = math.prod(self.shape)
        self.names = "kji"[-len(self.shape) :]
        self.count = 0
        phases = [
            self.nest(f"r = {self.lane}; u = at[g]; v[0] = v[1] = v[2] = 1; s[L] = t[L] = x[L];")
        ]
        phases += (self.phase() for _ in range(own.randint(2, 4)))
        phases.append(self.nest(f"y[g * {self.lanes} + L] = r + u + v[0] + v[2] + s[L] - t[L];"))
        self.body = "\n".join(phases)

    @property
    def lane(self):
        flat = self.names[0]
        for name, size in zip(self.names[1:], self.shape[1:], strict=True):
            flat = f"({flat} * {size} + {name})"
        return flat

    def okl(self):
        declared = (
            f"@shared T s[{self.lanes}], t[{self.lanes}]; @exclusive T r, v[3]; @exclusive int u;"
        )
        return self.function("@kernel ", "; @outer", declared, self.body)

    def c(self):
        n = self.lanes
        declared = f"T s[{n}], t[{n}], R[{n}], V[{n}][3]; int U[{n}];"
        body = re.sub(r"\b[ruv]\b", lambda m: f"{m[0].upper()}[{self.lane}]", self.body)
        return self.function("", "", declared, body.replace("; @inner", ""))

    def function(self, kernel, outer, declared, body):
        text = (
            f"{kernel}void run(int n, const int *at, const T *x, T *y) {{\n"
            f"for (int g = 0; g < {GROUPS}; ++g{outer}) {{\n{declared}\n{body}\n}}\n}}\n"
        )
        return re.sub(r"\bT\b", self.type, re.sub(r"\bL\b", self.lane, text))

    def nest(self, body):
        loops = zip(self.names, self.shape, strict=True)
        return (
            "".join(f"for (int {n} = 0; {n} < {m}; ++{n}; @inner) " for n, m in loops)
            + f"{{ {body} }}"
        )

    def phase(self):
        self.written, self.read = self.random.sample("st", 2)
        nest = self.nest(" ".join(self.statement(2, []) for _ in range(self.random.randint(1, 3))))
        around = ["{}", "{}", "for (int o = 0; o < n % 3; ++o) {{ {} }}", "if (at[g] % 2) {{ {} }}"]
        return self.random.choice(around).format(nest)

    def statement(self, depth, counters):
        own, self.count = self.random, self.count + 1
        m = f"m{self.count}"

        def inner(*more):
            parts = (
                self.statement(depth - 1, [*counters, *more]) for _ in range(own.randint(1, 2))
            )
            return " ".join(parts)

        match own.randrange(10 if depth else 3):
            case 0 | 1:
                target = own.choice(["r", f"{self.written}[L]", f"v[{self.index(counters, 3)}]"])
                return f"{target} = (int)({target} + {self.value(2, counters)}) % 50;"
            case 2:
                return f"u = {self.index(counters, 40)};"
            case 3 | 4:
                return f"if ({self.test(counters)}) {{ {inner()} }}"
            case 5:
                return f"if ({self.test(counters)}) {{ {inner()} }} else {{ {inner()} }}"
            case 6:
                stop = own.choice(["3", "n % 4", "i % 3", str(self.shape[-1] % 6)])
                return f"for (int {m} = 0; {m} < {stop}; ++{m}) {{ {inner(m)} }}"
            case 7:
                start = own.choice(["i", "i + at[g]", "2 * i"])
                return f"for (int {m} = {start}; {m} < n; {m} += {self.shape[-1]}) {{ {inner(m)} }}"
            case 8:
                leave = f"if ({self.test([*counters, m])}) {own.choice(['break', 'continue'])};"
                return f"for (int {m} = 4; {m} > 0; {m} /= 2) {{ {leave} {inner(m)} }}"
        return f"{{ T {m}[2] = {{r, 2}}; r = {m}[{self.index(counters, 2)}]; }}"

    def index(self, counters, size):
        base = self.random.choice([*self.names, *counters, "u", "g", "n", "L", "at[L]"])
        return f"({base} + {self.random.randrange(5)}) % {size}"

    def test(self, counters):
        own, bound = self.random, self.random.randrange(self.shape[-1] + 1)
        counter = own.choice([*counters, "g"])
        return own.choice(
            [
                f"i < {bound}",
                f"i >= {bound}",
                f"i == {bound}",
                f"L + {counter} < n",
                "u % 2",
                f"{counter} != 1",
                f"{self.names[0]} == 1 && i > 1",
                f"{self.value(1, counters)} > 3",
                f"i < u || {counter} == 2",
            ]
        )

    def value(self, depth, counters):
        own, last = self.random, self.shape[-1]
        if depth and own.random() < 0.7:
            left, right = self.value(depth - 1, counters), self.value(depth - 1, counters)
            forms = [
                "({} + {})",
                "({} - {})",
                "({} * 2 + {})",
                f"({self.test(counters)} ? {{}} : {{}})",
            ]
            return own.choice(forms).format(left, right)
        counter = own.choice([*counters, "g"])
        return own.choice(
            [
                "r",
                "u",
                "i",
                f"{self.read}[L]",
                f"{self.read}[{self.lanes - 1} - L]",
                f"{self.read}[{self.index(counters, self.lanes)}]",
                f"{self.read}[i * {self.lanes // last} + {counter} % {self.lanes // last}]",
                f"x[u + i + {counter}]",
                "x[at[L] + 3]",
                f"x[g * {self.lanes} + L]",
                "x[2 * i]",
                "i / 3",
                f"v[{self.index(counters, 3)}]",
            ]
        )
