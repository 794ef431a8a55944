"""The page's routes. Edits and imagery go by HTTP; results and progress by a web socket."""

import asyncio
import contextlib
import json
import os
import secrets
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aiohttp import WSMsgType, web
from xstatic.pkg import leaflet  # type: ignore[import-untyped]

from eigenwatch.coordinator.web.assets import folder_route, page_routes
from eigenwatch.maps.labels.classes import Labels
from eigenwatch.maps.page.imagery import BRIGHTNESS, Imagery
from eigenwatch.maps.page.session import Session
from eigenwatch.maps.page.state import (
    check_state,
    labels_state,
    scene_state,
    short_fingerprint,
    status_state,
)
from eigenwatch.maps.queue.messages import View
from eigenwatch.maps.queue.pyramid import Tile
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.system.errors import EigenwatchError

_STATIC = Path(__file__).parent / "static"
_STATUS_INTERVAL_S = 0.15
_MAX_TILES_ON_SCREEN = 16_384
_MAX_MESSAGE_BYTES = 1_024
_TILE_HEADER = struct.Struct("<4I")
"""Level, x, y and the short fingerprint. The packed layers follow, unless the tile is skipped."""


class Page:
    def __init__(self, session: Session, imagery: Imagery) -> None:
        self._session = session
        self._imagery = imagery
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
            web.post("/map/edit", self._edit),
            web.post("/map/check", self._check),
            web.post("/map/export", self._export),
            web.get("/map/download", self._download),
            web.get("/map/download/{report:assessment}", self._download),
        ]

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(compress=False, max_msg_size=_MAX_MESSAGE_BYTES)
        await socket.prepare(request)
        viewer = _SocketViewer(self._session, socket, _tab_of(request))
        self._session.viewers.add(viewer)
        try:
            with contextlib.suppress(ConnectionError):
                await socket.send_json(
                    scene_state(self._session, self._imagery) | {"run": self._run}
                )
                await first_to_finish(viewer.listen(), viewer.speak())
        finally:
            self._session.viewers.discard(viewer)
        return socket

    async def _picture(self, request: web.Request) -> web.Response:
        asked = {name: int(value) for name, value in request.match_info.items()}
        tile = Tile(asked["level"], asked["x"], asked["y"])
        bands = asked["red"], asked["green"], asked["blue"]
        if not self._session.space.pyramid.holds(tile) or max(bands) >= len(self._imagery.names):
            raise web.HTTPNotFound
        if asked["brightness"] not in BRIGHTNESS:
            raise web.HTTPNotFound
        try:
            picture = await self._imagery.png(tile, bands, asked["brightness"])
        except EigenwatchError as error:
            raise web.HTTPInternalServerError(text=str(error)) from error
        # The page puts the scene's key in the address, so a picture never goes stale.
        headers = {"Cache-Control": "private, max-age=86400"}
        return web.Response(body=picture, content_type="image/png", headers=headers)

    async def _edit(self, request: web.Request) -> web.Response:
        with self._refusing(request):
            self._session.edit(json.loads(await request.read()), _tab_of(request))
        return web.Response(status=204)

    async def _check(self, request: web.Request) -> web.Response:
        with self._refusing(request):
            if (step := json.loads(await request.read())) == {"do": "start"}:
                await self._session.start_check()
            else:
                self._session.check(step)
        return web.json_response(check_state(self._session.space.checker))

    async def _export(self, request: web.Request) -> web.Response:
        with self._refusing(request):
            self._session.ask_for_export()
        return web.Response(status=202)

    @contextlib.contextmanager
    def _refusing(self, request: web.Request) -> Iterator[None]:
        if request.query.get("run", self._run) != self._run:
            raise web.HTTPConflict(text="Not saved: the server has restarted. Try again")
        try:
            yield
        except (EigenwatchError, ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=str(error)) from error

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


class _SocketViewer:
    """One open page. Only what is due is noted, so a slow browser makes nothing pile up."""

    def __init__(self, session: Session, socket: web.WebSocketResponse, tab: str) -> None:
        self._tab = tab
        self._session = session
        self._socket = socket
        self._pyramid = session.space.pyramid
        self._on_screen: set[int] = set()
        self._due: dict[int, None] = {}
        self._has_news = asyncio.Event()
        self._labels: Labels | None = None
        self._status: dict[str, Any] | None = None
        self._next_status_s = 0.0

    def tile_done(self, tile: int) -> None:
        if tile in self._on_screen:
            self._due[tile] = None
            self._has_news.set()

    def changed(self) -> None:
        self._next_status_s = 0.0
        self._has_news.set()

    async def listen(self) -> None:
        async for message in self._socket:
            if message.type is WSMsgType.TEXT:
                with contextlib.suppress(ValueError, RecursionError):
                    self._take(json.loads(message.data))

    async def speak(self) -> None:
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
                    self.tile_done(number)
            case {"hide": [int(), int(), int()] as at} if self._pyramid.holds(Tile(*at)):
                self._on_screen.discard(self._pyramid.number(Tile(*at)))

    async def _send_state(self) -> None:
        editor = self._session.space.editor
        if editor.labels is not self._labels:
            self._labels = editor.labels
            await self._socket.send_json(labels_state(editor))
        if (status := status_state(self._session, self._tab)) != self._status:
            self._status = status
            await self._socket.send_json(status)

    async def _send_tile(self, number: int) -> None:
        job = self._session.job
        if stored := job.store.get(number) if job.weights[number] else (0, b""):
            fingerprint, layers = stored
            header = _TILE_HEADER.pack(*self._pyramid.tile(number), short_fingerprint(fingerprint))
            await self._socket.send_bytes(header + layers)
