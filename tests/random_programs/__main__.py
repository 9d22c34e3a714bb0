"""Run many random programs without stopping, or look at one."""

import collections
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from tests.random_programs.generator import generate
from tests.random_programs.judge import DEVICES, ENGINES, judge
from tests.random_programs.trial import try_seed

_engines = click.option(
    "-e",
    "--engine",
    "engines",
    type=click.Choice(ENGINES + DEVICES),
    multiple=True,
    default=ENGINES,
)


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("-n", "--count", default=2000, envvar="RANDOM_PROGRAMS", show_default=True)
@click.option("-s", "--first-seed", default=0, envvar="RANDOM_PROGRAMS_SEED", show_default=True)
@click.option("-j", "--jobs", default=os.cpu_count(), show_default=True)
@click.option("-o", "--out", type=Path, default="build/random_programs", show_default=True)
@click.option("--reduce", "reduced", is_flag=True, help="Shrink each failing program.")
@click.option("--max-failures", default=0, help="Stop after this many.")
@_engines
def run(count, first_seed, jobs, out, reduced, max_failures, engines):
    """Try consecutive seeds, and write each failure to OUT as a file that `replay` takes."""
    started, tried, groups = time.monotonic(), 0, collections.defaultdict(list)
    seeds = range(first_seed, first_seed + count)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        failures = pool.map(lambda seed: try_seed(seed, Path(folder), engines, reduced), seeds)
        try:
            for seed, failure in zip(seeds, failures, strict=True):
                tried += 1
                path = out / f"program_{seed}.py"
                path.unlink(missing_ok=True)
                if failure:
                    path.write_text(failure.reproducer())
                    headline = f"[{failure.difference.engine}] {failure.difference.headline}"
                    click.echo(f"{path}: {headline}", err=True)
                    groups[re.sub(r"(?<![a-z\d])-?\d[\d.]*", "N", headline)].append(failure.program)
                if max_failures and sum(map(len, groups.values())) >= max_failures:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
    for headline, programs in sorted(groups.items(), key=lambda group: -len(group[1])):
        shortest = sorted(programs, key=lambda program: len(program.source()))[:4]
        click.echo(f"{len(programs):5} {headline}  (seeds {[p.seed for p in shortest]})")
    failed, seconds = sum(map(len, groups.values())), time.monotonic() - started
    click.echo(f"{failed} of {tried} programs differ ({seconds:.0f} s)")
    sys.exit(1 if failed else 0)


@main.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@_engines
def replay(file, engines):
    """Judge one file in this process, where a debugger can follow."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["OFFLOOM_CACHE_DIR"] = cache
        os.environ.setdefault("OMP_NUM_THREADS", "3")
        difference = judge(file.resolve(), engines)
    click.echo(difference or "no difference")
    sys.exit(1 if difference else 0)


@main.command()
@click.argument("seed", type=int)
def show(seed):
    """Print the program of one seed."""
    click.echo(generate(seed).source(), nl=False)


main()
