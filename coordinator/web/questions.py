"""Asking the hosts on a person's behalf. Their answers are passed on, and never stored."""

import asyncio
import itertools
import math
import secrets
import time
from typing import TypeVar

import msgspec
import numpy as np
from aiohttp import web

from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.models.arrays import finite_or_none
from eigenwatch.protocol.events import Json, to_json
from eigenwatch.protocol.incidents import Incident
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.system.errors import InputError
from eigenwatch.watches.host.conditions import evidence_of
from eigenwatch.watches.host.messages import ChartWanted, RowsWanted, SharedChart, SharedRows

_PATIENCE_S = 8
_ROLL_INTERVAL_S, _ROLL_NODES_PER_S, _ROLL_PATIENCE_S = 2.0, 20, 0.25
_Answer = TypeVar("_Answer", SharedRows, SharedChart)


class Questions:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._machine = journal, journal.machine
        self._next_roll_s, self._serials = -math.inf, itertools.count(secrets.randbits(40))

    async def call_roll(self) -> None:
        """Nodes tell their counts at a roll call, which is rare while nobody is looking."""
        fleet, began_s = self._machine.membership, time.monotonic()
        if began_s < self._next_roll_s:
            return
        self._next_roll_s = began_s + max(_ROLL_INTERVAL_S, len(fleet.members) / _ROLL_NODES_PER_S)
        fleet.call_roll()
        self._journal.wake()
        while time.monotonic() < began_s + _ROLL_PATIENCE_S:
            if all(status.roll >= fleet.roll for status in fleet.statuses()):
                break
            await asyncio.sleep(0.01)

    async def rows(self, state: Incident, name: str | None) -> Json:
        name = name or next((node.name for node in state.nodes), "")
        if (episode := next((e for e in state.episodes if e.node == name), None)) is None:
            raise InputError(
                f"{repr(name) if name else 'no host'} kept no rows for incident {state.incident}: "
                "a host keeps only those of the faults that it finds itself"
            )
        rows = await self._ask(name, RowsWanted(state.watch, episode.number), SharedRows)
        values = np.frombuffer(rows.values, "<f8").reshape(-1, max(len(rows.columns), 1))
        times = None if rows.times_s is None else finite_or_none(rows.times_s)
        table = {"columns": rows.columns, "first_row": rows.first_row, "times": times}
        return {"node": name, **table, "rows": list(map(finite_or_none, values))}

    async def get_chart(self, request: web.Request) -> web.Response:
        query, name = request.query, request.query.get("host", "")
        fields = {**query, "key": next(self._serials), "columns": query.getall("column", [])}
        try:
            wanted = msgspec.convert(fields, ChartWanted, strict=False)
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        if name not in self._machine.membership.members:
            raise web.HTTPNotFound(text=f"{name} is not in the fleet\n")
        if wanted.watch not in self._machine.monitors:
            raise web.HTTPNotFound(text=f"{wanted.watch} is not watched\n")
        chart = await self._ask(name, wanted, SharedChart)
        evidence = chart.trace and to_json(evidence_of(chart.trace, wanted.watch, name, 0))
        return web.json_response(evidence, headers={"Cache-Control": "no-store"})

    async def _ask(self, name: str, ask: RowsWanted | ChartWanted, kind: type[_Answer]) -> _Answer:
        answers = asyncio.Queue[_Answer]()

        def hear(message: Message) -> None:
            if isinstance(message, kind) and (message.name, message.key) == (name, ask.key):
                answers.put_nowait(message)

        if not self._machine.membership.send_to(name, ask):
            raise InputError(f"{name} cannot be reached just now")
        self._machine.triage.listeners.append(hear)
        try:
            self._journal.wake()
            answer = await asyncio.wait_for(answers.get(), _PATIENCE_S)
        except TimeoutError:
            raise InputError(f"{name} did not answer in time") from None
        finally:
            self._machine.triage.listeners.remove(hear)
        if answer.refusal:
            raise InputError(f"{name}: {answer.refusal}")
        return answer
