"""The places and variables that a process's texts stand for.

Clang writes a place as `;file;function;line;column;;`, to which the probe adds the binary and an
address, each on a line. It writes a variable as `;a[0:n];file;line;column;;`, with the place of
its declaration. Python's calls are written alike, with their device for an address.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

PYTHON = "python"
"""In place of a binary."""


class Site(NamedTuple):
    file: str = "unknown"
    line: int = 0
    binary: str = ""
    address: str = ""
    is_directive: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Variable(NamedTuple):
    name: str
    item: str
    """As the clause spells it."""
    declaration: str


def read_site(text: str) -> Site:
    if not text:
        return Site()
    place, binary, address = text.rsplit("\n", 2)
    found = re.fullmatch(r";(.*);[^;]*;([1-9]\d*);\d+;;", place, re.DOTALL)
    if found:
        return Site(found[1], int(found[2]), binary, address, True)
    return Site(f"{os.path.basename(binary)}+0x{address}", 0, binary, address, bool(place))


def read_variable(text: str) -> Variable:
    holder, item, declaration = (text or ";unnamed;").split(";", 2)
    item = item.removeprefix("this->")
    if holder:  # The text is that of the struct's first member.
        parts = re.split(r"\.|->", item)
        item = parts[0] if len(parts) > 1 else "this"
    name, count = item, 1
    while count:
        name, count = re.subn(r"\[[^\[\]]*\]", "", name)
    return Variable(name, "this[:1]" if item == "this" else item, f"{name};{declaration}")


@cache
def is_array(variable: Variable) -> bool:
    """As its clause shows, or else the line that declares it."""
    if "[" in variable.item:
        return variable.name != "this"
    found = re.fullmatch(r"[^;]*;(.*);(\d+);\d+;;", variable.declaration, re.DOTALL)
    lines = source_lines(found[1])[int(found[2]) - 1 :][:1] if found else []
    return any(re.search(rf"\b{re.escape(variable.name)}\s*\[", line) for line in lines)


def look_up(sites: Iterable[Site]) -> dict[Site, Site]:
    """With the file and line that the binary's debugging information has, where it has any."""
    by_binary = defaultdict(list)
    for site in sites:
        if site.binary not in ("", PYTHON):
            by_binary[site.binary].append(site)
    found = {}
    for binary, own in by_binary.items():
        for site, answer in zip(own, _ask_addr2line(binary, own), strict=False):
            if place := re.match(r"(.+):([1-9]\d*)", answer):
                found[site] = site._replace(file=place[1], line=int(place[2]))
    return found


def _ask_addr2line(binary: str, sites: list[Site]) -> list[str]:
    import subprocess  # Most programs have their lines without it.

    addresses = "".join(f"0x{site.address}\n" for site in sites).encode()
    try:
        answer = subprocess.run(["addr2line", "-e", binary], input=addresses, capture_output=True)
    except OSError:
        return []
    return os.fsdecode(answer.stdout).splitlines()


def source_lines(path: str) -> list[str]:
    """Empty if the file cannot be read."""
    try:
        if not os.path.isfile(path):
            return []
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read().removesuffix("\n").split("\n")
    except OSError:
        return []
