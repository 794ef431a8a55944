"""Long work in a thread, which shows its progress and can be interrupted."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from eigenwatch.maps.events import StageProgress
from eigenwatch.protocol.events import OnEvent

T = TypeVar("T")
Warn = Callable[[str], None]


class Track(Protocol):
    def __call__(self, stage: str, steps: Sequence[T]) -> Iterator[T]: ...


async def in_thread(work: Callable[[Track], T], on_event: OnEvent = lambda _: None) -> T:
    """When cancelled, the work ends at its next step and cleans up before this returns."""
    loop = asyncio.get_running_loop()
    cancelled = threading.Event()

    def track(stage: str, steps: Sequence[T]) -> Iterator[T]:
        stride = max(len(steps) // 200, 1)
        for done, step in enumerate(steps):
            if cancelled.is_set():
                raise asyncio.CancelledError
            if not done % stride:
                loop.call_soon_threadsafe(on_event, StageProgress(stage, done, len(steps)))
            yield step
        loop.call_soon_threadsafe(on_event, StageProgress(stage, len(steps), len(steps)))

    running = loop.run_in_executor(None, work, track)  # type: ignore[arg-type]
    try:
        await asyncio.wait([running])  # `shield` would log the work's last exception
    except asyncio.CancelledError:
        cancelled.set()
        await asyncio.gather(running, return_exceptions=True)
        raise
    return running.result()
