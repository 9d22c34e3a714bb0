"""Whole programs print the same on a device as they do when gcc builds them."""

from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


def _expected(shop, gcc, source):
    shop.output(gcc, "-fopenmp", "-foffload=disable", "-w", source, "-o", "reference", "-lm")
    return shop.output("./reference")


@pytest.mark.parametrize("name", sorted(path.stem for path in PROGRAMS.glob("*.c")))
def test_the_output_is_gccs(shop, system_tool, accelerator, name):
    source = PROGRAMS / f"{name}.c"
    built = shop.cc("--device", accelerator, "--require-device", "-O2", "-w", source, "-lm")
    assert built.exit_code == 0, built.output
    expected = _expected(shop, system_tool("gcc"), source)
    assert shop.output("./a.out") == expected
    assert shop.output("./a.out", OMP_TARGET_OFFLOAD="disabled") == expected


def test_pointers_are_followed_within_the_devices_memory(shop, system_tool):
    """PoCL would follow a host's address, and Oclgrind does not."""
    source = PROGRAMS / "pointers.c"
    assert shop.cc("--device", "opencl", "-w", source).exit_code == 0
    done = shop.run(system_tool("oclgrind"), "--check-api", "./a.out")
    assert (done.stdout, done.stderr) == (_expected(shop, system_tool("gcc"), source), "")
