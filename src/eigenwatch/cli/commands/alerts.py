"""`eigenwatch alerts`."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Annotated

from typer import Option

from eigenwatch.cli.options.common import HttpOptions, Json
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.output.wording import open_incident
from eigenwatch.http_client import HttpClient
from eigenwatch.protocol.events import Json as JsonEvent
from eigenwatch.protocol.events import from_json
from eigenwatch.system.errors import EigenwatchError, InputError

_KINDS = (
    "incident",
    "alert",
    "verdict",
    "drifted",
    "recovered",
    "member",
    "warning",
    "notice",
    "mute",
)
_WAIT_S = 30
_RETRY_S = 1


def alerts(
    server: HttpOptions,
    follow: Annotated[bool, Option("--follow", "-f", help="Then show each as it comes.")] = False,
    last: Annotated[int, Option(metavar="N", min=0, max=10**9, help="How many to show.")] = 20,
    kind: Annotated[
        list[str] | None,
        Option("--kind", metavar="KIND", help=f"Only these, of {', '.join(_KINDS)}. Repeats."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a running coordinator's latest incidents, alerts, verdicts and warnings."""
    if unknown := [name for name in kind or () if name not in _KINDS]:
        raise InputError(f"the kind must be one of {', '.join(_KINDS)}, not {unknown[0]!r}")
    client, kinds = server.client(), kind or _KINDS
    reader, show = _Reader(client, kinds), daemon_output(as_json)
    latest = reader.latest(last)
    for event in latest:
        show(from_json(event))
    if last and not as_json and "incident" in kinds:
        # Routine alerts soon push the opening of an incident out of the latest few.
        for state in client.call("GET", "/api/status")["incidents"]:
            print(open_incident(state), flush=True)
    if follow:
        with contextlib.suppress(KeyboardInterrupt):
            for event in reader.follow():
                show(from_json(event))
    elif last and not latest:
        print("Nothing has been reported yet.", file=sys.stderr)


class _Reader:
    def __init__(self, client: HttpClient, kinds: Sequence[str]) -> None:
        self._client = client
        self._kinds = list(dict.fromkeys(kinds))
        self._newest: JsonEvent = {"id": 0}

    def latest(self, count: int) -> Sequence[JsonEvent]:
        # Most member events are not shown, so they cannot help to find where to start.
        counted = [kind for kind in self._kinds if kind != "member"]
        tail = self._get(kind=counted, last=count + 1) if counted else []
        if len(tail) > count:
            self._newest = tail[0]
        news: deque[JsonEvent] = deque(maxlen=count)
        while page := self._next_page(wait_s=0):
            news.extend(filter(_is_news, page))
        return news

    def follow(self) -> Iterator[JsonEvent]:
        while True:
            try:
                yield from filter(_is_news, self._next_page(_WAIT_S))
            except InputError:
                raise
            except EigenwatchError as error:
                print(f"{error}; trying again", file=sys.stderr)
                self._reconnect()
                print("The coordinator is back.", file=sys.stderr)

    def _next_page(self, wait_s: int) -> list[JsonEvent]:
        page = self._get(after=self._newest["id"], kind=self._kinds, wait=wait_s)
        self._newest = page[-1] if page else self._newest
        return page

    def _reconnect(self) -> None:
        while True:
            try:
                same = self._get(after=max(self._newest["id"] - 1, 0), limit=1)
            except InputError:
                raise
            except EigenwatchError:
                time.sleep(_RETRY_S)
                continue
            if same != [self._newest]:
                self._newest = {"id": 0}  # it kept no state, so its ids have begun again
            return

    def _get(self, **query: object) -> list[JsonEvent]:
        page: list[JsonEvent] = self._client.call("GET", "/api/events", **query)
        return page


def _is_news(event: JsonEvent) -> bool:
    return event["event"] != "member" or event["change"] not in ("joined", "left")


COMMANDS = (alerts,)
