"""Calls. Python functions, the user's and the library's, are inlined."""

from __future__ import annotations

import ast
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, MethodType

import numpy as np

from offloom.frontend.python import (
    arrays,
    attributes,
    delegation,
    flow,
    generators,
    numbers,
    recursion,
    statements,
    ufuncs,
)
from offloom.frontend.python.context import Context
from offloom.frontend.python.handlers import HANDLERS
from offloom.frontend.python.iteration import make_range
from offloom.frontend.python.scopes import Cell, Frame, scope_of
from offloom.frontend.python.source import Definition, definition_of
from offloom.frontend.python.values import (
    NONE,
    UNBOUND,
    Array,
    Closure,
    Deferred,
    Items,
    Keywords,
    Lazy,
    Method,
    Mixed,
    Range,
    Static,
    Value,
    describe,
    integer,
)
from offloom.library import catalog, delegated, mapping, updates
from offloom.support.boundary import FunctionKind
from offloom.support.diagnostics import CompileError
from offloom.support.kinds import DTYPE_NAMES, EXACT_CALL, NUMBER_KINDS
from offloom.support.okl import STAND_IN

DEEPEST_CALLS = 200
LARGEST_FUNCTION = 200_000
"""In IR statements built, once helpers are inlined."""
_MOST_REENTRIES = 3
_STANDARD_LIBRARY = (os.path.dirname(os.__file__), "<frozen ")

_WRITE_IT_OUT = (
    "Call it outside the compiled function and pass the result in, or write it as a loop."
)


class CallsExactFunction(Exception):
    """The whole translation must be done again, as with `exact=True`."""


def call(ctx: Context, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    match function:
        case Mixed():
            return flow.by_case(ctx, lambda case: call(ctx, case, *args, **kwargs), function)
        case Method((callee, *bound)):
            return call(ctx, callee, *bound, *args, **kwargs)
        case Closure(defaults, node, parent):
            frame = _frame(ctx, node, parent.definition, parent.function, parent)
            values = _bind(
                ctx, node, args, kwargs, dict(zip(_defaulted(node), defaults, strict=True)).get
            )
            return _enter(ctx, frame, node, values)
        case Static(obj) if callable(obj):
            return _call_object(ctx, function, args, kwargs)
    ctx.fail(TypeError, f"{describe(function)} object is not callable")


def _call_object(
    ctx: Context, function: Static, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value:
    obj = function.obj
    if id(obj) in updates.PLACE_OF_OUT:
        place, out = updates.PLACE_OF_OUT[id(obj)], kwargs.pop("out", NONE)
        if place is not None and len(args) == place + 1:
            args, out = args[:place], args[place]
        if out != NONE:
            result = call(ctx, function, *args, **kwargs)
            return _by_case(
                ctx, partial(call, ctx, Static(updates.deliver)), (function, result, out), {}
            )
    implementation = catalog.implementation_of(obj)
    is_scipys = catalog.name_in_scipy(obj) and not isinstance(obj, np.ufunc)
    if (is_scipys or id(obj) in delegated.FUNCTIONS) and not _accepts(implementation, args, kwargs):
        return _by_case(ctx, partial(delegation.delegate, ctx, function), args, kwargs)
    if handler := HANDLERS.get(id(obj)):
        try:
            _signature(handler.translate).bind(ctx, *args, **kwargs)
        except TypeError as error:
            ctx.refuse(
                f"{_name(obj)} is not supported with these arguments: {error}", _WRITE_IT_OUT
            )
        if handler.takes_mixtures:
            return handler.translate(ctx, *args, **kwargs)
        return _by_case(ctx, partial(handler.translate, ctx), args, kwargs)
    if implementation:
        return _by_case(ctx, partial(call, ctx, Static(implementation)), args, kwargs)
    if found := generators.function_for(ctx, function):
        return call(ctx, found, *args, **kwargs)
    if isinstance(obj, np.ufunc):
        return _call_ufunc(ctx, obj, args, kwargs)
    if isinstance(obj, type) and _name(obj) != "prange":
        return _construct(ctx, function, args, kwargs)
    if isinstance(obj, FunctionType) and (kernel := obj.__globals__.get(STAND_IN)):
        from offloom.frontend.python.okl_calls import call_okl

        try:
            values = inspect.signature(obj).bind(*args, **kwargs).args
        except TypeError as error:
            ctx.fail(TypeError, f"{obj.__name__}(): {error}")
        return _by_case(ctx, lambda *cases: call_okl(ctx, kernel, cases), values, {})
    if isinstance(obj, FunctionType) and (catalog.owns(obj) or _is_users(ctx, function)):
        with _blaming_the_caller(ctx, obj):
            return _call_function(ctx, function, args, kwargs)
    if getattr(obj, "__objclass__", None) is str:
        return Deferred((function, *args, *kwargs.values()), tuple(kwargs))
    if _name(obj) == "prange" and (home := obj.__module__.partition(".")[0]) in (
        "offloom",
        "numba",
    ):
        return Range(make_range(ctx, *args).items, unordered=home == "offloom")
    if function.register is not None and (bound := _unwrapped(ctx, function, kwargs)):
        return call(ctx, bound, *args, **kwargs)
    advice = _WRITE_IT_OUT
    if hasattr(obj, "cache_info"):
        advice = "Take off its cache decorator, and keep the known results in an array."
    ctx.refuse(f"{_name(obj)} cannot be called in compiled code", advice)


_signature = cache(inspect.signature)


def _accepts(
    function: Callable[..., object] | None, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> bool:
    try:
        return function is not None and bool(_signature(function).bind(*args, **kwargs))
    except TypeError:
        return False


@contextmanager
def _blaming_the_caller(ctx: Context, function: FunctionType) -> Iterator[None]:
    """What cannot be compiled inside Python's standard library is reported at the user's line."""
    span, package = ctx.span, str(function.__globals__.get("__name__")).partition(".")[0]
    try:
        yield
    except CompileError:
        if package not in sys.stdlib_module_names or not function.__code__.co_filename.startswith(
            _STANDARD_LIBRARY
        ):
            raise
        raise CompileError(
            f"{function.__name__} cannot be called in compiled code", span, _WRITE_IT_OUT
        ) from None


def _name(obj: object) -> str:
    return str(getattr(obj, "__name__", type(obj).__name__))


def _is_users(ctx: Context, function: Static) -> bool:
    register = function.register
    return register is not None and isinstance(ctx.inputs.steps[register].kind, FunctionKind)


def _by_case(
    ctx: Context, use: Callable[..., Value], args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value:
    def with_cases(*cases: Value) -> Value:
        return use(*cases[: len(args)], **dict(zip(kwargs, cases[len(args) :], strict=True)))

    return flow.by_case(ctx, with_cases, *args, *kwargs.values())


def _unwrapped(ctx: Context, callee: Static, kwargs: dict[str, Value]) -> Value | None:
    """The function behind a bound method, a `partial`, an `np.vectorize` or a callable object."""
    obj, follow = callee.obj, ctx.inputs.follow
    if isinstance(obj, MethodType):
        return Method(tuple(follow("attribute", callee, name) for name in ("__func__", "__self__")))
    if type(obj) is np.vectorize and not obj.excluded and not obj.cache:
        function, types, signature = (
            follow("attribute", callee, n) for n in ("pyfunc", "otypes", "signature")
        )
        return Method((Static(mapping.vectorized), function, types)) if signature == NONE else None
    if type(obj) is partial:
        function, first, keywords = (
            follow("attribute", callee, n) for n in ("func", "args", "keywords")
        )
        assert isinstance(first, Items) and isinstance(keywords, Static)
        for name in _parameter_names(obj.func):
            if name not in kwargs and (value := follow("item", keywords, name)) != UNBOUND:
                kwargs[name] = value
        return Method((function, *first.items)) if obj.keywords.keys() <= kwargs.keys() else None
    if isinstance(obj, FunctionType | BuiltinFunctionType):
        return None
    plain = isinstance(inspect.getattr_static(type(obj), "__call__", None), FunctionType)
    own = plain and not type(obj).__module__.startswith(("numpy", "scipy"))
    return attributes.get(ctx, callee, "__call__") if own else None


def _parameter_names(function: Callable[..., object]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:
        return []


def _call_ufunc(
    ctx: Context, ufunc: np.ufunc, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value:
    operands, rest = args[: ufunc.nin], [*args[ufunc.nin :], *kwargs.values()]
    if kwargs.keys() & {"where", "dtype", "casting"}:
        options = partial(call, ctx, Static(updates.with_options), Static(ufunc), Items(operands))
        return _by_case(ctx, options, args[ufunc.nin :], kwargs)
    if len(operands) < ufunc.nin:
        ctx.fail(TypeError, f"{ufunc.__name__}() takes {ufunc.nin} arguments")
    if set(kwargs) - {"out"} or len(rest) > 1:
        ctx.refuse(
            f"{ufunc.__name__} is not supported with these options",
            "Give only `out`, `where`, `dtype` and `casting`.",
        )

    def into(out: Value) -> Value:
        out = out.items[0] if isinstance(out, Items) and len(out.items) == 1 else out
        if out != NONE and not isinstance(out, Array | Lazy):
            ctx.fail(TypeError, "`out` must be an array")
        target = arrays.stored(ctx, out) if isinstance(out, Array | Lazy) else None
        return ufuncs.apply(ctx, ufunc, *operands, out=target)

    return flow.by_case(ctx, into, rest[0] if rest else NONE)


def _construct(
    ctx: Context, cls: Static, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value:
    obj = cls.obj
    if issubclass(obj, BaseException):
        return Deferred((cls, *args, *kwargs.values()), tuple(kwargs))
    if obj in NUMBER_KINDS and len(args) <= 1 and not kwargs:
        dtype = DTYPE_NAMES[np.dtype(obj).char]
        value = args[0] if args else integer(0)
        if isinstance(value, Items) or (isinstance(value, Array | Lazy) and value.shape):
            return call(ctx, Static(np.asarray), value, cls)
        return numbers.for_element(ctx, value, dtype, strict=False)
    if issubclass(obj, tuple) and hasattr(obj, "_fields") and obj.__new__.__name__ == "__new__":
        defaults = attributes.get(ctx, cls, "_field_defaults")
        assert isinstance(defaults, Static)
        given = dict(zip(obj._fields, args, strict=False)) | kwargs
        items = [given.get(f) or ctx.inputs.follow("item", defaults, f) for f in obj._fields]
        if UNBOUND in items or len(args) + len(kwargs) != len(given.keys() & set(obj._fields)):
            ctx.fail(TypeError, f"wrong arguments for {obj.__name__}")
        attributes.get(ctx, cls, "_fields")
        return Items(tuple(arrays.settle(ctx, item) for item in items), cls)
    ctx.refuse(
        f"{obj.__name__} objects cannot be created in compiled code",
        "Use an array, a tuple or a named tuple, or create the object outside and pass it in.",
    )


# --- Python functions ---


def _defaulted(node: ast.FunctionDef | ast.Lambda) -> list[str]:
    """The parameters that have defaults, in the order in which those are written."""
    arguments = node.args
    positional = [arg.arg for arg in (*arguments.posonlyargs, *arguments.args)]
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return positional[len(positional) - len(arguments.defaults) :] + [
        a.arg for a, d in keywords if d
    ]


def _call_function(
    ctx: Context, function: Static, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value:
    if function.obj.__code__ is EXACT_CALL and (ctx.options.fma or not ctx.options.exact):
        raise CallsExactFunction
    definition = definition_of(function.obj)
    node = definition.node
    positional = [arg.arg for arg in (*node.args.posonlyargs, *node.args.args)]

    written = dict(zip(positional[::-1], node.args.defaults[::-1], strict=False))
    written |= {
        a.arg: d for a, d in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True) if d
    }

    def default(name: str) -> Value | None:
        """An integer that is written as a literal is hardly ever changed."""
        found, literal = stored_default(name), written.get(name)
        is_fixed = found and isinstance(literal, ast.Constant) and type(literal.value) is int
        return ctx.inputs.fix(found) if found and is_fixed else found

    def stored_default(name: str) -> Value | None:
        held = ctx.inputs.follow(
            "attribute", function, "__defaults__" if name in positional else "__kwdefaults__"
        )
        if isinstance(held, Items):
            back = len(positional) - positional.index(name)
            return held.items[-back] if back <= len(held.items) else None
        assert isinstance(held, Static)
        found = UNBOUND if held == NONE else ctx.inputs.follow("item", held, name)
        return None if found == UNBOUND else found

    frame = _frame(ctx, node, definition, function, None)
    return _enter(ctx, frame, node, _bind(ctx, node, args, kwargs, default, frame.in_library))


def _bind(
    ctx: Context,
    node: ast.FunctionDef | ast.Lambda,
    args: tuple[Value, ...],
    kwargs: dict[str, Value],
    default: Callable[[str], Value | None],
    in_library: bool = False,
) -> dict[str, Value]:
    signature, name = node.args, getattr(node, "name", "<lambda>")

    def mismatch(problem: str) -> None:
        if in_library:
            ctx.refuse(f"{name.rstrip('_')} is not supported with {problem}", _WRITE_IT_OUT)
        ctx.fail(TypeError, f"{name}() was called with {problem}")

    positional = [arg.arg for arg in (*signature.posonlyargs, *signature.args)]
    named = [arg.arg for arg in (*signature.args, *signature.kwonlyargs)]
    bound = dict(zip(positional, args, strict=False))
    if signature.vararg:
        bound[signature.vararg.arg] = Items(args[len(positional) :])
    elif len(args) > len(positional):
        mismatch(f"{len(args)} positional arguments")
    if signature.kwarg:
        extra = {keyword: value for keyword, value in kwargs.items() if keyword not in named}
        bound[signature.kwarg.arg] = Keywords(tuple(extra.values()), tuple(extra))
        kwargs = {keyword: value for keyword, value in kwargs.items() if keyword in named}
    for keyword, value in kwargs.items():
        if keyword not in named or keyword in bound:
            mismatch(f"the argument '{keyword}'")
        bound[keyword] = value
    for parameter in dict.fromkeys((*positional, *named)):
        if parameter not in bound:
            if (found := default(parameter)) is None:
                mismatch(f"no argument '{parameter}'")
            else:
                bound[parameter] = found
    return bound


def _frame(
    ctx: Context,
    node: ast.FunctionDef | ast.Lambda,
    definition: Definition,
    function: Static,
    parent: Frame | None,
) -> Frame:
    scope = scope_of(node)
    in_library = catalog.owns(function.obj)
    active = [*ctx.callers, ctx.frame]
    if len(active) > DEEPEST_CALLS:
        ctx.refuse(f"calls are nested more than {DEEPEST_CALLS} deep", "Merge some of the helpers.")
    if ctx.emitted > LARGEST_FUNCTION:
        ctx.refuse(
            "the function is too large once its helpers are inlined",
            "Compile its parts separately, and call them from plain Python.",
        )
    key = ctx.memory.path(ctx.path, ctx.span, node)
    return Frame(key, scope, definition, function, parent, in_library)


def _enter(
    ctx: Context, frame: Frame, node: ast.FunctionDef | ast.Lambda, values: dict[str, Value]
) -> Value:
    """A function may call itself a few times before it counts as recursive, as over a tuple."""
    for activation in reversed(ctx.recursions):
        if recursion.is_same_function(activation.frame, frame):
            return activation.call_again(values)
    if recursion.is_planned(ctx, frame):
        return recursively(ctx, frame, node, values)
    active = dict.fromkeys(map(recursion.of_function, (*ctx.callers, ctx.frame)))
    earlier = [own for own in active if recursion.is_same_function(own, frame)]
    if not frame.in_library and len(earlier) >= _MOST_REENTRIES:
        recursion.plan(ctx, earlier[0])
    return _inline(ctx, frame, node, values)


def recursively(
    ctx: Context, frame: Frame, node: ast.FunctionDef | ast.Lambda, values: dict[str, Value]
) -> Value:
    return recursion.enter(ctx, frame, values, lambda own, given: _inline(ctx, own, node, given))


def _inline(
    ctx: Context, frame: Frame, node: ast.FunctionDef | ast.Lambda, values: dict[str, Value]
) -> Value:
    def run(exit: flow.Exit) -> Value:
        frame.on_return = exit
        for name, value in values.items():
            cell = Cell(frame.key, name)
            if not frame.in_library:
                flow.bind_name(ctx, name, value)
            else:
                # Left pending, an array can be computed in the library's own loop.
                ctx.variables[cell] = (
                    value if isinstance(value, Lazy) else arrays.settle(ctx, value, name)
                )
        return statements.run_function(ctx, node)

    ctx.callers.append(ctx.frame)
    try:
        with ctx.within(frame.key), ctx.in_frame(frame):
            result = flow.block(ctx, run, frozenset())
    finally:
        ctx.callers.pop()
    frame.finished = True
    for name in frame.scope.locals - frame.scope.captured:
        ctx.variables.pop(Cell(frame.key, name), None)
    return result
