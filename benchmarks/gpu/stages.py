"""Run the GPU tests, compute-sanitizer and the GPU benchmarks, within ten minutes in all.

Logs go to $OUT, or else to build/gpu. This needs only the standard library, so that it can say
what else is missing.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
STAGES = ("tests", "sanitizer", "openmp", "irregular", "benchmark")
SANITIZERS = ("memcheck", "racecheck", "synccheck")
PACKAGES = {
    **{name: name for name in ("numpy", "islpy", "click", "rich", "platformdirs", "pytest")},
    "scipy": "scipy",
    "hypothesis": "hypothesis",
    "xdist": "pytest-xdist",
    "clang": "libclang",
    "cuda.core": "cuda-core",
    "cuda.bindings": "cuda-bindings",
}
BENCHMARK_SHARE = 0.42
SHARES = {"openmp": 0.11, "irregular": 0.13}
COMMANDS = {
    "openmp": "benchmarks.openmp",
    "irregular": "benchmarks.graphs kronecker star dense --only variants updates allocation",
}
GRACE = 8
"""Seconds that a stage gets to write its report once its time is up."""


class Stage:
    """A command that runs in the background, with its output in a log."""

    def __init__(self, name: str, folder: Path, command: list, **variables: str) -> None:
        self.name, self.log = name, folder / f"{name}.log"
        path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
        environment = os.environ | variables | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
        self.process, self.outcome = None, "FAILED to start"
        with self.log.open("w") as log:
            try:
                self.process = subprocess.Popen(
                    command,
                    cwd=ROOT,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                print(error, file=log)

    def __enter__(self) -> "Stage":
        return self

    def __exit__(self, *_: object) -> None:
        self._signal(signal.SIGKILL)  # whatever it left behind would disturb the timings

    def wait(self, deadline: float) -> bool:
        """Return whether it has ended by then."""
        with suppress(subprocess.TimeoutExpired):
            if self.process:
                self.process.wait(deadline - time.monotonic())
            return True
        return False

    def interrupt_if_running(self, deadline: float) -> None:
        if not self.wait(deadline):
            self.outcome = "FAILED: out of time"
            self._signal(signal.SIGINT)  # pytest then reports on the tests that have run
        elif self.process:
            status = self.process.returncode
            self.outcome = f"FAILED with status {status}" if status else "passed"

    def tail(self, lines: int, width: int = 160) -> str:
        last = self.log.read_text(errors="replace").strip().splitlines()[-lines:]
        return "\n".join(f"    {line[:width]}" for line in last)

    def _signal(self, number: int) -> None:
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)


def run_together(commands: list[tuple[str, list, dict]], folder: Path, deadline: float) -> list:
    print(f"Running {', '.join(name for name, *_ in commands)} ...", flush=True)
    with ExitStack() as stack:
        stages = [stack.enter_context(Stage(n, folder, c, **v)) for n, c, v in commands]
        for stage in stages:
            stage.interrupt_if_running(deadline - GRACE)
        for stage in stages:
            stage.wait(deadline)
    return stages


def checks(chosen: list[str]) -> list[tuple[str, list, dict]]:
    pytest = [sys.executable, "-m", "pytest", "--devices", "cuda", "-q", "--tb=short"]
    pytest += ["-p", "no:cacheprovider", "--continue-on-collection-errors", "-m", "device"]
    commands = []
    if "tests" in chosen:
        workers = min(max(len(os.sched_getaffinity(0)) - len(SANITIZERS), 1), 12)
        commands.append(("tests", [*pytest, "-n", str(workers), "--dist", "worksteal"], {}))
    if "sanitizer" in chosen:
        toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
        program = "compute-sanitizer"
        program = shutil.which(program) or shutil.which(program, path=toolkit) or program
        # Calls that the driver refuses are part of normal work, as when a pointer is probed.
        options = ["--report-api-errors", "no", "--error-exitcode", "9", "--launch-timeout", "0"]
        for tool in SANITIZERS:
            command = [program, "--tool", tool, *options, *pytest, "tests/devices/test_kernels.py"]
            command.append("tests/devices/test_irregular.py")
            commands.append((tool, command, {"OFFLOOM_NO_POOL": "1"}))  # padding hides overruns
    return commands


def missing_packages() -> list[str]:
    def found(module: str) -> bool:
        with suppress(ImportError):
            return find_spec(module) is not None
        return False

    return [package for module, package in PACKAGES.items() if not found(module)]


def describe_gpu() -> str:
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, text=True, timeout=15).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return "unknown, as nvidia-smi is missing or does not answer"


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="./run gpu", description=__doc__.partition("\n")[0])
    parser.add_argument("stages", nargs="*", help=f"any of {', '.join(STAGES)} (default: all)")
    parser.add_argument("--limit", type=float, default=570, metavar="SECONDS", help="for them all")
    parser.add_argument("--ready", action="store_true", help="only look for the packages")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"no stage is called {', '.join(sorted(unknown))}")
    if missing := missing_packages():
        parser.error(f"{sys.executable} lacks {', '.join(missing)}; install, or add to PYTHONPATH")
    if options.ready:
        return 0
    # The stages are in sessions of their own, so that only unwinding ends them with this process.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = options.stages or STAGES
    folder = Path(os.environ.get("OUT") or ROOT / "build" / "gpu").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    report = [f"GPU: {describe_gpu()}"]

    stages = []
    share = 1 - BENCHMARK_SHARE if "benchmark" in chosen else 1
    share -= sum(SHARES.get(name, 0) for name in set(chosen))
    if commands := checks(chosen):
        stages += run_together(commands, folder, start + share * options.limit)
    for name in (name for name in SHARES if name in chosen):
        share += SHARES[name]
        command = [sys.executable, "-m", *COMMANDS[name].split(), "--device", "cuda"]
        stages += run_together([(name, command, {})], folder, start + share * options.limit)
    if "benchmark" in chosen:
        deadline = start + options.limit
        budget = max(deadline - time.monotonic() - 2 * GRACE, 1)
        command = [sys.executable, "-m", "benchmarks.gpu", "--budget", f"{budget:.0f}"]
        command += ["--json", folder / "benchmark.json"]
        stages += run_together([("benchmark", command, {})], folder, deadline)

    for stage in stages:
        tail = stage.tail(70, 200) if stage.name in STAGES[2:] else stage.tail(4)
        report += [f"{stage.log.name} ends:", tail]
    report.append(f"\nAfter {time.monotonic() - start:.0f} s, with the logs in {folder}:")
    report += [f"    {stage.name:11}{stage.outcome}" for stage in stages]
    (folder / "summary.txt").write_text("\n".join(report) + "\n")
    print(*report, sep="\n")
    return int(any(stage.outcome != "passed" for stage in stages))


if __name__ == "__main__":
    sys.exit(main())
