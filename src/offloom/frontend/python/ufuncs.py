"""NumPy's elementwise functions: types, broadcasting, and assignment to arrays.

An operation on arrays gives a `Lazy`, so a whole expression becomes one loop nest when it is
stored. NumPy itself is asked which types each operation uses.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from offloom.frontend.python import arrays, boxing, complexes, kernels, lists, numbers
from offloom.frontend.python.context import Context
from offloom.frontend.python.flow import by_case, choose, scalar_by_case
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.values import (
    PY_BOOL,
    PY_INT,
    Array,
    Arraylike,
    Deferred,
    Items,
    Lazy,
    List,
    Mixed,
    Range,
    Scalar,
    Static,
    Value,
    cases_of,
    class_of_number,
    constant,
    element_type,
    integer,
    is_complex,
    is_number,
    known_number,
)
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.ir.types import INDEX, WIDE
from offloom.library import catalog, machine_code
from offloom.support.boundary import NumberKind
from offloom.support.kinds import DTYPE_NAMES

Signature = tuple[str, ...]
"""The dtypes of the operands, then of the result."""


def kind_of(value: Value) -> NumberKind:
    if isinstance(value, Array | Lazy):
        return NumberKind(value.dtype, False)
    return value.kind if isinstance(value, Scalar) else PY_INT


def as_data(ctx: Context, value: Value) -> Value:
    """An array, a number, or a mixture of numbers."""
    if isinstance(value, Items | List | Range):
        return lists.to_array(ctx, value, None)
    if isinstance(value, Array | Lazy | Mixed) or numbers.is_huge(value):
        return value
    return numbers.as_scalar(ctx, value)


def as_array(ctx: Context, value: Value) -> Arraylike:
    value = as_data(ctx, value)
    if isinstance(value, Array | Lazy):
        return value
    number = numbers.as_scalar(ctx, value)
    return arrays.uniform(numbers.frozen(ctx, cast(number, number.dtype)), ())


def mapped(
    ctx: Context,
    dtype: str,
    kernel: Callable[..., Scalar],
    *operands: Value,
    name: str | None = None,
) -> Value:
    """Applies a function of scalars across broadcast operands, which are scalars or arrays."""
    shapes = [operand.shape for operand in operands if isinstance(operand, Array | Lazy)]
    if not any(shapes):
        return kernel(*(numbers.as_scalar(ctx, operand) for operand in operands))
    shape = arrays.common_shape(ctx, shapes)
    sources: list[Array | Lazy | Scalar] = [
        arrays.stretch(ctx, operand, shape)
        if isinstance(operand, Array | Lazy) and operand.shape
        else numbers.frozen(ctx, numbers.as_scalar(ctx, operand))
        for operand in operands
    ]
    order = arrays.order_of(*(s.ranks for s in sources if not isinstance(s, Scalar)))
    span, frame = ctx.span, ctx.frame

    def formula(*values: Scalar) -> Scalar:
        with ctx.in_frame(frame):
            ctx.span = span
            return kernel(*values)

    ranks = tuple(None if n == make.ONE else order.index(axis) for axis, n in enumerate(shape))
    return Lazy(dtype, shape, ranks, formula, sources, name)


def as_kernel(ctx: Context, formula: Value) -> Callable[..., Scalar]:
    """Of a library function of NumPy numbers."""

    def kernel(*operands: Scalar) -> Scalar:
        return numbers.as_scalar(ctx, ctx.call(formula, *operands))

    return kernel


def _is_numpys(ufunc: np.ufunc) -> bool:
    return vars(np).get(ufunc.__name__) is ufunc


def apply(ctx: Context, ufunc: np.ufunc, *operands: Value, out: Array | None = None) -> Value:
    if not (_is_numpys(ufunc) or catalog.name_in_scipy(ufunc)) or ufunc.nout > 1 or ufunc.signature:
        ctx.refuse(f"the ufunc {ufunc.__name__} is not supported", "Write it out with operators.")
    if not _one_signature(ufunc, operands):
        return by_case(ctx, lambda *cases: apply(ctx, ufunc, *cases, out=out), *operands)
    data = [as_data(ctx, operand) for operand in operands]
    if out is None:
        return _apply(ctx, ufunc, data, None)
    require_writeable(ctx, out)
    # If only a run can tell what is broadcast, the usual case gets a loop of its own, in place.
    shapes = (value.shape for value in data if isinstance(value, Array | Lazy))
    pairs = (pair for shape in shapes for pair in zip(shape[::-1], out.shape[::-1], strict=False))
    usual = make.all_of(*(make.equal(*pair) for pair in pairs if _may_broadcast(ctx, *pair)))
    run = partial(_apply, ctx, ufunc, data, out)
    return choose(ctx, usual, run, run)


def _may_broadcast(ctx: Context, own: Expr, extent: Expr) -> bool:
    return own != make.ONE and not any(
        ctx.oracle.expects(make.equal(own, n)) for n in (extent, make.ONE)
    )


def _apply(ctx: Context, ufunc: np.ufunc, data: Sequence[Value], out: Array | None) -> Value:
    signature = signature_for(ctx, ufunc, [kind_of(cases_of(value)[0][1]) for value in data], out)
    name, dtype = ufunc.__name__, signature[-1]
    if out is None and all(known_number(value) is not None for value in data):
        return numbers.evaluated(ctx, ufunc, *data)
    prepared = [prepare(ctx, name, *pair) for pair in zip(data, signature, strict=False)]
    if ufunc is np.power and isinstance(data[0], Array | Lazy) and known_number(prepared[1]) == 0.5:
        name, prepared = "sqrt", prepared[:1]
    is_product = ufunc in (np.multiply, np.square) and is_complex(dtype)
    if (
        is_product
        and any(isinstance(v, Array | Lazy) for v in data)
        and complexes.numpy_fuses(dtype)
    ):
        result = mapped(ctx, dtype, partial(complexes.fused_product, ctx), *prepared, name=name)
    elif _is_numpys(ufunc) and name in kernels.SUPPORTED:
        result = mapped(ctx, dtype, partial(kernels.apply, ctx, name, dtype), *prepared, name=name)
    else:
        result = _without_kernel(ctx, ufunc, signature, prepared)
    if out is None:
        return result
    source = as_array(ctx, result)
    overwrite(ctx, out, arrays.broadcast_into(ctx, source, out.shape))
    return out


def _without_kernel(
    ctx: Context, ufunc: np.ufunc, signature: Signature, operands: Sequence[Value]
) -> Value:
    """SciPy's functions, and NumPy's rare ones: by a formula if there is one, else by a call."""
    name, dtype = catalog.name_in_scipy(ufunc), signature[-1]
    is_real = name is not None and set(signature) <= {"float32", "float64"}
    if is_real and (formula := catalog.special().FORMULAS.get(ufunc.__name__)):
        kernel = as_kernel(ctx, Static(formula))
        return mapped(ctx, dtype, lambda *xs: cast(kernel(*xs), dtype), *operands)
    sources = [as_array(ctx, operand) for operand in operands]
    shape = arrays.common_shape(ctx, [source.shape for source in sources])
    if (
        is_real
        and not shape
        and dtype == "float64"
        and machine_code.special_function(name, ufunc.nin)
    ):
        find = Deferred((Static(machine_code.special_function), constant(name), integer(ufunc.nin)))
        (address,) = boxing.call_once(ctx, find, NumberKind("uint64", False))
        given = (*(numbers.as_scalar(ctx, source) for source in sources), constant(np.int32(0)))
        return boxing.call_native(
            ctx, "call", ufunc.__name__, NumberKind(dtype, False), address, *given
        )
    # A ufunc of SciPy's cannot be stored by name, since it does not know its module.
    callee = Deferred((Static(machine_code.from_scipy), Static(name))) if name else Static(ufunc)
    call = Deferred((callee, *(s if s.shape else numbers.as_scalar(ctx, s) for s in sources)))
    return boxing.array_from_numpy(ctx, call, dtype, shape, label=ufunc.__name__)


def _one_signature(ufunc: np.ufunc, operands: Sequence[Value]) -> bool:
    """Whether no mixture needs code of its own for each case."""
    if not any(isinstance(operand, Mixed) for operand in operands):
        return True
    options = [[case for _, case in cases_of(operand)] for operand in operands]
    if any(len(cases) > 1 and not all(isinstance(c, Scalar) for c in cases) for cases in options):
        return False
    if not all(isinstance(cases[0], Scalar | Array | Lazy) for cases in options):
        return False
    try:
        found = {_resolve(ufunc, tuple(map(kind_of, choice)), None) for choice in product(*options)}
    except TypeError:
        return False
    whole = not element_type(next(iter(found))[0].replace("float16", "float32")).is_float
    return len(found) == 1 and not (whole and ufunc.__name__ in kernels.COMPARISONS)


@cache
def _resolve(
    ufunc: np.ufunc,
    kinds: tuple[NumberKind, ...],
    out: str | None,
    dtype: str | None = None,
    casting: str = "same_kind",
) -> Signature:
    weak = dtype or not all(kind.python for kind in kinds)
    given = [
        class_of_number(kind) if weak and kind.python and kind != PY_BOOL else np.dtype(kind.dtype)
        for kind in kinds
    ]
    options: dict[str, Any] = {"signature": (None,) * len(kinds) + (dtype,)} if dtype else {}
    resolved = ufunc.resolve_dtypes((*given, out and np.dtype(out)), casting=casting, **options)  # type: ignore[arg-type]
    return tuple(DTYPE_NAMES.get(dtype.char, dtype.name) for dtype in resolved)


def signature_for(
    ctx: Context, ufunc: np.ufunc, kinds: list[NumberKind], out: Array | None, *options: str
) -> Signature:
    try:
        signature = _resolve(ufunc, tuple(kinds), out and out.dtype, *options)
    except TypeError as error:
        ctx.fail_like(error)
    if unsupported := set(signature) - set(DTYPE_NAMES.values()):
        ctx.refuse(
            f"np.{ufunc.__name__} of {kinds[0].dtype} gives the unsupported {unsupported.pop()}",
            "Convert the operand first, with np.float32(x) or x.astype(np.float32).",
        )
    return signature


def prepare(ctx: Context, name: str, operand: Value, dtype: str) -> Value:
    if isinstance(operand, Array | Lazy):
        return arrays.converted(operand, dtype)
    type = element_type(dtype)
    if name in kernels.COMPARISONS and type.is_integer and kind_of(operand) == PY_INT:
        # Comparisons are exact, however large the Python int.
        if numbers.is_huge(operand):
            limit = max(min(known_number(operand), 2**64), -(2**64))
            return Scalar(PY_INT, (make.const(limit, WIDE),))
        if isinstance(operand, Scalar) and numbers.fits(ctx, operand.expr, type) != make.TRUE:
            return operand
    return scalar_by_case(ctx, lambda case: numbers.as_operand(ctx, case, dtype), operand)


def require_writeable(ctx: Context, array: Array) -> None:
    if not array.writeable:
        ctx.fail(ValueError, "assignment destination is read-only")


def overwrite(ctx: Context, target: Array, source: Arraylike) -> None:
    """Reads all of the source before it writes. Where that is needless, fusion removes the copy."""
    if isinstance(source, Array) and _shifted(ctx, target, source):
        return
    order = arrays.order_of(target.ranks)
    source = _with_broadcasts_copied(ctx, source, target)
    arrays.fill(ctx, target, arrays.copy(ctx, arrays.converted(source, target.dtype), order))


def _shifted(ctx: Context, target: Array, source: Array) -> bool:
    """Moves part of a row along itself, if that is what the copy is, starting at the safe end."""
    if len(target.shape) != 1 or replace(source, origin=target.origin, writeable=True) != target:
        return False
    ((axis, step),) = target.axes
    moved = [
        n
        for n, pair in enumerate(zip(source.origin, target.origin, strict=True))
        if pair[0] != pair[1]
    ]
    if axis is None or moved != [axis] or step != make.ONE:
        return False
    ahead = make.at_most(target.origin[axis], source.origin[axis])
    if not (forward := ctx.oracle.proves(ahead)) and not ctx.oracle.proves(make.negate(ahead)):
        return False
    with ctx.loop(target.shape[0]) as count:
        index = count if forward else make.sub(make.sub(target.shape[0], make.ONE), count)
        arrays.put(ctx, target, (index,), arrays.element(source, (index,)))
    return True


def _with_broadcasts_copied(ctx: Context, source: Arraylike, target: Array) -> Arraylike:
    """Copies the broadcast rows or columns of the target, so that the rest needs no copy."""
    if isinstance(source, Lazy):
        source.operands[:] = [
            operand
            if isinstance(operand, Scalar)
            else _with_broadcasts_copied(ctx, operand, target)
            for operand in source.operands
        ]
        return source
    own = tuple(
        make.ONE if axis is None else n
        for (axis, _), n in zip(source.axes, source.shape, strict=True)
    )
    if source.base is not target.base or own == source.shape:
        return source
    return arrays.stretch(ctx, arrays.copy(ctx, replace(source, shape=own)), source.shape)


def as_elements(ctx: Context, value: Value, dtype: str, shape: arrays.Shape) -> Arraylike:
    """What assigning the value to a region of this dtype and shape stores there."""
    if isinstance(value, Items | List | Range):
        value = lists.to_array(ctx, value, dtype)
    if isinstance(value, Array | Lazy):
        return arrays.converted(arrays.broadcast_into(ctx, value, shape, trim=True), dtype)
    return arrays.uniform(numbers.frozen(ctx, numbers.for_element(ctx, value, dtype)), shape)


def assign(ctx: Context, target: Array, value: Value) -> None:
    """`target[...] = value`"""
    require_writeable(ctx, target)
    if is_number(value):
        arrays.fill(ctx, target, as_elements(ctx, value, target.dtype, target.shape))
    elif value != target:

        def store(case: Value) -> Value:
            overwrite(ctx, target, as_elements(ctx, case, target.dtype, target.shape))
            return target

        by_case(ctx, store, value)


def component(ctx: Context, value: Value, part: int) -> Value:
    """The real (0) or imaginary (1) part."""
    if isinstance(value, Scalar):
        return _scalar_component(value, part)
    source = as_array(ctx, value)
    if isinstance(source, Array) and is_complex(source.dtype):
        return arrays.component(source, part)
    if not (part or is_complex(source.dtype)):
        return source
    dtype = element_type(source.dtype).label
    if not is_complex(source.dtype):
        return replace(arrays.allocate(ctx, dtype, source.shape, zeroed=True), writeable=False)
    formula = partial(_scalar_component, part=part)
    return Lazy(dtype, source.shape, source.ranks, formula, [source], ("real", "imag")[part])


def _scalar_component(value: Scalar, part: int) -> Scalar:
    if is_complex(value.dtype):
        return Scalar(NumberKind(value.expr.type.label, value.kind.python), (value.parts[part],))
    number = integer(make.cast(value.expr, INDEX)) if value.kind == PY_BOOL else value
    return Scalar(number.kind, (make.const(0, number.expr.type),)) if part else number
