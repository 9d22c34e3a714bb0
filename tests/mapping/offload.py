"""Build and run C and C++ on a device that is as strict as a GPU, with Clang's host offload.

Host offload alone proves little: an unmapped pointer still works, and fresh device memory may
hold the right values. So `monitor.c` ends a run in which a kernel touches anything but the
device's memory, fills that memory with poison, and starts `nowait` constructs late.
"""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

COMPILER = "clang-19"

_CXX_SUFFIXES = {".cc", ".cpp", ".cxx", ".cu"}

# The sanitiser's flavour for operating systems links no library, and can be made to check
# every access through a call.
_SANITISER_OPTIONS = (
    "-asan-instrumentation-with-call-threshold=0",
    "-asan-stack=0",
    "-asan-globals=0",
    "-asan-opt-globals=0",
    "-asan-kernel-mem-intrinsic-prefix",
)
_MONITORED = (
    *("-Xarch_device", "-fsanitize=kernel-address"),
    *(word for option in _SANITISER_OPTIONS for word in ("-Xclang", "-mllvm", "-Xclang", option)),
    # The device image finds the monitor's functions in the program, once it is loaded.
    *("-Xoffload-linker", "-Wl,--warn-unresolved-symbols,--no-warnings", "-rdynamic"),
)

_SETTINGS = {
    "OMP_TARGET_OFFLOAD": "mandatory",
    "OMP_WAIT_POLICY": "passive",
    "KMP_WARNINGS": "off",
    # Changes to the table of mappings, and copies.
    "LIBOMPTARGET_INFO": str(8 | 32),
    # A pool would keep unmapped blocks alive.
    "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD": "0",
}

_COPY = re.compile(r"Copying data from (host|device) to \w+, .*Size=(\d+), Name=(.*)")
_ENTRY = re.compile(r"(\w+) map entry with .*TgtPtrBegin=(\w+), Size=(\d+), .*Name=(.*)")
_ALLOCATION = re.compile(r"monitor: allocation of (\d+)")
_LOGGED = re.compile(r"omptarget device \d+ info: .*\n|monitor: (?:launch|allocation of \d+)\n")


class BuildError(Exception):
    """The compiler's message."""


@dataclass(frozen=True)
class Copy:
    name: str
    """As the clause spells it, such as `a[0:n]`. An attached pointer is `unknown`."""
    size: int


@dataclass(frozen=True)
class Run:
    output: str
    errors: str
    """Standard error, without the runtime's log."""
    status: int
    to_device: tuple[Copy, ...]
    from_device: tuple[Copy, ...]
    allocations: tuple[int, ...]
    launches: int
    still_mapped: tuple[str, ...]

    @property
    def bytes_to_device(self) -> int:
        return sum(copy.size for copy in self.to_device)

    @property
    def bytes_from_device(self) -> int:
        return sum(copy.size for copy in self.from_device)

    @property
    def fault(self) -> str | None:
        """Why the monitor, the runtime or a signal stopped the program."""
        if found := re.search(r"(?:monitor|omptarget (?:message|error)): (.*)", self.errors):
            return found[1]
        return f"killed by signal {-self.status}" if self.status < 0 else None

    def difference_from(self, reference: "Run") -> str | None:
        """What shows this run's mappings to be wrong, if anything does."""
        if self.fault:
            return self.fault
        if self.status != reference.status:
            return f"exits with {self.status} instead of {reference.status}"
        if self.output != reference.output:
            return f"prints {self.output!r} instead of {reference.output!r}"
        if self.still_mapped:
            return f"leaves {', '.join(self.still_mapped)} mapped"
        return None


@dataclass(frozen=True)
class Program:
    path: Path
    libraries: Path

    def run(self, *arguments, timeout=20, cwd=None, environment=None) -> Run:
        # libomptarget reaches OMPT only through a `libomp.so` that it can find by that name.
        settings = {**_SETTINGS, "LD_LIBRARY_PATH": str(self.libraries), **(environment or {})}
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            cwd=cwd or self.path.parent,
            env=os.environ | settings,
        )
        log = done.stderr
        copies = [(side, Copy(name, int(size))) for side, size, name in _COPY.findall(log)]
        return Run(
            output=done.stdout,
            errors=_LOGGED.sub("", log),
            status=done.returncode,
            to_device=tuple(copy for side, copy in copies if side == "host"),
            from_device=tuple(copy for side, copy in copies if side == "device"),
            allocations=tuple(map(int, _ALLOCATION.findall(log))),
            launches=log.count("monitor: launch\n"),
            still_mapped=_still_mapped(log),
        )


def _still_mapped(log: str) -> tuple[str, ...]:
    names = {}
    for change, address, size, name in _ENTRY.findall(log):
        if change == "Removing":
            names.pop(address, None)
        # With a section of a global pointer, libomptarget maps the pointer too, and for good.
        elif (size, name) != ("8", "unknown"):
            names[address] = name
    return tuple(names.values())


class Toolchain:
    """Builds programs in `folder`. A source is a path, or the text of a C file."""

    def __init__(self, folder: Path, compiler: str = COMPILER):
        self._folder = folder.resolve()
        self._compiler = compiler
        found = self._compile("-print-file-name=libomptarget.so").strip()
        self._libraries = Path(found).resolve().parent
        for name in ("monitor", "serial"):
            source = Path(__file__).with_name(f"{name}.c")
            self._compile("-O2", "-c", source, "-o", self._folder / f"{name}.o")

    def offloaded(self, *sources: Path | str, flags=(), monitored=True) -> Program:
        """Without the monitor, a run only counts copies and lists what stays mapped."""
        return self._build(
            sources,
            "-fopenmp",
            "-fopenmp-targets=x86_64-pc-linux-gnu",
            "-gline-tables-only",  # Gives the log its names.
            f"-Wl,-rpath,{self._libraries}",
            *((*_MONITORED, self._folder / "monitor.o") if monitored else ()),
            *flags,
        )

    def serial(self, *sources: Path | str, flags=()) -> Program:
        """The reference: the same text with its directives ignored."""
        return self._build(sources, self._folder / "serial.o", *flags)

    def _build(self, sources, *flags) -> Program:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        inputs = []
        for number, source in enumerate(sources):
            if isinstance(source, str):
                text, source = source, folder / f"source{number}.c"
                source.write_text(text)
            inputs += ["-x", "c++" if source.suffix in _CXX_SUFFIXES else "c", source]
        libraries = ["-lm", "-lstdc++"] if "c++" in inputs else ["-lm"]
        self._compile("-w", *flags, *inputs, *libraries, "-o", folder / "program")
        return Program(folder / "program", self._libraries)

    def _compile(self, *arguments) -> str:
        command = [self._compiler, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if done.returncode:
            raise BuildError(done.stderr)
        return done.stdout
