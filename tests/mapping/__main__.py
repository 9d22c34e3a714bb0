"""Map many random programs, run the results on a strict device, and keep those that fail."""

import collections
import functools
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from tests.mapping.generator import generate
from tests.mapping.offload import Toolchain
from tests.mapping.trial import Verdict, compare, try_program


def try_seed(seed: int, toolchain: Toolchain, out: Path, self_test: bool) -> Verdict:
    folder = out / str(seed)
    shutil.rmtree(folder, ignore_errors=True)
    if self_test:
        program = generate(seed, mapped=1)
        folder.mkdir(parents=True)
        (folder / "program.c").write_text(program.source)
        verdict = compare(program.source, program, toolchain)
    else:
        verdict = try_program(generate(seed), toolchain, folder)
    if verdict.kind == "right":
        shutil.rmtree(folder)
    else:
        (folder / "verdict.txt").write_text(f"{verdict.kind}\n{verdict.detail}\n")
    return verdict


@click.command(help=__doc__)
@click.option("-n", "--count", default=200, show_default=True)
@click.option("-s", "--first-seed", default=0, show_default=True)
@click.option("-j", "--jobs", default=1, show_default=True)
@click.option("-o", "--out", type=Path, default="build/random_mappings", show_default=True)
@click.option("--self-test", is_flag=True, help="Run the generator's own naive mappings instead.")
def main(count, first_seed, jobs, out, self_test):
    started, seeds = time.monotonic(), range(first_seed, first_seed + count)
    groups = collections.defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(jobs, get_context("fork")) as pool,
    ):
        toolchain = Toolchain(Path(folder))
        trial = functools.partial(try_seed, toolchain=toolchain, out=out, self_test=self_test)
        for seed, verdict in zip(seeds, pool.map(trial, seeds), strict=True):
            groups[verdict.kind].append(seed)
            if verdict.kind != "right":
                detail = verdict.detail.strip()[-800:].replace("\n", "\n    ")
                click.echo(f"{out / str(seed)}: {verdict.kind}: {detail}")
    for kind, found in sorted(groups.items()):
        click.echo(f"{len(found):5} {kind}" + f"  (seeds {found[:12]})" * (kind != "right"))
    failed = sum(len(found) for kind, found in groups.items() if Verdict(kind).failed)
    click.echo(f"{failed} of {count} programs fail ({time.monotonic() - started:.0f} s)")
    sys.exit(1 if failed else 0)


main()
