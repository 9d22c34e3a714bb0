"""The loop whose iterations may run in any order."""

from typing import SupportsIndex


def prange(*bounds: SupportsIndex) -> range:
    """`range`, plus your word that the iterations may run in any order."""
    return range(*bounds)
