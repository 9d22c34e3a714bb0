"""The only way from a call into the compiler, which is imported here and only when needed."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

from offloom.runtime.host import host_cpu
from offloom.support.boundary import Manifest, Options, Speculation
from offloom.support.diagnostics import NotShared
from offloom.support.okl import Signature
from offloom.target.gpu import Gpu

if TYPE_CHECKING:
    from offloom.api.dispatch import Dispatcher

_lock = threading.RLock()


@contextlib.contextmanager
def one_at_a_time() -> Iterator[None]:
    """The compiler is not thread-safe, and threads that miss together should compile once."""
    with _lock:
        yield


def compile_version(
    function: FunctionType,
    arguments: tuple[Any, ...],
    options: Options,
    speculation: Speculation,
    gpu: Gpu | None,
) -> tuple[Manifest, str]:
    cpu = host_cpu()  # First, so that the support library builds while the compiler is imported.
    from offloom.driver.compiler import compile_function

    compilation = compile_function(function, arguments, options, cpu, speculation, gpu=gpu)
    return compilation.manifest, compilation.source


def read_signatures(text: bytes) -> tuple[Signature, ...]:
    from offloom.driver.compiler import deep_recursion
    from offloom.frontend.okl.files import signatures

    with one_at_a_time(), deep_recursion(lambda: None):
        return signatures(text)


def explain_call(
    function: FunctionType, arguments: tuple[Any, ...], options: Options, device: str
) -> Any:
    from offloom.driver.explain import explain

    with one_at_a_time():
        return explain(function, arguments, options, host_cpu(), device)


def explain_shared(
    dispatcher: Dispatcher, arguments: tuple[Any, ...], names: tuple[str, ...]
) -> Any:
    """Of the last device's share, or else of why the first runs the call alone."""
    function, options = dispatcher.function, dispatcher.options
    crew = dispatcher.race_among(names).crew
    assert crew is not None
    try:
        shared = options._replace(shared=True)
        return crew.for_the_first(
            arguments, lambda own: explain_call(function, own, shared, names[-1])
        )
    except NotShared as refusal:
        return explain_call(function, arguments, options, names[0]).not_shared(refusal)


def _forget_the_parents_threads() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_the_parents_threads)
