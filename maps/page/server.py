"""The page's routes. Edits and imagery go by HTTP; results and progress by a web socket."""

import asyncio
import base64
import contextlib
import json
import os
import secrets
import struct
from collections.abc import AsyncIterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from aiohttp import WSMsgType, web
from shapely.geometry import mapping
from xstatic.pkg import leaflet  # type: ignore[import-untyped]

from eigenwatch.coordinator.web.assets import folder_route, page_routes
from eigenwatch.coordinator.web.server import HttpConfig, serve_http
from eigenwatch.maps.inputs import MapInputs
from eigenwatch.maps.labels.classes import Labels
from eigenwatch.maps.output.job import MapJob
from eigenwatch.maps.page.cache import cache_key
from eigenwatch.maps.page.editing import Editor
from eigenwatch.maps.page.imagery import BRIGHTNESS, Imagery
from eigenwatch.maps.page.session import Session
from eigenwatch.maps.queue.messages import View
from eigenwatch.maps.scene.pyramid import Tile
from eigenwatch.protocol.events import Json, to_json
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.system.errors import EigenwatchError

_STATIC = Path(__file__).parent / "static"
_MAX_MESSAGE_BYTES = 1_024
_STATUS_INTERVAL_S = 0.15
_MAX_TILES_ON_SCREEN = 16_384
_TILE_HEADER = struct.Struct("<4I")
"""Level, x, y and the short fingerprint. The packed layers follow, unless the tile is skipped."""
_SHORT = 0xFFFF_FFFF
"""As much of a fingerprint as the page needs to tell an old tile from a new one."""
_PLAN_CELLS = 96
_LISTED_FAILURES = 500
_SILENT_S = 5


@contextlib.asynccontextmanager
async def serve_page(session: Session) -> AsyncIterator[str]:
    """Serve inside the block, and give it the URL."""
    options = session.inputs.options
    http = HttpConfig(options.http, options.token, options.insecure)
    with contextlib.closing(Imagery(session.inputs)) as imagery:
        async with serve_http(http, _Routes(session, imagery).routes()) as url:
            yield url


class _Routes:
    def __init__(self, session: Session, imagery: Imagery) -> None:
        self._session, self._imagery = session, imagery
        self._run = secrets.token_hex(8)
        """A tab's edit is meant for the labels that it shows, which another run may not have."""

    def routes(self) -> list[web.AbstractRouteDef]:
        number = r"\d{1,9}"
        tile = f"{{level:{number}}}/{{x:{number}}}/{{y:{number}}}"
        bands = f"{{red:{number}}}-{{green:{number}}}-{{blue:{number}}}"
        return [
            *page_routes("map.html", _STATIC),
            folder_route("/map/static", _STATIC),
            folder_route("/map/leaflet", Path(leaflet.BASE_DIR)),
            web.get("/map/socket", self._socket),
            web.get(f"/map/imagery/{bands}/{{brightness:-?{number}}}/{tile}.png", self._picture),
            web.post("/map/{verb:edit|check|export}", self._act),
            web.get("/map/download", self._download),
            web.get("/map/download/{report:assessment}", self._download),
        ]

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(compress=False, max_msg_size=_MAX_MESSAGE_BYTES)
        await socket.prepare(request)
        greeting = _scene_state(self._session.inputs, self._imagery, self._run)
        await _Viewer(self._session, socket, _tab_of(request)).run(greeting)
        return socket

    async def _picture(self, request: web.Request) -> web.Response:
        asked = {name: int(value) for name, value in request.match_info.items()}
        tile = Tile(asked["level"], asked["x"], asked["y"])
        bands = asked["red"], asked["green"], asked["blue"]
        exists = self._session.inputs.pyramid.holds(tile) and max(bands) < self._imagery.bands
        if not exists or asked["brightness"] not in BRIGHTNESS:
            raise web.HTTPNotFound
        try:
            picture = await self._imagery.png(tile, bands, asked["brightness"])
        except EigenwatchError as error:
            raise web.HTTPInternalServerError(text=str(error)) from error
        # The page names this run in the address, so a picture never goes stale.
        headers = {"Cache-Control": "private, max-age=86400"}
        return web.Response(body=picture, content_type="image/png", headers=headers)

    async def _act(self, request: web.Request) -> web.Response:
        if request.query.get("run", self._run) != self._run:
            raise web.HTTPConflict(text="Not saved: the server has restarted. Try again")
        try:
            if request.match_info["verb"] == "edit":
                self._session.edit(json.loads(await request.read()), _tab_of(request))
                return web.Response(status=204)
            if request.match_info["verb"] == "check":
                await self._session.step_check(json.loads(await request.read()))
                return web.json_response(self._session.check.progress())
        except (EigenwatchError, ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        self._session.ask_for_export()
        return web.Response(status=202)

    async def _download(self, request: web.Request) -> web.FileResponse:
        export = self._session.export or {}
        if export.get("state") != "done" or (request.match_info and not export["report"]):
            raise web.HTTPNotFound(text="Export the map first.")
        path = Path(export["report"][-1] if request.match_info else export["path"])
        naming = f"attachment; filename*=UTF-8''{quote(os.fsencode(path.name))}"
        headers = {"Content-Disposition": naming, "Cache-Control": "no-store"}
        return web.FileResponse(path, headers=headers)


def _tab_of(request: web.Request) -> str:
    return request.query.get("tab", "")[:64]


class _Viewer:
    """One open page. Only what is due is noted, so a slow browser makes nothing pile up."""

    def __init__(self, session: Session, socket: web.WebSocketResponse, tab: str) -> None:
        self._session, self._socket, self._tab = session, socket, tab
        self._pyramid = session.inputs.pyramid
        self._on_screen: set[int] = set()
        self._due: dict[int, None] = {}
        self._has_news = asyncio.Event()
        self._labels: Labels | None = None
        self._weights = session.job.weights
        self._status: Json | None = None
        self._next_status_s = 0.0

    async def run(self, greeting: Json) -> None:
        self._session.viewers.add(self._hear)
        try:
            with contextlib.suppress(ConnectionError):
                await self._send(greeting)
                await first_to_finish(self._listen(), self._speak())
        finally:
            self._session.viewers.discard(self._hear)

    def _hear(self, tile: int | None) -> None:
        if tile is None:
            self._next_status_s = 0.0
        elif tile in self._on_screen:
            self._due[tile] = None
        else:
            return
        self._has_news.set()

    async def _listen(self) -> None:
        async for message in self._socket:
            if message.type is WSMsgType.TEXT:
                with contextlib.suppress(ValueError, RecursionError):
                    self._take(json.loads(message.data))

    async def _speak(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._has_news.clear()
            if loop.time() >= self._next_status_s:
                self._next_status_s = loop.time() + _STATUS_INTERVAL_S
                await self._send_state()
            for tile in list(self._due):
                del self._due[tile]
                await self._send_tile(tile)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), _STATUS_INTERVAL_S)

    def _take(self, message: Any) -> None:
        match message:
            case {"view": [int(), int(), int(), int(), int()] as view}:
                self._session.job.look_at(View(*(int(min(max(n, 0), 1 << 31)) for n in view)))
            case {"show": [int(), int(), int()] as at} if self._pyramid.holds(Tile(*at)):
                if len(self._on_screen) < _MAX_TILES_ON_SCREEN:
                    self._on_screen.add(number := self._pyramid.number(Tile(*at)))
                    self._hear(number)
            case {"hide": [int(), int(), int()] as at} if self._pyramid.holds(Tile(*at)):
                self._on_screen.discard(self._pyramid.number(Tile(*at)))

    async def _send_state(self) -> None:
        editor = self._session.editor
        if self._weights is not self._session.job.weights:  # some may now be skipped
            self._weights, self._due = self._session.job.weights, dict.fromkeys(self._on_screen)
        if editor.labels is not self._labels:
            self._labels = editor.labels
            await self._send(_labels_state(editor))
        if (status := _status_state(self._session, self._tab)) != self._status:
            self._status = status
            await self._send(status)

    async def _send(self, state: Json) -> None:
        await self._socket.send_str(json.dumps(state, default=to_json))

    async def _send_tile(self, number: int) -> None:
        job = self._session.job
        if stored := job.store.get(number) if job.weights[number] else (0, b""):
            fingerprint, layers = stored
            header = _TILE_HEADER.pack(*self._pyramid.tile(number), fingerprint & _SHORT)
            await self._socket.send_bytes(header + layers)


def _scene_state(inputs: MapInputs, imagery: Imagery, run: str) -> Json:
    pyramid, others = inputs.pyramid, len(inputs.rasters) - 1
    since = f", since {Path(before[0]).name}" if (before := inputs.options.before) else ""
    return {
        "kind": "scene",
        "run": run,
        "key": f"{cache_key(inputs.scene.replace(draft=False))}-{pyramid.tile_size}",
        "name": Path(inputs.rasters[0]).name + (f" and {others} more" if others else "") + since,
        "width": pyramid.width,
        "height": pyramid.height,
        "tileSize": pyramid.tile_size,
        "levels": pyramid.levels,
        "bands": imagery.names,
        "trueColour": imagery.true_colour,
        "focus": inputs.focus,
        "brightness": imagery.brightness,
        "warnings": inputs.warnings,
        "draft": inputs.scene.draft,
        "twoDates": bool(inputs.change),
        "learns": not inputs.options.function,
    }


def _labels_state(editor: Editor) -> Json:
    features = [
        {"type": "Feature", "id": e.id, "properties": {"code": e.code}, "geometry": mapping(shape)}
        for e in editor.labels.examples
        if not (shape := e.shape).is_empty
    ]
    return {
        "kind": "labels",
        "classes": editor.labels.classes,
        "examples": features,
        "smooth": editor.labels.smooth,
        "threshold": editor.labels.threshold,
        "fixed": editor.fixed,
        "file": str(editor.file.path),
    }


def _status_state(session: Session, tab: str) -> Json:
    job, owner, pyramid = session.job, session.job.owner, session.inputs.pyramid
    failures = islice(job.failed.items(), _LISTED_FAILURES)
    leased = owner.job_status.leased if owner.job_status and owner.waiting else ()
    undo, redo = session.editor.histories.get(tab, ((), ()))
    silent = "the coordinator does not answer" if owner.silent_s > _SILENT_S else None
    return {
        "kind": "status",
        "model": job.fingerprint & _SHORT,
        "draft": session.inputs.scene.draft,
        "reading": next(iter(session.unread), None),
        "training": session.training,
        "problem": None if session.unread else session.problem,
        "trouble": silent or owner.refusal,
        "done": job.total - owner.waiting if job.fingerprint else 0,
        "total": job.total,
        "workers": owner.job_status.workers if owner.job_status else None,
        "leased": [pyramid.tile(tile) for tile in leased if tile < pyramid.count],
        "failed": [[*pyramid.tile(tile), cause] for tile, cause in failures],
        "plan": _plan(job),
        "barren": session.folds.barren if session.folds else [],
        "accuracy": session.accuracy,
        "measures": session.measures,
        "check": session.check.progress(),
        "export": session.export,
        "canUndo": bool(undo),
        "canRedo": bool(redo),
    }


def _plan(job: MapJob) -> Json:
    """The full-resolution tiles, thinned to a small picture: 0 skipped, 1 waiting, 2 done."""
    pyramid = job.inputs.pyramid
    step = -(-max(pyramid.grids[0]) // _PLAN_CELLS)
    wanted = pyramid.plane(job.weights, 0)[::step, ::step] > 0
    cells = wanted * (1 + pyramid.plane(job.done.view(np.uint8), 0)[::step, ::step])
    encoded = base64.b64encode(cells.tobytes()).decode()
    return {"columns": cells.shape[1], "cellPixels": step * pyramid.tile_size, "cells": encoded}
