"""The JSON routes under `/api/`: the status, the history, and a person's commands."""

import asyncio
import fnmatch
import itertools
import math
import secrets
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import msgspec
import numpy as np
from aiohttp import web

from eigenwatch.coordinator.fleet.member import Presence
from eigenwatch.coordinator.fleet.status import node_states, traffic
from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.coordinator.notify.notifier import Notifier
from eigenwatch.coordinator.store.database import PAGE_EVENTS
from eigenwatch.coordinator.store.encoding import StoredEvent, light_json
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.store.schema import OF_INCIDENTS, field
from eigenwatch.models.arrays import finite_or_none
from eigenwatch.protocol.events import HeavyEvent, Json, MemberChanged, Notice, to_json
from eigenwatch.protocol.incidents import ANY, Evidence, Incident, Mute
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.system.errors import InputError
from eigenwatch.system.times import iso_date, parse_duration
from eigenwatch.watches.host.conditions import evidence_of
from eigenwatch.watches.host.messages import ChartWanted, RowsWanted, SharedChart, SharedRows
from eigenwatch.watches.kinds import gist

NUMBER = "{number:[0-9]{1,18}}"
_LONGEST_PATTERN = 1_000
_LONGEST_MUTE_DAYS = 366
_LONGEST_WAIT_S = 60
_MOST_KINDS = 32

_Stored = TypeVar("_Stored", Incident, Evidence)

_PATIENCE_S = 8
_ROLL_INTERVAL_S, _ROLL_NODES_PER_S, _ROLL_PATIENCE_S = 2.0, 20, 0.25
_Answer = TypeVar("_Answer", SharedRows, SharedChart)


class Api:
    def __init__(self, journal: Journal, notifiers: Sequence[Notifier] = ()) -> None:
        self.journal, self.notifiers, self.questions = journal, notifiers, Questions(journal)
        self._machine, self._store = journal.machine, journal.store
        self._triage, self._incidents = journal.machine.triage, journal.machine.triage.incidents

    def routes(self) -> list[web.RouteDef]:
        incident = f"/api/incidents/{NUMBER}"
        return [
            web.get("/api/status", self._get_status),
            web.get("/api/events", self._get_events),
            web.delete("/api/nodes", self._forget),
            web.post("/api/baseline", self._pin),
            web.get(incident, self._get_incident),
            web.get(f"{incident}/rows", self._get_rows),
            web.post(f"{incident}/acknowledge", self._acknowledge),
            web.delete(f"{incident}/acknowledge", self._acknowledge),
            web.post(f"{incident}/mute", self._mute_incident),
            web.post(f"{incident}/dismiss", self._dismiss),
            web.get("/api/mutes", self._get_mutes),
            web.post("/api/mutes", self._mute),
        ]

    def incident(self, number: int) -> Incident | None:
        state = next((s for s in self._incidents.states() if s.incident == number), None)
        return state or self._latest(Incident, number)

    def named(self, request: web.Request) -> Incident:
        if (state := self.incident(number := int(request.match_info["number"]))) is None:
            raise web.HTTPNotFound(text=f"there is no incident {number}\n")
        return state

    async def _get_status(self, request: web.Request) -> web.Response:
        await self.questions.call_roll()
        body = status(self._machine, "light" in request.query) | {"stopped": self._store.stopped()}
        return await asyncio.to_thread(json_answer, body)

    async def _get_events(self, request: web.Request) -> web.Response:
        light, last = "light" in request.query, "last" in request.query
        after, kinds = _count(request, "after", 0), request.query.getall("kind", [])[:_MOST_KINDS]
        limit = _count(request, "last" if last else "limit", PAGE_EVENTS)
        wait_s = 0 if last else min(_count(request, "wait", 0), _LONGEST_WAIT_S)
        read = partial(self._store.stored, after, kinds, limit, last, light)
        page = await self.journal.next_of(read, wait_s)
        form = StoredEvent.light if light else StoredEvent.whole
        # On a thread, since a wide model's eigenvectors are derived as it is read.
        return await asyncio.to_thread(lambda: json_answer(list(map(form, page))))

    async def _forget(self, request: web.Request) -> web.Response:
        """A name that a node bears is never read as a pattern."""
        name = request.query.get("name", "")[:_LONGEST_PATTERN]
        membership = self._machine.membership
        members, missing = membership.members, set(membership.named(Presence.MISSING))
        known = sorted({node["name"] for node in self._store.stopped()} | members.keys())
        if not (matching := [name] if name in known else fnmatch.filter(known, name)):
            raise web.HTTPNotFound(text=f"there is no node named {name!r}\n")
        if not (gone := [node for node in matching if node in missing or node not in members]):
            raise InputError(f"{name!r} is not missing: stop it, or revoke its key")
        for node in gone:
            if node in members:
                membership.forget(node, "removed")
            else:
                self._machine.emit(MemberChanged(node, "removed"))
        return await self._once_stored({"removed": name, "names": gone})

    async def _pin(self, request: web.Request) -> web.Response:
        pinned = self._triage.pin()  # first, since a survey makes the reporters anew
        for watch in self._machine.survey_again():
            pinned.append(Notice(f"The present windows become the reference of {watch}"))
        if not pinned:
            raise InputError("there is no model to pin, nor a --baseline current")
        return await self._once_stored(pinned)

    async def _get_incident(self, request: web.Request) -> web.Response:
        state = self.named(request)
        return json_answer(to_json(state) | {"evidence": self._latest(Evidence, state.incident)})

    async def _get_rows(self, request: web.Request) -> web.Response:
        return json_answer(
            await self.questions.rows(self.named(request), request.query.get("node"))
        )

    async def _acknowledge(self, request: web.Request) -> web.Response:
        state = self._incidents.acknowledge(self._open(request), request.method == "POST")
        return await self._once_stored(state)

    async def _mute_incident(self, request: web.Request) -> web.Response:
        held = [entry.condition for entry in self._incidents.rows[self._open(request)].lasting()]
        return await self._once_stored(self._incidents.mutes.add_for(held, self._until(request)))

    async def _dismiss(self, request: web.Request) -> web.Response:
        return await self._once_stored(self._triage.dismiss(self.named(request)))

    async def _get_mutes(self, request: web.Request) -> web.Response:
        return json_answer(self._incidents.mutes.in_force)

    async def _mute(self, request: web.Request) -> web.Response:
        node, column = (request.query.get(name, ANY) for name in ("node", "column"))
        if max(len(node), len(column)) > _LONGEST_PATTERN or not (node + column).isprintable():
            limit = f"{_LONGEST_PATTERN:,} printable characters"
            raise web.HTTPBadRequest(text=f"a pattern is up to {limit}\n")
        if not (node and column):  # as from a shell's variable that is not set
            raise web.HTTPBadRequest(text="a pattern is empty; * matches everything\n")
        mute = Mute(node, column, self._until(request))
        return await self._once_stored(self._incidents.mutes.add(mute))

    def _open(self, request: web.Request) -> int:
        if (state := self.named(request)).change == "closed":
            raise InputError(f"incident {state.incident} is already closed")
        return state.incident

    def _latest(self, kind: type[_Stored], number: int) -> _Stored | None:
        clauses = (
            f"{OF_INCIDENTS} AND kind = ? AND {field('incident')} = ? ORDER BY id DESC LIMIT 1"
        )
        found = self._store.typed(kind, self._store.select(clauses, (kind.kind(), number)))
        return next(iter(found), None)

    def _until(self, request: web.Request) -> str:
        text = request.query.get("for", "")
        duration_s = 0.0 if text == "0" else parse_duration(text[:100])
        if duration_s is None or duration_s > _LONGEST_MUTE_DAYS * 86_400:
            raise web.HTTPBadRequest(
                text=f"a mute lasts a time such as 30m or 2h, up to {_LONGEST_MUTE_DAYS}d, "
                f"or 0 to lift it; not {text[:40]!r}\n"
            )
        return str(iso_date((self._triage.clock.calendar(None) or 0.0) + duration_s))

    async def _once_stored(self, body: object) -> web.Response:
        """The turn is the driver's, which stores its events before it does anything else."""
        self.journal.wake()
        await asyncio.sleep(0)
        await self.journal.confirmed()
        return json_answer(body)


def status(machine: CoordinatorMachine, light: bool = False) -> dict[str, Any]:
    """In the light form, models come without their matrices."""
    as_json, monitors = light_json if light else to_json, machine.monitors.values()
    watches = [
        {
            "name": monitor.watch.name,
            "group": monitor.watch.group or None,
            "kind": monitor.watch.tag,
            "strategy": monitor.watch.strategy.tag,
            "window": None if monitor.watch.span_s else monitor.watch.window,
            "window_s": monitor.watch.span_s,
            "epoch": monitor.epoch,
            "collections": monitor.collections,
            "rebuilds": monitor.rebuilds,
            "answer": as_json(monitor.announcement) if monitor.announcement else None,
            "text": gist(monitor.announcement),
        }
        for monitor in monitors
    ]
    models = (m.announcement for m in monitors if isinstance(m.announcement, HeavyEvent))
    return {
        "role": "active",
        "state": machine.state,
        "missing": sorted(machine.membership.named(Presence.MISSING)),
        "nodes": node_states(machine),
        "model": next(map(as_json, models), None),
        "watches": watches,
        "traffic": traffic(machine),
        "incidents": machine.triage.incidents.states(),
        "mutes": machine.triage.incidents.mutes.in_force,
    }


def json_answer(body: object) -> web.Response:
    data = msgspec.json.encode(body, enc_hook=lambda array: array.tolist())
    headers = {"Content-Type": "application/json; charset=utf-8", "Cache-Control": "no-store"}
    return web.Response(body=data, headers=headers)


def _count(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise web.HTTPBadRequest(text=f"{name} must be a whole number\n")
    return int(text)


class Questions:
    """Asking the hosts on a person's behalf. Their answers are passed on, and never stored."""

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
