"""Where notifications go, and one attempt to reach there. A URL is a secret: none is ever shown."""

import contextlib
import hashlib
import os
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
from yarl import URL

from eigenwatch.protocol.transport.address import is_loopback
from eigenwatch.system.errors import InputError
from eigenwatch.system.urls import as_written

MOST_RECEIVERS = 16
_ALERTS_PATH = "/api/v2/alerts"
_BAD_BODY = (400, 413, 422)
_LONGEST_WAIT_S = 300
"""However long a receiver asks for: a page must not wait for hours."""


@dataclass(frozen=True, slots=True)
class Receiver:
    name: str
    """Its flag and its place among those given, such as `webhook-1`."""
    url: URL = field(repr=False)
    alertmanager: bool

    @property
    def fingerprint(self) -> str:
        """Of the URL's normal form, by which stores know what each receiver has been sent."""
        return hashlib.sha256(f"{self.alertmanager} {URL(str(self.url))}".encode()).hexdigest()


def receivers(webhooks: Sequence[str], alertmanagers: Sequence[str]) -> tuple[Receiver, ...]:
    if len(webhooks) + len(alertmanagers) > MOST_RECEIVERS:
        raise InputError(f"a coordinator notifies at most {MOST_RECEIVERS} receivers")
    found: dict[str, Receiver] = {}
    for flag, urls in (("webhook", webhooks), ("alertmanager", alertmanagers)):
        for number, text in enumerate(urls, start=1):
            name = f"{flag}-{number}"
            url = checked_url(text, name, _alerts_path if flag == "alertmanager" else str)
            receiver = Receiver(name, url, flag == "alertmanager")
            if (twin := found.setdefault(receiver.fingerprint, receiver)) is not receiver:
                raise InputError(f"{name} has the same URL as {twin.name}")
    return tuple(found.values())


def _alerts_path(path: str) -> str:
    return path.rstrip("/").removesuffix(_ALERTS_PATH) + _ALERTS_PATH


def checked_url(text: str, name: str, path: Callable[[str], str] = str) -> URL:
    with contextlib.suppress(ValueError):
        if len(text.split()) == 1:
            return as_written(text, path)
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
            wait_s = min(_asked_to_wait_s(answer.headers), _LONGEST_WAIT_S)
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


def _asked_to_wait_s(headers: Mapping[str, str]) -> float:
    """`Retry-After` is seconds or a date. That is by the receiver's clock, which `Date` shows."""
    wait = headers.get("Retry-After", "").strip()
    if wait.isascii() and wait.isdigit():
        return float(wait)
    until, now = _date(wait), _date(headers.get("Date", "")) or datetime.now(UTC)
    return max((until - now).total_seconds(), 0) if until else 0


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC)
