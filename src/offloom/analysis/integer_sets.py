"""Exact answers about systems of linear constraints, from isl. No other module imports it."""

from __future__ import annotations

from collections.abc import Sequence

from offloom.analysis.polynomial import Polynomial

_MOST_UNKNOWNS = 40


def is_unsatisfiable(nonnegative: Sequence[Polynomial]) -> bool:
    """Whether no integers make all of these at least zero. A product counts as a new unknown."""
    monomials = {monomial for polynomial in nonnegative for monomial in polynomial if monomial}
    if len(monomials) > _MOST_UNKNOWNS:
        return False
    # Imported late: most functions never need it, and it takes longer than they take to compile.
    import islpy

    names = {monomial: f"x{number}" for number, monomial in enumerate(sorted(monomials))}
    sums = (
        " + ".join(f"{c}*{names[m]}" if m else str(c) for m, c in polynomial.items()) or "0"
        for polynomial in nonnegative
    )
    constraints = " and ".join(f"{total} >= 0" for total in sums)
    return bool(islpy.BasicSet(f"{{ [{', '.join(names.values())}] : {constraints} }}").is_empty())
