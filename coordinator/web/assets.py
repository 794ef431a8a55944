"""The files that a browser loads."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

from eigenwatch.watches.kinds import kinds

STATIC = Path(__file__).parent / "static"
PANELS = "panels.js"
"""No file: it is every kind of watch's own script."""


def static_text(name: str) -> str:
    paths = [kind.panel for kind in kinds()] if name == PANELS else [STATIC / name]
    return "\n".join(path.read_text("utf-8") for path in paths if path)


def page_routes(page: str, folder: Path = STATIC) -> list[web.AbstractRouteDef]:
    """`folder/page` at `/`, and the files that all pages share under `/static/`."""
    return [web.get("/", _sender(folder, page)), folder_route("/static", STATIC)]


def folder_route(prefix: str, folder: Path) -> web.AbstractRouteDef:
    return web.get(f"{prefix}/{{file:.+}}", _sender(folder))


def _sender(
    folder: Path, fixed: str | None = None
) -> Callable[[web.Request], Awaitable[web.FileResponse]]:
    # Only what was there at the start is served, so no request can name a path.
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.*")}

    async def send(request: web.Request) -> web.FileResponse:
        path = files.get(fixed or request.match_info["file"])
        if path is None:
            raise web.HTTPNotFound
        return web.FileResponse(path, headers={"Cache-Control": "no-cache"})

    return send
