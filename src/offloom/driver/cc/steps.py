"""Compiling and linking.

A first link, of the plain objects, shows which of them the program needs. Their sources are then
read together and compiled again with their regions spliced in, and the second link has those.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

from offloom.driver.cc import objects
from offloom.driver.cc.flags import Choices, Command, flat
from offloom.driver.cc.objects import Carried
from offloom.runtime import cache, libraries
from offloom.runtime.toolchain import HEADER_FOLDER, find_toolchain, kernel_flags
from offloom.support.diagnostics import CompileError, DeviceError
from offloom.support.files import replace_all

RUNTIME = os.path.join(libraries.SOURCE_FOLDER, "standalone")
_DRIVING = "OFFLOOM_IS_DRIVING"
_WRAPPED = "malloc calloc realloc free posix_memalign aligned_alloc memalign strdup munmap".split()
_OWN_FLAGS = ["-fopenmp", "-D__OFFLOOM__", "-isystem", os.path.join(RUNTIME, "include")]
_WITHOUT_DEVICE = """
#include <stddef.h>
void offloom_register(const void *start, size_t bytes) {}
void offloom_unregister(const void *address) {}
void *offloom_translate(const void *address) { return (void *)address; }
"""


class Failed(Exception):
    """The compiler has said why."""


def is_called_back() -> bool:
    """Whether this is running as its own C compiler, through a script that CC names."""
    return _DRIVING in os.environ


def pass_on(words: Sequence[str]) -> NoReturn:
    if os.environ[_DRIVING] != "1":
        raise DeviceError("`cc` leads back to offloom. Name a C compiler in OFFLOOM_CC.")
    os.execvpe("cc", ["cc", *words], os.environ | {_DRIVING: "2"})


def build(command: Command, choices: Choices) -> None:
    with tempfile.TemporaryDirectory(prefix="offloom-") as folder:
        builder = _Builder(command, choices, Path(folder))
        if command.only_asks or not (command.links or command.sources):
            output = ["-o", command.output] if command.output else []
            builder.run(*_OWN_FLAGS, *flat(command.words), *["-c"] * (not command.links), *output)
        elif command.links:
            builder.link()
        elif command.output and len(command.sources) > 1:
            raise CompileError("with -c, -o names the object of just one file")
        else:
            for source in command.sources:
                builder.compile(source, command.output or f"{Path(source).stem}.o")


class _Builder:
    def __init__(self, command: Command, choices: Choices, folder: Path) -> None:
        self.command, self.choices, self.folder = command, choices, folder
        self.toolchain = find_toolchain()
        self.is_gcc = self.toolchain.family == "gcc"
        self.openmp = ["-fopenmp", *["-foffload=disable"] * self.is_gcc]

    def run(self, *arguments: str | Path, given: bytes | None = None, keep: bool = False) -> bytes:
        stdout = subprocess.PIPE if keep else None
        command, environment = [*self.toolchain.command, *arguments], os.environ | {_DRIVING: "1"}
        done = subprocess.run(command, input=given, stdout=stdout, env=environment)
        if done.returncode:
            raise Failed
        return done.stdout

    # --- Objects ---

    def compile(self, source: str, output: str | Path, *extra: str) -> None:
        flags = self.command.for_compiling()
        self.run(*_OWN_FLAGS, *self.openmp, *flags, *extra, "-c", "-x", "c", source, "-o", output)
        if not os.path.isfile(output):  # It is /dev/null.
            return
        try:
            unit = Carried(
                source,
                self._preprocessed(source),
                self.command.for_preprocessed(),
                self.choices.device,
            )
            with tempfile.NamedTemporaryFile(dir=self.folder) as section:
                Path(section.name).write_bytes(unit.packed())
                added = [
                    "objcopy",
                    "--add-section",
                    f"{objects.SECTION}={section.name}",
                    "--",
                    output,
                ]
                if subprocess.run(added).returncode:
                    raise Failed
        except BaseException:
            os.unlink(output)  # `make` would take it for finished.
            raise

    def _preprocessed(self, source: str) -> bytes:
        flags = [*_OWN_FLAGS, *self.command.for_preprocessing(), "-w", "-E", "-x", "c"]
        flags += ["-ftrack-macro-expansion=0"] * self.is_gcc
        text = self.run(*flags, source, keep=True)
        if not objects.has_extents(text):
            return text
        alone = ("-E", "-P", "-w", "-undef", "-x", "c", "-")
        defining = self.run(*flags, "-dD", source, keep=True)
        return objects.with_extents(
            text, defining, lambda own: self.run(*alone, given=own, keep=True)
        )

    def _object(self, name: str, text: bytes, flags: Sequence[str]) -> Path:
        path = self.folder / f"{name}.o"
        self.run("-w", "-c", "-o", path, *flags, "-", given=text)
        return path

    def _runtime(self) -> Path:
        flags = [
            "-O2",
            "-fPIC",
            "-fopenmp",
            "-std=gnu11",
            "-fno-strict-aliasing",
            f"-I{HEADER_FOLDER}",
            "-c",
        ]
        shared = (os.path.join(libraries.SOURCE_FOLDER, name) for name in ("device", "probe"))
        shelf, path = (
            libraries.shelf_for(self.toolchain, flags, RUNTIME, *shared),
            self.folder / "runtime.o",
        )
        if built := next(filter(None, (cache.contents(e.library) for e in shelf.entries())), None):
            path.write_bytes(built)
        else:
            self.run(*flags, "-w", os.path.join(RUNTIME, "standalone.c"), "-o", path)
            shelf.add(None, path.read_bytes())
        return path

    # --- Programs ---

    def link(self) -> None:
        command, output = self.command, self.command.output or "a.out"
        if os.path.exists(output) and any(
            os.path.samefile(output, s) for s in command.sources if os.path.exists(s)
        ):
            raise CompileError(f"-o would overwrite {output}, which is a source")
        made = {name: str(self.folder / f"plain{n}.o") for n, name in enumerate(command.sources)}
        is_plain = bool({("-shared",), ("-r",)} & {*command.words})
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            quickly = [] if is_plain else ["-O0", "-U_FORTIFY_SOURCE"]
            list(pool.map(lambda source: self.compile(source, made[source], *quickly), made))
            words = [made.get(word, word) for word in flat(command.words)]
            routines = self._object("routines", _WITHOUT_DEVICE.encode(), ["-fPIC", "-x", "c"])
            units = [] if is_plain else self._needed_units([*words, routines])
            device = self.choices.device or next((u.device for u in units if u.device), None)
            if not any(b"#pragma omp" in unit.text for unit in units):
                if not is_plain:
                    list(pool.map(lambda source: self.compile(source, made[source]), made))
                self.run(*self.openmp, *words, routines, "-o", output)
                return
            parts = [pool.submit(self._runtime)]
            parts += (pool.submit(self._object, *own) for own in self._generate(units, device))
            others = [word for word in words if word != "-v" and not _carries_source(word)]
            wraps = "-Wl," + ",".join(f"--wrap={name}" for name in _WRAPPED)
            paths = (part.result() for part in parts)
            self.run(*self.openmp, *paths, *others, wraps, "-ldl", "-lm", "-pthread", "-o", output)

    def _needed_units(self, words: Sequence[str | Path]) -> list[Carried]:
        trial = self.folder / "trial"
        self.run(*self.openmp, *(word for word in words if word != "-s"), "-o", trial)
        return list(objects.carried_in(trial.read_bytes()))

    def _generate(
        self, units: list[Carried], device: str | None
    ) -> Iterator[tuple[str, bytes, list[str]]]:
        """The name, text and flags of each file to compile."""
        from offloom.driver.cc.program import Generator

        generator, choices = Generator(units, device, self.folder), self.choices
        for number, text in enumerate(generator.hosts()):
            yield f"unit{number}", text, [*units[number].flags, *self.openmp, "-x", "cpp-output"]
        regions = generator.regions(with_lines=choices.emit is not None)
        for remark in sorted(generator.remarks):
            severity = "error" if choices.requires_device and remark.is_on_host else "remark"
            print(f"{remark.span}: {severity}: {remark.message}", file=sys.stderr)
        if choices.requires_device and any(remark.is_on_host for remark in generator.remarks):
            raise Failed
        if choices.emit:
            replace_all({choices.emit / name: text for name, text in generator.files.items()})
        flags = ["-O1", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off"]
        flags += (flag for flag in units[0].flags if flag.startswith(("-m", "-fPI", "-fpi")))
        flags += kernel_flags(self.toolchain, regions.decode()) if device == "cpu" else ()
        yield "regions", regions, [*flags, f"-I{HEADER_FOLDER}", f"-I{RUNTIME}", "-x", "c"]


def _carries_source(word: str) -> bool:
    """An archive's members are left alone: nothing that they define is still wanted."""
    if word.startswith("-") or not os.path.isfile(word):
        return False
    with open(word, "rb") as file:
        head = file.read(18)
        is_object = head.startswith(b"\x7fELF") and head[16:] in (b"\1\0", b"\0\1")
        return is_object and any(objects.carried_in(file.read()))
