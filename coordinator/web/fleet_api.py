"""The JSON routes for the status, the history and the members."""

import asyncio
import fnmatch
from collections.abc import Callable

import msgspec
from aiohttp import web

from eigenwatch.coordinator.fleet.counts import Counts
from eigenwatch.coordinator.fleet.membership import Presence
from eigenwatch.coordinator.fleet.status import status
from eigenwatch.coordinator.store.database import PAGE_EVENTS
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.protocol.events import to_json
from eigenwatch.protocol.events.processes import MemberChanged
from eigenwatch.system.errors import EigenwatchError

_LONGEST_WAIT_S = 60
_MOST_KINDS = 32
_LONGEST_PATTERN = 1_000


def fleet_routes(journal: Journal, counts: Counts, wake: Callable[[], None]) -> list[web.RouteDef]:
    machine, store = journal.machine, journal.store

    async def get_status(request: web.Request) -> web.Response:
        await counts.freshen()
        incidents = machine.triage.incidents
        mutes = list(map(to_json, incidents.mutes))
        more = {"incidents": incidents.open(), "mutes": mutes, "stopped": store.stopped()}
        answer = status(machine, "light" in request.query) | more
        return await _json(lambda: answer)

    async def get_events(request: web.Request) -> web.Response:
        after, kinds = _count(request, "after", 0), request.query.getall("kind", [])[:_MOST_KINDS]
        light = "light" in request.query
        try:
            if "last" in request.query:
                page = store.stored(after, kinds, _count(request, "last", 0), True, light)
            else:
                wait_s = min(_count(request, "wait", 0), _LONGEST_WAIT_S)
                limit = _count(request, "limit", PAGE_EVENTS)
                page = await journal.next_stored(after, kinds, wait_s, limit, light)
        except EigenwatchError as error:
            raise web.HTTPInternalServerError(text=f"{error}\n") from None
        return await _json(lambda: [stored.light() if light else stored.whole() for stored in page])

    async def delete_nodes(request: web.Request) -> web.Response:
        """A name that a node bears is never read as a pattern."""
        name, members = request.query.get("name", "")[:_LONGEST_PATTERN], machine.membership.members
        stopped = {node["name"] for node in store.stopped()}
        known = sorted(stopped | members.keys())
        if not (matching := [name] if name in known else fnmatch.filter(known, name)):
            raise web.HTTPNotFound(text=f"there is no node named {name!r}\n")
        gone = [n for n in matching if n not in members or members[n].presence is Presence.MISSING]
        if not gone:
            raise web.HTTPConflict(text=f"{name!r} is not missing: stop it, or revoke its key\n")
        for node in gone:
            if node in members:
                machine.membership.forget(node, "removed")
            else:
                machine.emit(MemberChanged(node, "removed"))
        wake()
        return await _json(lambda: {"removed": name, "names": gone})

    return [
        web.get("/api/status", get_status),
        web.get("/api/events", get_events),
        web.delete("/api/nodes", delete_nodes),
    ]


async def _json(make: Callable[[], object]) -> web.Response:
    """On a thread, since a wide model's eigenvectors are derived as it is read."""
    body = await asyncio.to_thread(lambda: msgspec.json.encode(make(), enc_hook=float))
    return web.Response(body=body, content_type="application/json", charset="utf-8")


def _count(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise web.HTTPBadRequest(text=f"{name} must be a whole number\n")
    return int(text)
