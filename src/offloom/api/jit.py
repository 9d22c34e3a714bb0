"""The `jit` decorator, and the functions that it makes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeAlias, TypeVar, overload

from offloom.api import compiling
from offloom.api.binding import bind
from offloom.api.devices import contenders, home_among, home_of_arguments, requested_device
from offloom.api.dispatch import Dispatcher
from offloom.support.boundary import Options
from offloom.support.diagnostics import CompileError, DeviceError
from offloom.support.kinds import FunctionWrapper, exactly
from offloom.support.schedule import VARIANTS, Schedule

if TYPE_CHECKING:
    from offloom.api.tuning import Tuning

P = ParamSpec("P")
R = TypeVar("R")
Devices: TypeAlias = str | Sequence[str] | None


class JitFunction(FunctionWrapper, Generic[P, R]):
    """A function that is compiled when it is first called with arguments of a new kind."""

    py_func: Callable[P, R]
    __qualname__: str

    def __init__(self, function: FunctionType, device: Devices, options: Options) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function
        self._callee = exactly(function) if options.exact else function
        self._dispatcher = Dispatcher(function, device, options)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            result: R = self._dispatcher.call(*args, **kwargs)
        finally:
            # Python looks `__call__` up in the class. With a class of its own, this function is
            # called without a Python frame, which would cost more than all the rest.
            if self._dispatcher.entry is not None and type(self) is JitFunction:
                members = {"__call__": self._dispatcher.entry, "__module__": __name__}
                self.__class__ = type(JitFunction.__name__, (JitFunction,), members)
        return result

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]:
        return self if instance is None else MethodType(self, instance)

    def explain(self, /, *args: Any, device: Devices = None, **kwargs: Any) -> Any:
        """A report on how this call would be compiled. The function does not run."""
        dispatcher = self._dispatcher
        arguments = bind(dispatcher.function, args, kwargs)
        explain_on = functools.partial(
            compiling.explain_call, dispatcher.function, arguments, dispatcher.options
        )
        try:
            chosen = dispatcher.device if device is None else device
            if names := contenders(chosen):
                return compiling.explain_shared(dispatcher, arguments, names)
            name = requested_device(chosen)
            name = name or home_of_arguments(arguments)
            report = explain_on(name or "cpu")
            return explain_on(home) if not name and (home := home_among(report.homes)) else report
        except (CompileError, DeviceError) as error:
            raise error.with_traceback(None) from None

    def tune(self, /, *args: P.args, **kwargs: P.kwargs) -> Tuning:
        """Times schedules on copies of what this call writes, and stores the fastest.

        Later calls on this device with arguments of these kinds use it, in other processes too.
        """
        from offloom.api.tuning import tune  # It imports the compiler.

        try:
            return tune(self._dispatcher, bind(self._dispatcher.function, args, kwargs))
        except (CompileError, DeviceError) as error:
            raise error.with_traceback(None) from None

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: object = sys.modules.get(self.__module__)
        for name in self.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is self:
            return self.__qualname__
        dispatcher = self._dispatcher
        return JitFunction, (dispatcher.function, dispatcher.device, dispatcher.options)

    def __repr__(self) -> str:
        return f"<offloom.jit function {self.__qualname__}>"


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    device: Devices = None,
    exact: bool = False,
    fma: bool = False,
    variant: str | None = None,
) -> JitFunction[P, R]: ...
@overload
def jit(
    *, device: Devices = None, exact: bool = False, fma: bool = False, variant: str | None = None
) -> Callable[[Callable[P, R]], JitFunction[P, R]]: ...
def jit(
    function: Any = None,
    /,
    *,
    device: Devices = None,
    exact: bool = False,
    fma: bool = False,
    variant: str | None = None,
) -> Any:
    """Compiles a function of loops and NumPy expressions. It gives what it gave undecorated.

    `device` names one, or is a list of those that are to share its loops.
    `exact` keeps the order of reductions too; `fma` allows fused multiply-adds everywhere.
    `variant` forces one way of sharing out loops over rows of uneven lengths.
    """
    if variant is not None and variant not in VARIANTS:
        raise ValueError(f"variant must be one of {', '.join(VARIANTS)}, not {variant!r}")
    decorate = functools.partial(jit, device=device, exact=exact, fma=fma, variant=variant)
    if function is None:
        return decorate
    if isinstance(function, MethodType):
        return MethodType(decorate(function.__func__), function.__self__)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__))
    function = function.py_func if isinstance(function, FunctionWrapper) else function
    if not isinstance(function, FunctionType):
        raise TypeError(
            f"jit takes a function made by def or lambda, not {function!r}; "
            'options go by name, as in jit(device="cpu")'
        )
    options = Options(bool(exact), bool(fma), Schedule(variant=variant))
    return JitFunction(function, device, options)


kernel = jit
"""For functions that are written with `outer`, `inner` and `shared`, which `jit` takes too."""
