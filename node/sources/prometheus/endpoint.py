"""One HTTP address that the user named, read within limits. It follows no redirect or proxy."""

import base64
import contextlib
import http.client
import socket
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlencode

from yarl import URL

from eigenwatch.node.sources import Scraping
from eigenwatch.protocol import limits
from eigenwatch.system.errors import EigenwatchError, InputError


class FetchError(EigenwatchError):
    """Its message is the cause alone, and holds no secret."""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    content_type: str
    body: bytes


class Endpoint:
    def __init__(self, url: str, scraping: Scraping) -> None:
        timeout_s, token, token_file = scraping.timeout_s, scraping.token, scraping.token_file
        try:
            self._url = URL(url)
            if self._url.scheme not in ("http", "https") or not self._url.host:
                raise ValueError
        except ValueError:
            raise InputError("the address of metrics looks like http://HOST:PORT/PATH") from None
        if sum(map(bool, (token, token_file, self._url.user))) > 1:
            raise InputError("give one of --scrape-token, --scrape-token-file and USER:PASSWORD@")
        if not 0 < timeout_s <= limits.MAX_WAIT_S:
            raise InputError(f"the scrape timeout must be 0 to {limits.MAX_WAIT_S:,} seconds")
        self._timeout_s, self._token, self._token_file = timeout_s, token, token_file
        self.name = str(self._url.with_user(None).with_query(None))
        """For messages: without the password, or a query that might hold one."""
        try:
            self._authorization()
        except FetchError as error:
            raise InputError(str(error)) from None

    def get(self, accept: str, most_bytes: int, route: str = "", **query: object) -> Response:
        url = self._url
        path = url.raw_path.rstrip("/") + route if route else url.raw_path
        asked = "&".join(filter(None, (url.raw_query_string, urlencode(query))))
        headers = {"Accept": accept, "User-Agent": "eigenwatch", **self._authorization()}
        with self._connected() as connection:
            connection.request("GET", f"{path}?{asked}".removesuffix("?"), headers=headers)
            with connection.getresponse() as response:
                body = response.read(most_bytes + 1)
                if len(body) > most_bytes:
                    raise FetchError(f"its answer is over the limit of {most_bytes >> 20} MB")
                if response.length:
                    raise FetchError("its answer was cut short")
        if response.status in (401, 403):
            raise FetchError(
                f"HTTP {response.status}; it needs the right --scrape-token, or USER:PASSWORD@"
            )
        if 300 <= response.status < 400:
            raise FetchError(f"HTTP {response.status}; give the address that it redirects to")
        return Response(response.status, response.getheader("Content-Type", ""), body)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[http.client.HTTPConnection]:
        """A socket's timeout is for each read, so a timer cuts off an answer that trickles."""
        secure = self._url.scheme == "https"
        kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        connection = kind(str(self._url.raw_host), self._url.port, timeout=self._timeout_s)
        late, sockets = threading.Event(), list[socket.socket]()

        def cut_off() -> None:
            late.set()
            for each in sockets:
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self._timeout_s, cut_off)
        timer.daemon = True
        try:
            connection.connect()
            sockets.append(connection.sock)
            timer.start()
            yield connection
        except TimeoutError:
            late.set()
        except (OSError, http.client.HTTPException) as error:
            if not late.is_set():
                cause = getattr(error, "strerror", None) or f"a broken answer: {error!r:.100}"
                raise FetchError(cause) from error
        finally:
            timer.cancel()
            connection.close()
            if late.is_set():
                raise FetchError(f"no whole answer within {self._timeout_s:g} seconds")

    def _authorization(self) -> dict[str, str]:
        if self._url.user:
            pair = f"{self._url.user}:{self._url.password or ''}".encode()
            return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
        token = self._token
        if self._token_file:  # read each time, since such tokens are rotated
            try:
                token = self._token_file.read_text("utf-8-sig", "replace").strip()
            except OSError as error:
                raise FetchError(f"cannot read {self._token_file}: {error.strerror}") from error
        if token and not (token.isascii() and token.isprintable()):
            raise FetchError("a scrape token is one line of ASCII")
        return {"Authorization": f"Bearer {token}"} if token else {}
