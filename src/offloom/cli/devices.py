"""`offloom devices`."""

from __future__ import annotations

import click

from offloom.cli.output import print_facts
from offloom.runtime import discovery, support_library
from offloom.runtime.host import cpu_name, host_cpu
from offloom.runtime.toolchain import find_toolchain
from offloom.support import settings
from offloom.support.diagnostics import DeviceError

_WITHOUT_OPENMP = (
    "1, because the compiler has no OpenMP. Use gcc, or install libomp (`apt install libomp-dev`) "
    "and run `offloom cache clear`."
)
_WITHOUT_VECTOR_MATH = (
    "none, so exp, log and sin take one number at a time. It comes with glibc's libmvec "
    "(2.22 on x86-64, 2.38 on AArch64)."
)


@click.command()
def devices() -> None:
    """List the devices and tool chains found, and how to get the missing ones."""
    print_facts(f"cpu: {cpu_name()}", _cpu_facts())
    for family in discovery.FAMILIES:
        try:
            found = discovery.family_devices(family)
        except DeviceError as error:
            print_facts(f"{family}: none", {"because": str(error)})
            continue
        for device in found:
            print_facts(f"{device.name}: {device.title}", device.facts())


def _cpu_facts() -> dict[str, str]:
    try:
        toolchain = find_toolchain()
        support_library.load(toolchain)
    except DeviceError as error:
        return {"unusable": str(error)}
    cpu = host_cpu()
    functions = len(cpu.vector_functions)
    return {
        "compiler": f"{cpu.compiler}, {toolchain}",
        "threads": f"{settings.threads()} (OpenMP)" if cpu.threaded else _WITHOUT_OPENMP,
        "vectors": f"{cpu.vector_bytes * 8} bits" + (", fused multiply-add" if cpu.has_fma else ""),
        "vector math": f"{functions} functions (libmvec)" if functions else _WITHOUT_VECTOR_MATH,
    }
