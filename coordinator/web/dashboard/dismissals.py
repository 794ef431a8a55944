"""A dismissal teaches hosts for good, so one from the page waits, and can be undone meanwhile."""

import asyncio
import time
from collections.abc import Callable

from aiohttp import web

from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.web.api import incident_state

GRACE_S = 20.0


class Dismissals:
    def __init__(self, journal: Journal, wake: Callable[[], None]) -> None:
        self._journal, self._wake = journal, wake
        self.due_s: dict[int, float] = {}
        """When each takes effect. A restart forgets them, which leaves their incidents standing."""

    def routes(self) -> list[web.RouteDef]:
        path = "/dashboard/dismissals/{number:[0-9]{1,18}}"
        return [web.post(path, self._begin), web.delete(path, self._undo)]

    async def run(self) -> None:
        while True:
            await asyncio.sleep(min(GRACE_S, 1))
            for number in [n for n, due_s in self.due_s.items() if due_s <= time.time()]:
                del self.due_s[number]
                if state := incident_state(self._journal, number):
                    self._journal.machine.triage.dismiss(state)
                    self._wake()

    async def _begin(self, request: web.Request) -> web.Response:
        if not incident_state(self._journal, number := int(request.match_info["number"])):
            raise web.HTTPNotFound(text=f"there is no incident {number}\n")
        return web.json_response(self.due_s.setdefault(number, time.time() + GRACE_S))

    async def _undo(self, request: web.Request) -> web.Response:
        self.due_s.pop(number := int(request.match_info["number"]), None)
        if (state := incident_state(self._journal, number)) and state.dismissed:
            raise web.HTTPConflict(text="the dismissal has already taken effect\n")
        return web.json_response(None)
