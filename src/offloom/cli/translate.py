"""`offloom translate`."""

from __future__ import annotations

import click

from offloom.api.okl import load
from offloom.driver.translation import translate


@click.command("translate")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--device",
    type=click.Choice(["cpu", "cuda", "opencl", "hip"]),
    required=True,
    help="For which to write C, CUDA, OpenCL C or HIP.",
)
@click.option("-D", "defines", multiple=True, metavar="NAME=VALUE", help="Define a macro.")
@click.option("-I", "folders", multiple=True, metavar="DIR", help="Look for includes there.")
@click.option("--include", "includes", multiple=True, metavar="FILE", help="Read this first.")
@click.option("--no-checks", is_flag=True, help="Leave out the checks of subscripts.")
def translate_command(
    file: str,
    device: str,
    defines: tuple[str, ...],
    folders: tuple[str, ...],
    includes: tuple[str, ...],
    no_checks: bool,
) -> None:
    """Print the code that an OKL file's kernels become."""
    parts = (define.partition("=") for define in defines)
    macros = {name: value if sign else "1" for name, sign, value in parts}
    try:
        kernels = load(file, macros, folders, includes=includes, checks=not no_checks)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if not vars(kernels):
        raise click.UsageError(f"{file} has no @kernel")
    click.echo(translate((kernel.py_func for kernel in vars(kernels).values()), device), nl=False)
