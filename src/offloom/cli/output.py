"""How commands print."""

from __future__ import annotations

from collections.abc import Mapping

from rich.console import Console
from rich.text import Text


def print_facts(title: str, facts: Mapping[str, str]) -> None:
    # Lines are never wrapped, so that paths and commands can be copied.
    console = Console(soft_wrap=True, highlight=False)
    console.print(Text(title, "bold"))
    width = max(map(len, facts), default=0)
    for label, value in facts.items():
        aligned = value.replace("\n", "\n" + " " * (width + 2))
        console.print(Text.assemble((f"  {label:<{width}}  ", "cyan"), aligned))
