"""The dashboard's page, and the one route that feeds it. That route is not a public interface."""

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from aiohttp import web

from eigenwatch.coordinator.fleet.counts import Counts
from eigenwatch.coordinator.fleet.status import node_states
from eigenwatch.coordinator.fleet.summary import traffic
from eigenwatch.coordinator.notify.notifier import Notifier
from eigenwatch.coordinator.store.encoding import StoredEvent
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.web.assets import PANELS, page_routes, static_text
from eigenwatch.coordinator.web.dashboard.charts import chart_route
from eigenwatch.coordinator.web.dashboard.dismissals import Dismissals
from eigenwatch.coordinator.web.dashboard.history import (
    VERSION,
    DashboardHistory,
    describe,
    row_bytes,
)
from eigenwatch.protocol.events import to_json
from eigenwatch.protocol.transport.driver import first_to_finish

_NOTE = "dashboard"
_LAST_ALIVE = "last alive"
_ALIVE_INTERVAL_S = 10
_SAVE_INTERVAL_S = 300
_REST_PER_WORK = 4
_HEAVY_BYTES = 17_000
_PAGE_EVENTS = 50
"""Small, so that catching up never keeps the coordinator from its nodes for long."""


class Dashboard:
    def __init__(
        self,
        journal: Journal,
        notifiers: Sequence[Notifier],
        counts: Counts,
        caption: str,
        wake: Callable[[], None],
    ) -> None:
        self._journal = journal
        self._machine = journal.machine
        self._notifiers = notifiers
        self._counts = counts
        self._caption, self._wake = caption, wake
        self._dismissals = Dismissals(journal, wake)
        saved = journal.store.note(_NOTE)
        usable = saved and saved["history"]["version"] == VERSION
        self._history = DashboardHistory(saved["history"] if usable else None)
        self._after: int = saved["after"] if usable else 0
        self._run = secrets.token_hex(4)
        if alive_s := journal.store.note(_LAST_ALIVE):
            self._history.add_outage(alive_s, time.time())
            self._save()

    def routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get(f"/static/{PANELS}", self._get_panels),
            *page_routes("dashboard.html"),
            web.get("/dashboard/data", self._get_data),
            chart_route(self._machine, self._wake),
            *self._dismissals.routes(),
        ]

    async def follow(self) -> None:
        """Keep the history up with the store, and save it so that a restart need not reread all."""
        await first_to_finish(self._keep_up(), self._note_alive(), self._dismissals.run())

    async def _keep_up(self) -> None:
        saved, save_at_s = self._after, time.monotonic() + _SAVE_INTERVAL_S
        while True:
            page = await self._journal.next_stored(self._after, (), _SAVE_INTERVAL_S, _PAGE_EVENTS)
            began_s = time.monotonic()
            # On a thread, since a model's eigenvectors are derived as it is read.
            for event in await asyncio.to_thread(self._journal.store.typed, _worth_drawing(page)):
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
                self._journal.store.commit(notes={_LAST_ALIVE: time.time()})
                await asyncio.sleep(_ALIVE_INTERVAL_S)
        except asyncio.CancelledError:
            self._journal.store.commit(notes={_LAST_ALIVE: time.time()})
            raise

    def _save(self) -> None:
        note = {"after": self._after, "history": self._history.kept}
        self._journal.store.commit(notes={_NOTE: note})

    async def _get_panels(self, request: web.Request) -> web.Response:
        return web.Response(text=static_text(PANELS), content_type="text/javascript")

    async def _get_data(self, request: web.Request) -> web.Response:
        await self._counts.freshen()
        watches = self._machine.fleet.settings.watches
        described = [
            describe(monitor.watch)
            | {"answered": bool(monitor.answer), "empty": monitor.empty and not monitor.collecting}
            for monitor in self._machine.monitors.values()
        ]
        data: dict[str, Any] = {
            "run": self._run,
            "after": self._after,
            "dismissing": self._dismissals.due_s,
            "caption": self._caption,
            "end": time.time(),
            "state": self._machine.state,
            "nodes": node_states(self._machine),
            "stopped": self._journal.store.stopped(),
            "watches": described,
            "open": self._machine.triage.incidents.open(),
            "mutes": list(map(to_json, self._machine.triage.incidents.mutes)),
            "traffic": {**traffic(self._machine), "row_bytes": row_bytes(watches)},
            "failing": [notifier.receiver.name for notifier in self._notifiers if notifier.failing],
        }
        run, _, after = request.query.get("have", "").partition("-")
        known = int(after[:18]) if run == self._run and after.isdecimal() else -1
        if known != self._after:
            data["history"] = self._history.since(known)
        return web.json_response(data, headers={"Cache-Control": "no-store"})


def _worth_drawing(page: list[StoredEvent]) -> list[StoredEvent]:
    """Of a watch's heavy events that came close together, such as wide models, only the last."""
    wide = [stored.fields for stored in page if len(stored.matrix or b"") > _HEAVY_BYTES]
    last = {fields["watch"]: fields["id"] for fields in wide}
    passed_over = {fields["id"] for fields in wide} - set(last.values())
    return [stored for stored in page if stored.fields["id"] not in passed_over]
