"""`eigenwatch status` and `eigenwatch alerts`."""

import contextlib
import json
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from eigenwatch.api.client import Client
from eigenwatch.cli.options.common import DEFAULT_HTTP, Json, Token
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.output.wording import open_incident, scoring
from eigenwatch.http_client import HttpClient
from eigenwatch.protocol.events import from_json
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option, switch
from eigenwatch.system.phrases import counted
from eigenwatch.watches.kinds import kinds, listed_events

_MOST_NAMED = 10
_MEANINGS = {
    "ok": "the promise holds for every node",
    "checking": "a collection is under way",
    "warming": "not every node is counted yet",
    "degraded": "the promise covers only the nodes that are ok",
}
_KINDS = ("incident", *listed_events())


@dataclass(frozen=True, kw_only=True)
class HttpOptions(OptionGroup):
    heading = "Reaching the coordinator"
    http: str = option("HOST:PORT", "Its HTTP address.", DEFAULT_HTTP)
    token: Token = None

    def client(self) -> Client:
        return Client(self.http, token=self.token)

    def call(self, method: str, route: str, **query: Any) -> Any:
        return HttpClient(self.http, self.token).call(method, route, **query)


def status(server: HttpOptions, as_json: Json = False) -> None:
    """Show the fleet's state, open incidents, watches and nodes.

        eigenwatch status --http 127.0.0.1:7480

    The dashboard, at that address, shows the same with charts.
    """
    answer = server.call("GET", "/api/status", **({} if as_json else {"light": 1}))
    print(json.dumps(answer) if as_json else "\n".join(_describe(answer)))


def alerts(
    *,
    follow: bool = switch("Then show each as it comes.", flags="--follow -f"),
    last: int = option("N", "How many to show.", 20, min=0, max=10**9),
    kind: list[str] | None = option("KIND", f"Only these, of {', '.join(_KINDS)}. Repeats."),
    as_json: Json = False,
    server: HttpOptions,
) -> None:
    """Show the latest incidents and other events.

        eigenwatch alerts --follow --kind incident

    Only an incident pages anybody. An event of the kind `alert` is routine: it says that a model
    was rebuilt.
    """
    if unknown := [name for name in kind or () if name not in _KINDS]:
        raise InputError(f"the kind must be one of {', '.join(_KINDS)}, not {unknown[0]!r}")
    client, wanted, show = server.client(), set(kind or _KINDS), daemon_output(as_json)
    # Most member events are not shown, so they cannot help to find where to start.
    counting = list(wanted - {"member"})
    tail = server.call("GET", "/api/events", kind=counting, last=last + 1) if counting else []
    newest = tail[0]["id"] if len(tail) > last else 0
    latest = deque[dict[str, Any]](maxlen=last)
    for event in client.events(*wanted, after=newest):
        newest = event["id"]
        latest.extend(filter(_is_news, [event]))
    for event in latest:
        show(from_json(event))
    if last and not as_json and "incident" in wanted:
        # Routine events soon push the opening of an incident out of the latest few.
        for state in server.call("GET", "/api/status", light=1)["incidents"]:
            print(open_incident(state), flush=True)
    if follow:
        # From the newest again, by which the client tells a restart that kept no state.
        coming = client.events(*wanted, after=max(newest - 1, 0), follow=True)
        with contextlib.suppress(KeyboardInterrupt):
            for event in filter(_is_news, islice(coming, bool(newest), None)):
                show(from_json(event))
    elif last and not latest:
        print("Nothing has been reported yet.", file=sys.stderr)


def _is_news(event: dict[str, Any]) -> bool:
    return event["event"] != "member" or event["change"] not in ("joined", "left")


def _describe(answer: dict[str, Any]) -> Iterator[str]:
    yield f"{answer['state']}: {_MEANINGS[answer['state']]}"
    yield from map(open_incident, answer["incidents"])
    if answer["missing"]:
        yield f"missing: {', '.join(answer['missing'])}"
    if stopped := answer.get("stopped"):
        named = [f"{node['name']} (since {node['since'][:16]}Z)" for node in stopped[:_MOST_NAMED]]
        more = f" and {len(stopped) - _MOST_NAMED} more" if stopped[_MOST_NAMED:] else ""
        yield f"stopped: {', '.join(named)}{more}"
    if not answer["watches"]:
        yield "no watch is configured"
    for watch in answer["watches"]:
        yield f"watch {watch['name']}: {_in_words(watch['answer'])}, epoch {watch['epoch']}"
    sent = answer["traffic"]
    yield (
        f"traffic: {counted(sent['messages'], 'message')} ({sent['bytes']:,} bytes), "
        f"{sent['overhead_messages']:,} for joining and liveness, "
        f"{sent['dropped_messages']:,} dropped"
    )
    below: dict[str | None, list[dict[str, Any]]] = {}
    for node in reversed(answer["nodes"]):
        below.setdefault(node["parent"], []).append(node)
    unvisited = [(1, node) for node in below.get(None, [])]
    yield "nodes:" if unvisited else "nodes: none yet"
    while unvisited:
        depth, node = unvisited.pop()
        unvisited += [(depth + 1, child) for child in below.get(node["name"], [])]
        read = f"{counted(node['rows'], 'row'):>17}, {node['skipped_rows']:,} skipped"
        yield f"{'  ' * depth + node['name']:30} {node['state']:8} {read}"
        yield from ("  " * (depth + 1) + text for text in node["troubles"])
        if node["scoring"] is False:
            yield f"{'  ' * (depth + 1)}not scoring yet: {scoring(node)}"


def _in_words(answer: dict[str, Any] | None) -> str:
    if answer is None:
        return "no answer yet"
    usual = f"a model of {counted(answer['rows'], 'row')}" if "rows" in answer else "answered"
    return next(filter(None, (kind.gist(answer) for kind in kinds())), usual)
