"""Asking one host something on a person's behalf. The answer is passed on, and never stored."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from aiohttp import web

from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.watches.host.messages import ChartWanted, RowsWanted, SharedChart, SharedRows

_PATIENCE_S = 8
_Answer = TypeVar("_Answer", SharedRows, SharedChart)


async def ask(
    machine: CoordinatorMachine,
    wake: Callable[[], None],
    name: str,
    wanted: RowsWanted | ChartWanted,
    kind: type[_Answer],
) -> _Answer:
    heard: asyncio.Future[_Answer] = asyncio.get_running_loop().create_future()

    def hear(message: Message) -> None:
        if heard.done() or not isinstance(message, kind):
            return
        if (message.name, message.key) == (name, wanted.key):
            heard.set_result(message)

    if not machine.membership.send_to(name, wanted):
        raise web.HTTPConflict(text=f"{name} cannot be reached just now\n")
    machine.triage.listeners.append(hear)
    try:
        wake()
        answer = await asyncio.wait_for(heard, _PATIENCE_S)
    except TimeoutError:
        raise web.HTTPConflict(text=f"{name} did not answer in time\n") from None
    finally:
        machine.triage.listeners.remove(hear)
    if answer.refusal:
        raise web.HTTPConflict(text=f"{name}: {answer.refusal}\n")
    return answer
