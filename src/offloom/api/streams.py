"""Work that runs beside the caller's, in order, and the times at which it gets somewhere."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from offloom.api.devices import chosen_device, use
from offloom.runtime import discovery

if TYPE_CHECKING:
    from concurrent.futures import Future


class Event:
    """A point in a stream's work. `Stream.record` makes one."""

    __module__ = "offloom"

    def __init__(self, reached: Future[float]) -> None:
        self._reached = reached

    def done(self) -> bool:
        return self._reached.done()

    def wait(self) -> None:
        """Raises what the work before it has raised."""
        self._reached.result()

    def seconds_since(self, earlier: Event) -> float:
        """Waits for both."""
        return self._reached.result() - earlier._reached.result()


class Stream:
    """Runs calls in order, on a thread of its own. Leaving its `with` block waits for them."""

    __module__ = "offloom"

    def __init__(self, device: str | None = None) -> None:
        from concurrent.futures import ThreadPoolExecutor  # Slow to import.

        self.device = chosen_device(device)
        self._worker = ThreadPoolExecutor(1, "offloom-stream")
        self._failure: BaseException | None = None

    def submit(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Queues a call. Once one has failed, the rest are skipped until `synchronize`."""

        def run() -> Any:
            if self._failure:
                raise self._failure
            try:
                if self.device is None:
                    return function(*args, **kwargs)
                with use(self.device):
                    return function(*args, **kwargs)
            except BaseException as error:
                self._failure = error
                raise

        return self._worker.submit(contextvars.copy_context().run, run)

    def copy(self, to: Any, source: Any) -> None:
        """Queues `to[...] = source`, for any mix of `ol.Array`s and NumPy's."""
        self.submit(to.__setitem__, ..., source)

    def record(self) -> Event:
        return Event(self.submit(_time_when_idle))

    def wait_for(self, event: Event) -> None:
        """What is queued after this starts once the event is done."""
        self.submit(event.wait)

    def synchronize(self) -> None:
        """Waits for all that is queued, and raises the first error in it."""
        reached = self.record()._reached
        if error := reached.exception():
            self._failure = None
            raise error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.synchronize()


def _time_when_idle() -> float:
    for device in discovery.in_use():
        device.wait()
    return time.perf_counter()
