"""Polynomials with integer coefficients, over unknowns that are numbered by rank.

A polynomial is a dictionary from monomials to nonzero coefficients; a monomial is a sorted tuple
of unknowns. They are never changed once made.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

Polynomial: TypeAlias = dict[tuple[int, ...], int]
Interval: TypeAlias = tuple[int, int]


def constant(value: int) -> Polynomial:
    return {(): value} if value else {}


def unknown(rank: int) -> Polynomial:
    return {(rank,): 1}


def plus(left: Polynomial, right: Polynomial, factor: int = 1) -> Polynomial:
    """left + factor * right"""
    total = dict(left)
    for monomial, coefficient in right.items():
        if value := total.get(monomial, 0) + factor * coefficient:
            total[monomial] = value
        else:
            total.pop(monomial, None)
    return total


def minus(left: Polynomial, right: Polynomial, offset: int = 0) -> Polynomial:
    """left - right + offset"""
    difference = plus(left, right, -1)
    return plus(difference, {(): offset}) if offset else difference


def scaled(polynomial: Polynomial, factor: int) -> Polynomial:
    return plus({}, polynomial, factor)


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for first, coefficient in left.items():
        terms = {tuple(sorted(first + second)): value for second, value in right.items()}
        total = plus(total, terms, coefficient)
    return total


def value_of(polynomial: Polynomial) -> int | None:
    """Its value, if it is constant."""
    return polynomial.get((), 0) if len(polynomial) == (() in polynomial) else None


def unknowns(polynomial: Polynomial) -> set[int]:
    return {rank for monomial in polynomial for rank in monomial}


def highest(polynomial: Polynomial) -> int:
    return max([monomial[-1] for monomial in polynomial if monomial], default=-1)


def split(polynomial: Polynomial, rank: int) -> tuple[Polynomial, Polynomial]:
    """(factor, rest) such that polynomial = factor * unknown + rest, and rest lacks the unknown."""
    factor, rest = {}, {}
    for monomial, coefficient in polynomial.items():
        if rank in monomial:
            at = monomial.index(rank)
            factor[monomial[:at] + monomial[at + 1 :]] = coefficient
        else:
            rest[monomial] = coefficient
    return factor, rest


def replaced(polynomial: Polynomial, rank: int, value: Polynomial) -> Polynomial:
    factor, rest = split(polynomial, rank)
    return plus(rest, times(replaced(factor, rank, value), value)) if factor else rest


def interval(polynomial: Polynomial, range_of: Callable[[int], Interval]) -> Interval:
    low = high = 0
    for monomial, coefficient in polynomial.items():
        least = most = coefficient
        for rank in monomial:
            a, b = range_of(rank)
            corners = (least * a, least * b, most * a, most * b)
            least, most = min(corners), max(corners)
        low += least
        high += most
    return low, high
