"""The commands that ask or tell a running coordinator. They import little, to answer at once."""

import contextlib
import csv
import json
import sys
from collections import deque
from datetime import datetime
from itertools import islice
from typing import Any

from eigenwatch.cli.options.common import DEFAULT_HTTP, JSON, TOKEN
from eigenwatch.cli.output.status import incident_line, mute_line, status_lines
from eigenwatch.http_client import HttpClient
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, argument, option, switch
from eigenwatch.system.times import iso_date

_NUMBER = argument("N", "The incident's number.", min=1, max=10**17)


class HttpOptions(OptionGroup):
    heading = "Reaching the coordinator"
    http: str = option("HOST:PORT", "Its HTTP address.", DEFAULT_HTTP)
    token: str | None = TOKEN

    def call(self, method: str, route: str, **query: Any) -> Any:
        return HttpClient(self.http, self.token).call(method, f"/api/{route}", **query)


def status(server: HttpOptions, as_json: bool = JSON) -> None:
    """Show the fleet's state, open incidents, watches and nodes.

        eigenwatch status --http 127.0.0.1:7480

    The dashboard, at that address, shows the same with charts.
    """
    answer = server.call("GET", "status", **({} if as_json else {"light": 1}))
    print(json.dumps(answer) if as_json else "\n".join(status_lines(answer)))


def alerts(
    server: HttpOptions,
    follow: bool = switch("Then show each as it comes.", flags="--follow -f"),
    last: int = option("N", "How many to show.", 20, min=0, max=10**9),
    kind: list[str] | None = option("KIND", "Only these, such as incident or warning. Repeats."),
    as_json: bool = JSON,
) -> None:
    """Show the latest incidents and other events.

        eigenwatch alerts --follow --kind incident

    Only an incident pages anybody. An event of the kind `alert` is routine: it says that a model
    was rebuilt.
    """
    from eigenwatch.api.client import Client
    from eigenwatch.cli.output.printer import print_event
    from eigenwatch.protocol.events import from_json
    from eigenwatch.watches.kinds import listed_events

    known = ["incident", *listed_events()]
    if unknown := [name for name in kind or () if name not in known]:
        raise InputError(f"the kind must be one of {', '.join(known)}, not {unknown[0]!r}")
    client, wanted = Client(server.http, token=server.token), set(kind or known)
    # Most member events are not shown, so they cannot help to find where to start.
    counting = list(wanted - {"member"})
    tail = server.call("GET", "events", kind=counting, last=last + 1) if counting else []
    newest = tail[0]["id"] if len(tail) > last else 0
    latest = deque[dict[str, Any]](maxlen=last)
    for event in client.events(*wanted, after=newest):
        newest = event["id"]
        latest.extend(filter(_is_news, [event]))
    for event in latest:
        print_event(as_json, from_json(event))
    if last and not as_json and "incident" in wanted:
        # Routine events soon push the opening of an incident out of the latest few.
        for state in server.call("GET", "status", light=1)["incidents"]:
            print(incident_line(state, "is open"), flush=True)
    if follow:
        # From the newest again, by which the client tells a restart that kept no state.
        coming = client.events(*wanted, after=max(newest - 1, 0), follow=True)
        with contextlib.suppress(KeyboardInterrupt):
            for event in filter(_is_news, islice(coming, bool(newest), None)):
                print_event(as_json, from_json(event))
    elif last and not latest:
        print("Nothing has been reported yet.", file=sys.stderr)


def _is_news(event: dict[str, Any]) -> bool:
    return event["event"] != "member" or event["change"] not in ("joined", "left")


def acknowledge(server: HttpOptions, number: int = _NUMBER) -> None:
    """Say that someone is on an incident.

        eigenwatch acknowledge 7

    Its updates stop, unless it grows much worse.
    """
    state = server.call("POST", f"incidents/{number}/acknowledge")
    print(f"Incident {number} is acknowledged: {state['text']}")


def dismiss(server: HttpOptions, number: int = _NUMBER) -> None:
    """Close an incident as no trouble.

        eigenwatch dismiss 7

    Its hosts learn not to page for the like.
    """
    state = server.call("POST", f"incidents/{number}/dismiss")
    print(f"Incident {number} is dismissed: {state['text']}")


def mute(
    server: HttpOptions,
    for_: str | None = option("DURATION", "Such as 2h. 0 lifts the mute.", flags="--for"),
    node: str = option("GLOB", "Only these nodes.", "*"),
    column: str = option("GLOB", "Only these columns.", "*"),
) -> None:
    """Tell nobody of some nodes or columns for a time.

        eigenwatch mute --node 'web-*' --for 2h

    With no options, it lists the mutes.
    """
    if for_ is not None:
        mutes = [server.call("POST", "mutes", node=node, column=column, **{"for": for_})]
    elif (node, column) != ("*", "*"):
        raise InputError("say how long the mute lasts, as in --for 2h")
    elif not (mutes := server.call("GET", "mutes")):
        print("Nothing is muted.")
    for one in mutes:
        print(mute_line(one | {"time": datetime.now().astimezone().isoformat()}))


def rows(
    server: HttpOptions,
    number: int = _NUMBER,
    node: str = option("NAME", "Default: the one most to blame.", ""),
) -> None:
    """Write a host's rows around an incident as CSV.

        eigenwatch rows 7 > rows.csv

    Its node needs --share-rows.
    """
    table = server.call("GET", f"incidents/{number}/rows", node=node)
    dated = zip(table["times"] or [None] * len(table["rows"]), table["rows"], strict=True)
    out = csv.writer(sys.stdout, lineterminator="\n")
    # A spreadsheet would take a name that begins with one of these for a formula.
    out.writerow(["row", "time", *("'" * (c[0] in "=+-@") + c for c in table["columns"])])
    for row, (time_s, values) in enumerate(dated, table["first_row"]):
        out.writerow([row, iso_date(time_s), *values])


def pin(server: HttpOptions) -> None:
    """Make the present the baseline.

        eigenwatch pin

    A covariance's present model becomes its baseline, and --baseline current is taken again.
    """
    from eigenwatch.cli.output.wording import words
    from eigenwatch.protocol.events import from_json

    for event in server.call("POST", "baseline"):
        print(*words(from_json(event)))


def forget(
    server: HttpOptions, name: str = argument("NAME", "A node, or a pattern like 'web-*'.")
) -> None:
    """Stop missing a node that will not come back.

        eigenwatch forget web-3

    Its incident closes, and the state is no longer degraded.
    """
    for forgotten in server.call("DELETE", "nodes", name=name)["names"]:
        print(f"{forgotten} is no longer missed")
