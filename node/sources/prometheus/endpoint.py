"""One HTTP address that the user named, read within limits. It follows no redirect or proxy."""

import asyncio
import base64
import os
from typing import Any

import aiohttp
from yarl import URL

from eigenwatch.node.sources import Scraping
from eigenwatch.protocol import limits
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.urls import as_written

_LONGEST_URL = 6_000
"""Proxies refuse much longer ones, so such a query is posted."""

Answer = tuple[aiohttp.ClientResponse, bytearray]


class FetchError(EigenwatchError):
    """Its message is the cause alone, and holds no secret."""


class Unwelcome(FetchError):
    """The address or the token is wrong, so to try again will not help."""


class Endpoint:
    def __init__(self, url: str, scraping: Scraping) -> None:
        try:
            self._url, self._scraping = as_written(url), scraping
        except ValueError:
            raise InputError("the address of metrics looks like http://HOST:PORT/PATH") from None
        if sum(map(bool, (scraping.token, scraping.token_file, self._url.user))) > 1:
            raise InputError("give one of --scrape-token, --scrape-token-file and USER:PASSWORD@")
        if not 0 < scraping.timeout_s <= limits.MAX_WAIT_S:
            raise InputError(f"the scrape timeout must be 0 to {limits.MAX_WAIT_S:,} seconds")
        self.timeout_s = scraping.timeout_s
        self.name = str(self._url.with_user(None).with_query(None))
        """For messages: without the password, or a query that might hold one."""
        try:
            self._authorization()
        except FetchError as error:
            raise InputError(str(error)) from None

    def get(self, accept: str, most_bytes: int, route: str = "", **query: object) -> Answer:
        """Call it from a thread that runs no event loop."""
        url, form = self._url.with_user(None), {name: str(value) for name, value in query.items()}
        if route:
            url = as_written(str(url), lambda path: path.rstrip("/") + route)
            if len(str(whole := url.extend_query(form))) <= _LONGEST_URL:
                url, form = whole, {}
        headers = {"Accept": accept, "User-Agent": "eigenwatch", **self._authorization()}
        try:
            return asyncio.run(self._fetch(url, form, headers, most_bytes))
        except TimeoutError:
            raise FetchError(f"no whole answer within {self.timeout_s:g} seconds") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise FetchError(_cause_of(error)) from error

    async def _fetch(self, url: URL, form: Any, headers: Any, most_bytes: int) -> Answer:
        method, timeout = "POST" if form else "GET", aiohttp.ClientTimeout(self.timeout_s)
        async with aiohttp.request(
            method, url, data=form or None, headers=headers, timeout=timeout, allow_redirects=False
        ) as got:
            status, body = f"HTTP {got.status}", bytearray()
            if got.status in (401, 403):
                raise Unwelcome(f"{status}; it needs the right --scrape-token, or USER:PASSWORD@")
            if 300 <= got.status < 400:
                raise Unwelcome(f"{status}; give the address that it redirects to")
            async for data in got.content.iter_any():
                body += data
                if len(body) > most_bytes:
                    raise FetchError(f"its answer is over the limit of {most_bytes >> 20} MB")
            return got, body

    def _authorization(self) -> dict[str, str]:
        if self._url.user:
            pair = f"{self._url.user}:{self._url.password or ''}".encode()
            return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
        token = self._scraping.token
        if path := self._scraping.token_file:  # read each time, since such tokens are rotated
            try:
                token = path.read_text("utf-8-sig", "replace").strip()
            except OSError as error:
                raise FetchError(f"cannot read {path}: {error.strerror}") from error
        if token and not (token.isascii() and token.isprintable()):
            raise FetchError("a scrape token is one line of ASCII")
        return {"Authorization": f"Bearer {token}"} if token else {}


def _cause_of(error: Exception) -> str:
    """aiohttp's own messages may quote the address, with its query."""
    cause = getattr(error, "os_error", None) or getattr(error, "certificate_error", error)
    if isinstance(cause, ConnectionError) and cause.errno:
        return os.strerror(cause.errno)
    if isinstance(error, aiohttp.ClientPayloadError):
        return "its answer was cut short"
    return getattr(cause, "strerror", None) or f"a broken answer: {type(error).__name__}"
