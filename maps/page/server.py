"""The page's routes. Edits and imagery go by HTTP; results and progress by a web socket."""

import contextlib
import json
import os
import secrets
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from xstatic.pkg import leaflet  # type: ignore[import-untyped]

from eigenwatch.coordinator.web.assets import folder_route, page_routes
from eigenwatch.coordinator.web.server import HttpConfig, serve_http
from eigenwatch.maps.page.imagery import BRIGHTNESS, Imagery
from eigenwatch.maps.page.session import Session
from eigenwatch.maps.page.socket import Viewer, scene_state
from eigenwatch.maps.scene.pyramid import Tile
from eigenwatch.system.errors import EigenwatchError

_STATIC = Path(__file__).parent / "static"
_MAX_MESSAGE_BYTES = 1_024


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
        greeting = scene_state(self._session.inputs, self._imagery) | {"run": self._run}
        await Viewer(self._session, socket, _tab_of(request)).run(greeting)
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
        # The page puts the scene's key in the address, so a picture never goes stale.
        headers = {"Cache-Control": "private, max-age=86400"}
        return web.Response(body=picture, content_type="image/png", headers=headers)

    async def _edit(self, request: web.Request) -> web.Response:
        with self._refusing(request):
            self._session.edit(json.loads(await request.read()), _tab_of(request))
        return web.Response(status=204)

    async def _check(self, request: web.Request) -> web.Response:
        with self._refusing(request):
            await self._session.step_check(json.loads(await request.read()))
        return web.json_response(self._session.check.progress())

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
