"""Where notifications go, and one attempt to reach there. A URL is a secret: none is ever shown."""

import hashlib
import os
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from yarl import URL

from eigenwatch.protocol.transport.address import is_loopback
from eigenwatch.system.errors import InputError

MOST_RECEIVERS = 16
_ALERTS_PATH = "/api/v2/alerts"
_BAD_BODY = (400, 413, 422)


@dataclass(frozen=True, slots=True)
class Receiver:
    name: str
    """Its flag and its place among those given, such as `webhook-1`."""
    url: URL = field(repr=False)
    alertmanager: bool

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.alertmanager} {self.url}".encode()).hexdigest()


def receivers(webhooks: Sequence[str], alertmanagers: Sequence[str]) -> tuple[Receiver, ...]:
    if len(webhooks) + len(alertmanagers) > MOST_RECEIVERS:
        raise InputError(f"a coordinator notifies at most {MOST_RECEIVERS} receivers")
    found: dict[str, Receiver] = {}
    for flag, urls in (("webhook", webhooks), ("alertmanager", alertmanagers)):
        for number, text in enumerate(urls, start=1):
            name = f"{flag}-{number}"
            url = checked_url(text, name)
            if flag == "alertmanager":
                path = url.raw_path.rstrip("/").removesuffix(_ALERTS_PATH) + _ALERTS_PATH
                url = url.with_path(path, encoded=True).with_query(url.query)
            receiver = Receiver(name, url, flag == "alertmanager")
            if (twin := found.setdefault(receiver.fingerprint, receiver)) is not receiver:
                raise InputError(f"{name} has the same URL as {twin.name}")
    return tuple(found.values())


def checked_url(text: str, name: str) -> URL:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.port and len(text.split()) == 1:
            return url
    except ValueError:
        pass
    raise InputError(f"{name} needs a URL like http://HOST:PORT/PATH or https://HOST/PATH")


@dataclass(frozen=True, slots=True)
class Failure:
    cause: str
    bad_body: bool = False
    """Whether the receiver objected to this message, and might take the next."""
    retry_after_s: float = 0.0


def open_client(receiver: Receiver, timeout_s: float) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(total=timeout_s),
        headers={"User-Agent": "eigenwatch"},
        trust_env=not is_loopback(receiver.url.host or ""),  # proxies
    )


async def post(
    client: aiohttp.ClientSession, receiver: Receiver, body: Any, headers: dict[str, str]
) -> Failure | None:
    """The library's messages and the receiver's answer may quote the URL, so both are dropped."""
    try:
        request = client.post(receiver.url, json=body, headers=headers, allow_redirects=False)
        async with request as answer:
            if 200 <= answer.status < 300:
                return None
            wait = answer.headers.get("Retry-After", "")
            wait_s = float(wait) if wait.isascii() and wait.isdigit() else 0.0
            return Failure(f"HTTP {answer.status}", answer.status in _BAD_BODY, wait_s)
    except TimeoutError:
        return Failure("no answer in time")
    except (aiohttp.ClientSSLError, ssl.SSLError):
        return Failure("TLS failed; is its certificate trusted?")
    except aiohttp.ClientConnectorDNSError:
        return Failure("its host name does not resolve")
    except OSError as error:
        return Failure(os.strerror(error.errno) if error.errno else "the connection failed")
    except (aiohttp.ClientError, ValueError) as error:
        return Failure(type(error).__name__)
