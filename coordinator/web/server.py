"""The one HTTP server, and the guard in front of every route."""

import contextlib
import hmac
import os
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote, urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from eigenwatch.protocol.transport.address import is_loopback, split_address
from eigenwatch.system.errors import EigenwatchError, InputError

MAX_BODY_BYTES = 16 << 20
_SHORTEST_TOKEN = 16
_HEALTH = "/healthz"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


@dataclass(frozen=True, slots=True)
class HttpConfig:
    address: str
    """HOST:PORT. Port 0 takes a free one."""
    token: str | None = None
    insecure: bool = False
    any_port: bool = False
    """Whether a free port will do if this one is taken."""

    def __post_init__(self) -> None:
        if not (is_loopback(self.host_and_port[0]) or self.token or self.insecure):
            raise InputError(f"serving HTTP on {self.address} needs --token, or else --insecure")
        if self.token is not None and len(self.token) < _SHORTEST_TOKEN:
            raise InputError(f"the token needs at least {_SHORTEST_TOKEN} characters")

    @property
    def host_and_port(self) -> tuple[str, int]:
        try:
            return split_address(f"tcp://{self.address}")
        except InputError:
            raise InputError(f"{self.address!r} is not an address like 127.0.0.1:7480") from None


@contextlib.asynccontextmanager
async def serve_http(
    config: HttpConfig, routes: Iterable[web.AbstractRouteDef]
) -> AsyncIterator[str]:
    """Serve inside the block, and give it the URL."""
    middlewares = web.middleware(partial(_guard, config)), _explain
    app = web.Application(middlewares=middlewares, client_max_size=MAX_BODY_BYTES)
    app.add_routes([web.get(_HEALTH, _get_health), *routes])
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        host, port = config.host_and_port
        for choice in (port, 0):
            try:
                await web.TCPSite(runner, host, choice).start()
                break
            except OSError as error:
                if not (choice and config.any_port):
                    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
                    raise InputError(f"cannot serve HTTP on {config.address}: {cause}") from error
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def _get_health(request: web.Request) -> web.Response:
    """It shares the loop with all else, so an answer shows that the process is working."""
    return web.Response(text="ok\n")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except EigenwatchError as error:
        return web.Response(status=409 if isinstance(error, InputError) else 500, text=f"{error}\n")


async def _guard(config: HttpConfig, request: web.Request, handler: Handler) -> web.StreamResponse:
    def is_token(offered: str | None) -> bool:
        return hmac.compare_digest((offered or "").encode(errors="replace"), (token or "").encode())

    token = config.token
    if request.path == _HEALTH:
        return await handler(request)
    try:
        host = urlsplit(f"//{request.host}")
        origin = urlsplit(request.headers.get("Origin", f"//{request.host}")).netloc
        cookie = f"eigenwatch-{host.port}"  # cookies ignore ports
    except ValueError:
        raise web.HTTPBadRequest(text="The Host or Origin is malformed.\n") from None
    # A page that rebinds its own name to this address has no token, so a token settles it.
    if not token and is_loopback(config.host_and_port[0]) and not is_loopback(host.hostname or ""):
        raise web.HTTPForbidden(text="Without a token, only loopback names are served.\n")
    if origin != request.host:
        raise web.HTTPForbidden(text="Requests from other sites are refused.\n")
    if token is None:
        return await handler(request)
    # A token is pasted as it is, so its "+" is no space and its "&" ends nothing.
    pasted = request.rel_url.raw_query_string.partition("token=")[2]
    if any(map(is_token, (request.query.get("token"), pasted, unquote(pasted)))):
        # Keep the token out of the address bar and the history.
        onward = web.HTTPSeeOther("/" + request.rel_url.raw_path.lstrip("/\\"))
        onward.set_cookie(cookie, token, httponly=True, samesite="Lax")
        raise onward
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not (is_token(bearer) or is_token(request.cookies.get(cookie))):
        text = "Send the token as 'Authorization: Bearer TOKEN', or open /?token=TOKEN.\n"
        raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
    return await handler(request)
