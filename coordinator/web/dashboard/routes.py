"""The dashboard's page, and the routes that feed it, which are not a public interface."""

import asyncio
import secrets
import time
from datetime import datetime
from functools import partial
from typing import Any

from aiohttp import web

from eigenwatch.coordinator.fleet.status import node_states, traffic
from eigenwatch.coordinator.store.encoding import StoredEvent
from eigenwatch.coordinator.web.api import NUMBER, Api, json_answer
from eigenwatch.coordinator.web.assets import PANELS, page_routes, static_text
from eigenwatch.coordinator.web.dashboard.history import (
    VERSION,
    DashboardHistory,
    describe,
    row_bytes,
)
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.transport.driver import first_to_finish

GRACE_S = 20.0
"""A dismissal teaches hosts for good, so one from the page waits, and can be undone meanwhile."""
_NOTE = "dashboard"
_LAST_ALIVE = "last alive"
_ALIVE_INTERVAL_S = 10
_SAVE_INTERVAL_S = 300
_REST_PER_WORK = 4
_HEAVY_BYTES = 17_000
_PAGE_EVENTS = 50
"""Small, so that catching up never keeps the coordinator from its nodes for long."""


class Dashboard:
    def __init__(self, api: Api, caption: str = "") -> None:
        self._api, self._caption = api, caption
        self._journal = api.journal
        self._machine = api.journal.machine
        self._store = api.journal.store
        self._dismissing: dict[int, float] = {}
        """When each takes effect. A restart forgets them, which leaves their incidents standing."""
        saved = self._store.note(_NOTE)
        usable = saved and saved["history"]["version"] == VERSION
        self._history = DashboardHistory(saved["history"] if usable else None)
        self._after: int = saved["after"] if usable else 0
        self._run = secrets.token_hex(4)
        if alive_s := self._store.note(_LAST_ALIVE):
            self._history.add_outage(alive_s, time.time())
            self._save()

    def routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get(f"/static/{PANELS}", self._get_panels),
            *page_routes("dashboard.html"),
            web.get("/dashboard/data", self._get_data),
            web.get("/dashboard/chart", self._api.questions.get_chart),
            web.post(f"/dashboard/dismissals/{NUMBER}", self._dismiss),
            web.delete(f"/dashboard/dismissals/{NUMBER}", self._undo),
        ]

    async def follow(self) -> None:
        """Keep the history up with the store, and save it so that a restart need not reread all."""
        await first_to_finish(self._keep_up(), self._note_alive(), self._dismiss_when_due())

    async def _keep_up(self) -> None:
        saved, save_at_s = self._after, time.monotonic() + _SAVE_INTERVAL_S
        while True:
            read = partial(self._store.stored, self._after, limit=_PAGE_EVENTS)
            page, began_s = await self._journal.next_of(read, _SAVE_INTERVAL_S), time.monotonic()
            # On a thread, since a model's eigenvectors are derived as it is read.
            for event in await asyncio.to_thread(self._store.typed, Event, _worth_drawing(page)):
                self._history.add(event, datetime.fromisoformat(event.time or "").timestamp())
            self._after = page[-1].fields["id"] if page else self._after
            if saved != self._after and time.monotonic() >= save_at_s:
                self._save()
                saved, save_at_s = self._after, time.monotonic() + _SAVE_INTERVAL_S
            await asyncio.sleep(min(_REST_PER_WORK * (time.monotonic() - began_s), 1))

    async def _note_alive(self) -> None:
        """So that the next coordinator knows how long there was none."""
        try:
            while True:
                self._store.commit(notes={_LAST_ALIVE: time.time()})
                await asyncio.sleep(_ALIVE_INTERVAL_S)
        except asyncio.CancelledError:
            self._store.commit(notes={_LAST_ALIVE: time.time()})
            raise

    async def _dismiss_when_due(self) -> None:
        while True:
            await asyncio.sleep(min(GRACE_S, 1))
            for number in [n for n, due_s in self._dismissing.items() if due_s <= time.time()]:
                del self._dismissing[number]
                if state := self._api.incident(number):
                    self._machine.triage.dismiss(state)
                    self._journal.wake()

    async def _dismiss(self, request: web.Request) -> web.Response:
        number = self._api.named(request).incident
        return web.json_response(self._dismissing.setdefault(number, time.time() + GRACE_S))

    async def _undo(self, request: web.Request) -> web.Response:
        self._dismissing.pop((state := self._api.named(request)).incident, None)
        if state.dismissed:
            raise web.HTTPConflict(text="the dismissal has already taken effect\n")
        return web.json_response(None)

    def _save(self) -> None:
        self._store.commit(notes={_NOTE: {"after": self._after, "history": self._history.kept}})

    async def _get_panels(self, request: web.Request) -> web.Response:
        return web.Response(text=static_text(PANELS), content_type="text/javascript")

    async def _get_data(self, request: web.Request) -> web.Response:
        await self._api.questions.call_roll()
        watches = self._machine.fleet.settings.watches
        described = [
            describe(monitor.watch)
            | {"answered": bool(monitor.answer), "empty": monitor.empty and not monitor.collecting}
            for monitor in self._machine.monitors.values()
        ]
        data: dict[str, Any] = {
            "run": self._run,
            "after": self._after,
            "dismissing": self._dismissing,
            "caption": self._caption,
            "end": time.time(),
            "state": self._machine.state,
            "nodes": node_states(self._machine),
            "watches": described,
            "stopped": self._store.stopped(),
            "open": self._machine.triage.incidents.states(),
            "mutes": self._machine.triage.incidents.mutes.in_force,
            "traffic": {**traffic(self._machine), "row_bytes": row_bytes(watches)},
            "failing": [one.receiver.name for one in self._api.notifiers if one.failing],
        }
        run, _, after = request.query.get("have", "").partition("-")
        known = int(after[:18]) if run == self._run and after.isdecimal() else -1
        if known != self._after:
            data["history"] = self._history.since(known)
        return json_answer(data)  # not on a thread, since the history goes on changing


def _worth_drawing(page: list[StoredEvent]) -> list[StoredEvent]:
    """Of a watch's heavy events that came close together, such as wide models, only the last."""
    wide = [stored.fields for stored in page if len(stored.matrix or b"") > _HEAVY_BYTES]
    last = {fields["watch"]: fields["id"] for fields in wide}
    passed_over = {fields["id"] for fields in wide} - set(last.values())
    return [stored for stored in page if stored.fields["id"] not in passed_over]
