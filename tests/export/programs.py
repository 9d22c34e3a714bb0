"""Link exported functions into one program, from their headers alone, and call them there."""

import re
import struct
import subprocess
import sys
from typing import NamedTuple

import numpy as np

import offloom as ol

STRICT = ["-O2", "-fopenmp-simd", "-fno-math-errno", "-Wall", "-Wextra", "-Werror"]
_CLANG = ["clang-19", "-fuse-ld=lld", "-static"]
EMULATED = {
    "aarch64": ([*_CLANG, "--target=aarch64-linux-gnu", "-march=armv8-a"], ["qemu-aarch64"]),
    "riscv64": (
        [*_CLANG, "--target=riscv64-linux-gnu", "-march=rv64gcv"],
        ["qemu-riscv64", "-cpu", "rv64,v=true,vlen=128,vext_spec=v1.0"],
    ),
    "hexagon": (
        [
            *(sys.executable, "-m", "ziglang", "cc", "-target", "hexagon-linux-musl"),
            "-mcpu=hexagonv67+hvxv67+hvx_length128b",
        ],
        ["qemu-hexagon"],
    ),
}
"""For each target, its compiler and its emulator."""

_MAIN = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
{includes}
static void put(const void *data, int64_t bytes) {{
    fwrite(&bytes, 8, 1, stdout);
    fwrite(data, 1, bytes, stdout);
}}
static void *given[64];
static int64_t sizes[64];
int main(void) {{
    for (int32_t call[2]; fread(call, 4, 2, stdin) == 2;) {{
        for (int at = 0; at < call[1]; at++)
            if (!fread(sizes + at, 8, 1, stdin) || !(given[at] = malloc(sizes[at] + !sizes[at])) ||
                (int64_t)fread(given[at], 1, sizes[at], stdin) != sizes[at])
                return 1;
        switch (call[0]) {{
{cases}
        }}
        for (int at = 0; at < call[1]; at++)
            put(given[at], sizes[at]), free(given[at]);
    }}
}}
"""


class Answer(NamedTuple):
    kind: str | None
    """Of the error, such as "INDEX"."""
    message: str
    results: list
    arguments: list


def flattened(value):
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in flattened(item)]
    return [] if value is None else [value]


def _dtype(c_type):
    return np.dtype({"double": "f8", "float": "f4"}.get(c_type, c_type.removesuffix("_t")))


class Program:
    def __init__(self, folder, **options):
        self.folder, self.options, self.headers = folder, options, {}

    def add(self, function, *sample, name=None):
        name = name or function.__name__
        _, header = ol.export(function, *sample, path=self.folder / name, **self.options)
        self.headers[name] = header.read_text()

    def build(self, compiler, runner=()):
        includes = "".join(f'#include "{name}.h"\n' for name in self.headers)
        cases = "\n".join(self._case(*pair) for pair in enumerate(self.headers))
        (self.folder / "main.c").write_text(_MAIN.format(includes=includes, cases=cases))
        sources = ["main.c", *(f"{name}.c" for name in self.headers)]
        command = [*compiler, *STRICT, *sources, "-lm", "-o", "main"]
        built = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr[:3000]
        self.command = [*runner, self.folder / "main"]

    def _signature(self, name):
        """The parameters, and for each result its type, its rank and whether it is complex."""
        header = self.headers[name]
        listed = re.search(rf"(?m)^int {name}\((.*)\);", header)[1]
        parameters = re.findall(r"(?:const )?(\w+) (\**)(\w+)", listed)
        results = []
        for type, stars, own in parameters:
            if note := re.search(rf"{own} receives (.*)", header):
                rank = int(re.search(r"its (\d+) extent|$", note[1])[1] or 0)
                results.append((type, rank if stars == "**" else None, "complex" in note[1]))
        return [own for own in parameters if not own[2].startswith("result")], results

    def _case(self, number, name):
        parameters, results = self._signature(name)
        given = [
            f"given[{at}]" if stars else f"*({type} *)given[{at}]"
            for at, (type, stars, _) in enumerate(parameters)
        ]
        before, after = [], []
        for at, (type, rank, is_complex) in enumerate(results):
            size = f"sizeof({type}) * {1 + is_complex}"
            if rank is None:
                before.append(f"{type} r{at}[2];")
                given.append(f"r{at}")
                after.append(f"put(r{at}, {size});")
                continue
            before.append(f"{type} *r{at}; int64_t s{at}[{rank + 1}];")
            given += [f"&r{at}", f"s{at}"][: 1 + bool(rank)]
            count = "".join(f" * s{at}[{axis}]" for axis in range(rank))
            after.append(f"put(s{at}, {8 * rank}); put(r{at}, {size}{count}); free(r{at});")
        return (
            f"case {number}: {{ {' '.join(before)} int code = {name}({', '.join(given)});\n"
            f"const char *text = {name}_error(code); code = OFFLOOM_KIND(code);\n"
            f"put(&code, 4); put(text, strlen(text)); if (!code) {{ {' '.join(after)} }} break; }}"
        )

    def __call__(self, name, *arguments, environment=None):
        (parameters, results), values, places = self._signature(name), [], []
        for argument in flattened(arguments):
            places.append(len(values))
            if isinstance(argument, np.ndarray | list):
                values += [np.asarray(argument), *np.shape(argument)]
            else:
                values += (
                    [argument.real, argument.imag] if np.iscomplexobj(argument) else [argument]
                )
        data = struct.pack("ii", list(self.headers).index(name), len(values))
        for value, (type, stars, _) in zip(values, parameters, strict=True):
            own = value.tobytes("A") if stars else np.array(value, _dtype(type)).tobytes()
            data += struct.pack("q", len(own)) + own
        run = subprocess.run(self.command, input=data, capture_output=True, env=environment)
        assert run.returncode == 0, run.stderr.decode()[-3000:]
        parts = _parts(run.stdout)
        (code,), message = struct.unpack("i", next(parts)), next(parts).decode()
        if code:
            kind = re.search(rf"OFFLOOM_(\w+)_ERROR = {code},", self.headers[name])[1]
            return Answer(kind, message, [], [])
        found = []
        for type, rank, is_complex in results:
            shape = () if rank is None else np.frombuffer(next(parts), np.int64)
            dtype = np.result_type(_dtype(type), 1j) if is_complex else _dtype(type)
            found.append(np.frombuffer(next(parts), dtype).reshape(shape))
        left = list(parts)
        after = [
            np.frombuffer(left[at], own.dtype).reshape(own.shape, order="CF"[np.isfortran(own)])
            if isinstance(own, np.ndarray)
            else own
            for at, own in zip(places, flattened(arguments), strict=True)
        ]
        return Answer(None, message, found, after)


def _parts(data):
    at = 0
    while at < len(data):
        (size,) = struct.unpack_from("q", data, at)
        yield data[at + 8 : (at := at + 8 + size)]
