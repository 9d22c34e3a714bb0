"""Running a command under the probe. Its input, output, signals and status pass through."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Sequence
from typing import NamedTuple

from offloom.profiling.events import Stream
from offloom.runtime.probe import connector_path, probe_path
from offloom.support.settings import PROFILE_FOLDER

_FORWARDED = {
    *(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

_EXPLANATIONS = {
    "cut-short": "the events could not be written. Set TMPDIR to a folder with free space.",
    "on-host": "its `target` regions ran on the host, since OpenMP found no device that the "
    "program was compiled for. Set OMP_TARGET_OFFLOAD=mandatory to see why.",
    "offload-disabled": "OMP_TARGET_OFFLOAD=disabled keeps it on the host.",
    "directive-without-ompt": "OpenMP's runtime did not load the OMPT tool. That needs LLVM 17 or "
    "later with OMPT support, and no other tool or static libomp in the program.",
    "libomptarget": "it can offload, but this run moved no data and launched no kernel. Its `if` "
    "clauses, or its input, kept it on the host.",
    "python": "its `jit` functions ran on the CPU. Choose a device with `device=`, `ol.use` or "
    "OFFLOOM_DEVICE.",
    "libomp": "it uses OpenMP but has no offload runtime (libomptarget), so it ran on the host. "
    "Compile it with -fopenmp-targets=... or --offload-arch=....",
    "libgomp": "it uses gcc's OpenMP runtime, which has no OMPT. Compile it with clang and "
    "-fopenmp-targets=....",
    "loaded": "no offload runtime was loaded: neither libomptarget nor offloom's own.",
    "": "the probe was not loaded, so no offload runtime could be observed. The program is "
    "statically linked, setuid, or run in a container that hides TMPDIR or offloom's cache.",
}
_NOTES = {
    "no-xxhash": "libxxhash.so.0 was not found, so duplicates, round trips and stale reads were "
    "not looked for. Install it: `apt install libxxhash0`, `dnf install xxhash-libs`.",
    "on-host": "Some `target` regions ran on the host, and are not in this report.",
}


class Run(NamedTuple):
    status: int
    """Negative for a signal."""
    nanoseconds: int
    folder: str

    def streams(self) -> list[Stream]:
        names = (name for name in os.listdir(self.folder) if name.endswith(".events"))
        found = (Stream(os.path.join(self.folder, name)) for name in names)
        return sorted(found, key=lambda one: (one.header.rank_plus_one, one.header.process))

    def notes(self) -> list[str]:
        notes = notes_in(self.folder)
        if self.status:
            notes.append(f"The program {self._failure}. The report covers what it did until then.")
        return notes

    @property
    def _failure(self) -> str:
        if self.status < 0:
            return f"was ended by a signal ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    def why_nothing_was_seen(self) -> str:
        facts = {"", *os.listdir(self.folder)}
        if "directive" in facts and "ompt" not in facts:
            facts.add("directive-without-ompt")
        if "libomptarget" in facts and os.getenv("OMP_TARGET_OFFLOAD", "").lower() == "disabled":
            facts = {"offload-disabled"}
        fact = next(fact for fact in _EXPLANATIONS if fact in facts)
        if self.status and fact in ("libomptarget", "python", "loaded"):
            return f"it {self._failure} before it used a device."
        return _EXPLANATIONS[fact]


def notes_in(folder: str) -> list[str]:
    facts = os.listdir(folder)
    return [text for fact, text in _NOTES.items() if fact in facts]


def run(command: Sequence[str], folder: str) -> Run:
    """Each of its processes leaves its events in the folder."""
    environment = _environment(folder)
    awaited = {*_FORWARDED, signal.SIGCHLD}
    # If it were ignored, the child's status would be lost.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        start = time.monotonic_ns()
        child = os.posix_spawnp(
            command[0], list(command), environment, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON
        )
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            arrived = signal.sigtimedwait(awaited, 1)
            # The terminal's own signals have gone to the child as well.
            if arrived and arrived.si_signo in _FORWARDED and arrived.si_code <= 0:
                os.kill(child, arrived.si_signo)
        nanoseconds = time.monotonic_ns() - start
        while signal.sigtimedwait(_FORWARDED, 0):
            pass
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return Run(os.waitstatus_to_exitcode(ended[1]), nanoseconds, folder)


def _environment(folder: str) -> dict[str, str]:
    environment = {**os.environ, PROFILE_FOLDER: folder, "OMP_TOOL": "enabled"}
    # Otherwise a kernel's time would show as that of the copy which waits for it.
    environment.setdefault("CUDA_LAUNCH_BLOCKING", "1")

    def extend(name: str, value: str) -> None:
        environment[name] = ":".join(filter(None, (environment.get(name), value)))

    os.symlink(connector_path(), os.path.join(folder, "connector.so"))
    probe = probe_path()
    if re.search("[ :]", probe):  # LD_PRELOAD splits at both, and has no quoting.
        os.symlink(probe, os.path.join(folder, probe := "liboffloom-probe.so"))
        extend("LD_LIBRARY_PATH", folder)
    # It comes before any other allocator, to see each `free`.
    environment["LD_PRELOAD"] = f"{probe} {environment.get('LD_PRELOAD', '')}".strip()
    extend("ASAN_OPTIONS", "verify_asan_link_order=0")
    return environment
