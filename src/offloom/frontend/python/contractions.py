"""`np.einsum` and `np.tensordot`, as products and sums of two operands at a time.

A pair that amounts to a matrix product goes through `@`. Any other is a broadcast product that is
summed as it is computed, so it fuses with its neighbours like other array code.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from offloom.frontend.python import arrays, boxing, numbers, reductions, ufuncs
from offloom.frontend.python.context import Context
from offloom.frontend.python.dtypes import as_dtype, dtype_value
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.values import (
    NONE,
    Array,
    Arraylike,
    Deferred,
    Items,
    Static,
    Value,
    constant,
    element_type,
    integer,
    integers,
)
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import Expr

_LETTERS = ascii_letters.swapcase()
"""In the order in which NumPy numbers them, and sorts them."""
_UNNAMED = [chr(code) for code in range(0x100, 0x140)]
"""The labels of the axes that an ellipsis stands for, from the last."""
_SMALL_MATRICES = 512
"""Multiplications for each matrix of a stack, up to which loops beat BLAS."""
_TWO = integer(2)


class _Term(NamedTuple):
    labels: str
    array: Array


@handles(np.einsum)
def _einsum(ctx: Context, /, *given: Value, dtype: Value = NONE, optimize: Value = NONE) -> Value:
    subscripts, operands = _subscripts(ctx, given)
    sources = [arrays.stored(ctx, ufuncs.as_array(ctx, operand)) for operand in operands]
    name: Any = None if dtype == NONE else as_dtype(ctx, dtype)
    try:
        units = (np.zeros((1,) * len(source.shape), source.dtype) for source in sources)
        name = np.einsum(subscripts, *units, dtype=name).dtype.name
    except (TypeError, ValueError) as error:
        ctx.fail_like(error)
    inputs, output = _parse(subscripts, [len(source.shape) for source in sources])
    terms = [_without_repeats(ctx, *pair) for pair in zip(inputs, sources, strict=True)]
    if len(terms) == 1 and output and len(terms[0].labels) == len(output):
        return _aligned(terms[0], output)
    extents = _extents(ctx, terms)
    if ctx.options.exact and element_type(name).is_float:
        options = (dtype, constant(False) if optimize == NONE else optimize)
        items = (Static(np.einsum), Static(subscripts), *sources, *options)
        call = Deferred(items, ("dtype", "optimize"))
        return boxing.array_from_numpy(ctx, call, name, tuple(map(extents.__getitem__, output)))
    return _contract(ctx, terms, output, extents, name)


@handles(np.tensordot)
def _tensordot(ctx: Context, a: Value, b: Value, axes: Value = _TWO) -> Value:
    first, second = (arrays.stored(ctx, ufuncs.as_array(ctx, operand)) for operand in (a, b))
    if not isinstance(axes, Items):
        count = numbers.known_int(ctx, axes, "`axes`")
        axes = Items((constant(tuple(range(-count, 0))), constant(tuple(range(count)))))
    if len(axes.items) != 2:
        ctx.fail(ValueError, "`axes` must be a number or a pair")
    mine, theirs = (
        reductions.axes_of(ctx, chosen, len(array.shape))
        for chosen, array in zip(axes.items, (first, second), strict=True)
    )
    pairs = list(zip(mine, theirs, strict=False))
    same = make.all_of(*(make.equal(first.shape[m], second.shape[t]) for m, t in pairs))
    if len(mine) != len(theirs) or not ctx.oracle.expects(same):
        valid = same if len(mine) == len(theirs) else make.FALSE
        ctx.check(valid, ValueError, "shape-mismatch for sum")
    left, right = _LETTERS[: len(first.shape)], list(_LETTERS[::-1][: len(second.shape)])
    for m, t in pairs:
        right[t] = left[m]
    output = "".join(label for label, n in Counter((*left, *right)).items() if n == 1)
    if ctx.options.exact:
        extents = dict(zip((*left, *right), first.shape + second.shape, strict=True))
        call = Deferred((Static(np.tensordot), first, second, axes))
        dtype = np.result_type(first.dtype, second.dtype).name
        result = boxing.array_from_numpy(ctx, call, dtype, tuple(map(extents.__getitem__, output)))
    else:
        result = _einsum(ctx, Static(f"{left},{''.join(right)}->{output}"), first, second)
    return ufuncs.as_array(ctx, result)


# --- Subscripts ---


def _subscripts(ctx: Context, given: Sequence[Value]) -> tuple[str, Sequence[Value]]:
    """The string and the operands, also from the form in which lists of numbers follow each."""
    if given and isinstance(given[0], Static) and type(given[0].obj) is str:
        return given[0].obj, given[1:]

    def spelt(labels: Value) -> str:
        if not isinstance(labels, Items):
            ctx.refuse("the subscripts must be known when compiling", "Give a plain string.")
        return "".join(
            "..."
            if label == Static(Ellipsis)
            else dict(enumerate(_LETTERS)).get(numbers.known_int(ctx, label, "a subscript"), "?")
            for label in labels.items
        )

    output = "->" + spelt(given[-1]) if len(given) % 2 else ""
    return ",".join(map(spelt, given[1::2])) + output, given[:-1:2]


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """A label for each axis of the operands and of the result. NumPy has accepted the string."""
    written, arrow, output = subscripts.replace(" ", "").partition("->")
    parts = written.split(",")
    spans = [rank - len(part.replace("...", "")) for part, rank in zip(parts, ranks, strict=True)]
    if not arrow:
        output = "..." + "".join(label for label in _LETTERS if written.count(label) == 1)

    def expanded(labels: str, span: int) -> str:
        return labels.replace("...", "".join(reversed(_UNNAMED[:span])))

    return list(map(expanded, parts, spans)), expanded(output, max(spans))


def _without_repeats(ctx: Context, labels: str, array: Array) -> _Term:
    """The diagonal along each label that occurs more than once."""
    distinct = "".join(dict.fromkeys(labels))
    if distinct == labels:
        return _Term(labels, array)
    shape = tuple(array.shape[labels.index(label)] for label in distinct)
    same = make.all_of(*map(make.equal, array.shape, (shape[distinct.index(n)] for n in labels)))
    if not ctx.oracle.expects(same):
        ctx.check(same, ValueError, "axes with one subscript differ in shape {}", array.shape)
    own = list(zip(labels, arrays.strides_of(array), strict=True))
    strides = tuple(reduce(make.add, (s for n, s in own if n == label)) for label in distinct)
    return _Term(distinct, arrays.restrided(ctx, array, shape, strides))


def _aligned(term: _Term, labels: str) -> Array:
    """A view with an axis for each label, of length one where the term lacks it."""
    own = dict(zip(term.labels, zip(term.array.shape, term.array.axes, strict=True), strict=True))
    found = [own.get(label, (ONE, (None, ZERO))) for label in labels]
    return replace(term.array, shape=tuple(n for n, _ in found), axes=tuple(a for _, a in found))


def _labels_of(terms: Sequence[_Term]) -> str:
    return "".join(dict.fromkeys(label for term in terms for label in term.labels))


def _extents(ctx: Context, terms: Sequence[_Term]) -> dict[str, Expr]:
    labels = _labels_of(terms)
    shape = arrays.common_shape(ctx, [_aligned(term, labels).shape for term in terms])
    return dict(zip(labels, shape, strict=True))


# --- Contraction ---


def _contract(
    ctx: Context, terms: list[_Term], output: str, extents: dict[str, Expr], dtype: str
) -> Value:
    def stretched(term: _Term) -> _Term:
        array = arrays.stretch(ctx, term.array, tuple(map(extents.__getitem__, term.labels)))
        return _Term(term.labels, arrays.stored(ctx, array))

    def needed(pair: Sequence[int]) -> str:
        """The labels of these terms that something else still uses."""
        others = output + _labels_of([term for at, term in enumerate(terms) if at not in pair])
        return "".join(n for n in _labels_of([terms[at] for at in pair]) if n in others)

    def cost(pair: Sequence[int]) -> tuple[int, int]:
        # Sizes may change from call to call, so every axis is taken to be equally long.
        return len(needed(pair)), len(_labels_of([terms[at] for at in pair]))

    terms = list(map(stretched, terms))
    while len(terms) > 2:
        pair = min(combinations(range(len(terms)), 2), key=cost)
        labels = needed(pair)
        result = _sum_of_products(ctx, [terms[at] for at in pair], labels, extents, dtype)
        terms[pair[0]] = _Term(labels, arrays.stored(ctx, ufuncs.as_array(ctx, result)))
        del terms[pair[1]]
    return _sum_of_products(ctx, terms, output, extents, dtype)


def _sum_of_products(
    ctx: Context, terms: Sequence[_Term], output: str, extents: dict[str, Expr], dtype: str
) -> Value:
    """Of one term or two."""
    if len(terms) == 2 and (product := _by_matmul(ctx, terms, output, extents, dtype)):
        return product
    labels = output + "".join(label for label in _labels_of(terms) if label not in output)
    factors: list[Value] = [arrays.converted(_aligned(term, labels), dtype) for term in terms]
    product = factors[0] if len(terms) == 1 else ufuncs.apply(ctx, np.multiply, *factors)
    if labels == output:
        # NumPy adds the products to zeros, so none is -0.0.
        return ufuncs.apply(ctx, np.add, product, constant(np.dtype(dtype).type(0)))
    summed = constant(tuple(range(len(output), len(labels))))
    return reductions.reduce(ctx, Static(np.add), product, summed, dtype_value(dtype))


def _by_matmul(
    ctx: Context, terms: Sequence[_Term], output: str, extents: dict[str, Expr], dtype: str
) -> Value | None:
    owners = ([label in term.labels for term in terms] for label in output)
    if next((owner for owner in owners if not all(owner)), None) == [False, True]:
        terms = terms[::-1]  # So that the product has the output's order in memory.
    left, right = (set(term.labels) for term in terms)
    stack, rows, columns = (
        "".join(label for label in output if label in group)
        for group in (left & right, left - right, right - left)
    )
    inner = "".join(label for label in terms[0].labels if label not in output)
    if not (rows and columns and inner) or right - {*output} != {*inner}:
        return None

    def sizes(*groups: str) -> arrays.Shape:
        return tuple(ctx.freeze(make.product([extents[n] for n in group])) for group in groups)

    is_small = make.at_most(sizes(rows + inner + columns)[0], make.const(_SMALL_MATRICES))
    if not element_type(dtype).is_float or (stack and ctx.oracle.expects(is_small)):
        return None

    def matrices(term: _Term, *groups: str) -> Value:
        view: Arraylike = arrays.converted(_aligned(term, stack + "".join(groups)), dtype)
        if all(len(group) == 1 for group in groups):
            return view
        dense = ctx.call(Static(np.ascontiguousarray), view)
        return ctx.call(Static(np.reshape), dense, integers(sizes(*stack, *groups)))

    factors = matrices(terms[0], rows, inner), matrices(terms[1], inner, columns)
    product, labels = ctx.call(Static(np.matmul), *factors), stack + rows + columns
    result = ctx.call(Static(np.reshape), product, integers(sizes(*labels)))
    return _aligned(_Term(labels, arrays.stored(ctx, ufuncs.as_array(ctx, result))), output)
