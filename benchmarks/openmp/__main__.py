"""Time `offloom cc` beside `gcc -O3 -march=native -fopenmp`, or on CUDA beside `by_hand.cu`."""

import argparse
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FOLDER = Path(__file__).parent
FLAGS = ("-O3", "-march=native", "-fopenmp")
ROUNDS = 3


def measured(program, scale):
    checksum, seconds = subprocess.check_output([program, str(scale)], text=True).split()
    return float(checksum), float(seconds)


def builds(name, device):
    """The peer's command, and offloom's."""
    source = FOLDER / f"{name}.c"
    ours = [sys.executable, "-m", "offloom", "cc", "--device", device, *FLAGS, source]
    if device != "cuda":
        return ["gcc", *FLAGS, source], ours
    chosen = f'-DWORKLOAD="{name}.c"', f"-D{name}_by_hand"
    return ["nvcc", "-O3", "-arch=native", "-w", *chosen, FOLDER / "by_hand.cu"], ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scale", type=int, default=1, help="divides the sizes")
    options = parser.parse_args()
    is_cuda = options.device == "cuda"
    by_hand = re.findall(r"defined (\w+)_by_hand", (FOLDER / "by_hand.cu").read_text())
    names = options.names or (by_hand if is_cuda else sorted(p.stem for p in FOLDER.glob("*.c")))
    print(f"{'':16}{'peer, ms':>10}{'offloom, ms':>13}{'ratio':>8}{'build, s':>10}")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        programs = [Path(folder, name) for name in ("peer", "offloom")]
        for name in names:
            for command, program in zip(builds(name, options.device), programs, strict=True):
                start = time.perf_counter()
                subprocess.run([*command, "-o", program, "-lm"], check=True)
            build = time.perf_counter() - start
            rounds = [[measured(own, options.scale) for own in programs] for _ in range(ROUNDS)]
            if not all(math.isclose(a[0], b[0], rel_tol=1e-5) for a, b in rounds):
                sys.exit(f"{name}: the results differ")
            theirs, ours = (min(run[1] for run in runs) for runs in zip(*rounds, strict=True))
            ratios.append(theirs / ours)
            print(f"{name:16}{1e3 * theirs:10.1f}{1e3 * ours:13.1f}{ratios[-1]:8.2f}{build:10.1f}")
    print(f"{'geometric mean':39}{statistics.geometric_mean(ratios):8.2f}")


main()
