"""The JSON routes by which a person acts on incidents and baselines."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from aiohttp import web

from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.store.schema import field
from eigenwatch.coordinator.web.questions import ask
from eigenwatch.models.arrays import finite_or_none
from eigenwatch.protocol.events import Json, to_json
from eigenwatch.protocol.events.incidents import ANY, Evidence, Incident, Mute
from eigenwatch.protocol.events.processes import Notice
from eigenwatch.system.dates import iso_date
from eigenwatch.system.durations import parse_duration
from eigenwatch.system.errors import InputError
from eigenwatch.watches.host.messages import RowsWanted, SharedRows

_INCIDENT = "/api/incidents/{number:[0-9]{1,18}}"
_LONGEST_PATTERN = 1_000
_LONGEST_MUTE_DAYS = 366

_Stored = TypeVar("_Stored", Incident, Evidence)


class IncidentRoutes:
    def __init__(self, journal: Journal, wake: Callable[[], None]) -> None:
        self._journal, self._wake = journal, wake
        self._triage = journal.machine.triage
        self._incidents = self._triage.incidents

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/baseline", self._pin),
            web.get(_INCIDENT, self._get_incident),
            web.get(f"{_INCIDENT}/rows", self._get_rows),
            web.post(f"{_INCIDENT}/acknowledge", self._acknowledge),
            web.delete(f"{_INCIDENT}/acknowledge", self._acknowledge),
            web.post(f"{_INCIDENT}/mute", self._mute_incident),
            web.post(f"{_INCIDENT}/dismiss", self._dismiss),
            web.get("/api/mutes", self._get_mutes),
            web.post("/api/mutes", self._mute),
        ]

    async def _pin(self, request: web.Request) -> web.Response:
        pinned = self._triage.pin()  # first, since a survey makes the reporters anew
        for watch in self._journal.machine.survey_again():
            pinned.append(Notice(f"The present windows become the reference of {watch}"))
        if not pinned:
            raise web.HTTPConflict(
                text="there is no model of a covariance to pin, nor a --baseline current\n"
            )
        return await self._once_stored(list(map(to_json, pinned)))

    async def _get_incident(self, request: web.Request) -> web.Response:
        state = self._state(request)
        evidence = _latest(self._journal, Evidence, state.incident)
        return web.json_response(to_json(state) | {"evidence": evidence and to_json(evidence)})

    async def _acknowledge(self, request: web.Request) -> web.Response:
        state = self._incidents.acknowledge(self._open(request), request.method == "POST")
        return await self._once_stored(to_json(state))

    async def _mute_incident(self, request: web.Request) -> web.Response:
        try:
            mutes = self._incidents.mute_incident(self._open(request), self._until(request))
        except InputError as error:
            raise web.HTTPConflict(text=f"{error}\n") from None
        return await self._once_stored(list(map(to_json, mutes)))

    async def _dismiss(self, request: web.Request) -> web.Response:
        return await self._once_stored(to_json(self._triage.dismiss(self._state(request))))

    async def _get_mutes(self, request: web.Request) -> web.Response:
        return web.json_response(list(map(to_json, self._incidents.mutes)))

    async def _mute(self, request: web.Request) -> web.Response:
        node, column = (request.query.get(name, ANY) for name in ("node", "column"))
        if max(len(node), len(column)) > _LONGEST_PATTERN or not (node + column).isprintable():
            raise web.HTTPBadRequest(
                text=f"a pattern is up to {_LONGEST_PATTERN:,} printable characters\n"
            )
        if not (node and column):  # as from a shell's variable that is not set
            raise web.HTTPBadRequest(text="a pattern is empty; * matches everything\n")
        try:
            self._incidents.mute(mute := Mute(node, column, self._until(request)))
        except InputError as error:
            raise web.HTTPConflict(text=f"{error}\n") from None
        return await self._once_stored(to_json(mute))

    async def _get_rows(self, request: web.Request) -> web.Response:
        state = self._state(request)
        name = request.query.get("node") or next((node.name for node in state.nodes), "")
        episode = next((e for e in state.episodes if e.node == name), None)
        if episode is None:
            who = repr(name) if name else "no host"
            raise web.HTTPConflict(
                text=f"{who} kept no rows for incident {state.incident}: "
                "a host keeps only those of the faults that it finds itself\n"
            )
        wanted = RowsWanted(state.watch, episode.number)
        rows = await ask(self._journal.machine, self._wake, name, wanted, SharedRows)
        values = np.frombuffer(rows.values, "<f8").reshape(-1, max(len(rows.columns), 1))
        times = None if rows.times_s is None else finite_or_none(rows.times_s)
        table = {"columns": rows.columns, "first_row": rows.first_row, "times": times}
        return web.json_response({"node": name, **table, "rows": list(map(finite_or_none, values))})

    def _state(self, request: web.Request) -> Incident:
        number = int(request.match_info["number"])
        if (state := incident_state(self._journal, number)) is None:
            raise web.HTTPNotFound(text=f"there is no incident {number}\n")
        return state

    def _open(self, request: web.Request) -> int:
        if (state := self._state(request)).change == "closed":
            raise web.HTTPConflict(text=f"incident {state.incident} is already closed\n")
        return state.incident

    def _until(self, request: web.Request) -> str:
        text = request.query.get("for", "")
        duration_s = 0.0 if text == "0" else parse_duration(text[:100])
        if duration_s is None or duration_s > _LONGEST_MUTE_DAYS * 86_400:
            raise web.HTTPBadRequest(
                text=f"a mute lasts a time such as 30m or 2h, up to {_LONGEST_MUTE_DAYS}d, "
                f"or 0 to lift it; not {text[:40]!r}\n"
            )
        until = iso_date((self._triage.clock.calendar(None) or 0.0) + duration_s)
        assert until is not None
        return until

    async def _once_stored(self, answer: Json | list[Json]) -> web.Response:
        """The turn is the driver's, which stores its events before it does anything else."""
        self._wake()
        await asyncio.sleep(0)
        await self._journal.confirmed()
        return web.json_response(answer)


def incident_state(journal: Journal, number: int) -> Incident | None:
    states = journal.machine.triage.incidents.states()
    state = next((state for state in states if state.incident == number), None)
    return state or _latest(journal, Incident, number)


def _latest(journal: Journal, kind: type[_Stored], number: int) -> _Stored | None:
    store, newest = journal.store, "ORDER BY id DESC LIMIT 1"
    rows = store.select(f"kind = ? AND {field('incident')} = ? {newest}", (kind.kind(), number))
    return next((event for event in store.typed(list(rows)) if isinstance(event, kind)), None)
