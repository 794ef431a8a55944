"""`eigenwatch acknowledge`, `dismiss`, `mute` and `rows`."""

import csv
import sys
from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from eigenwatch.api.client import Client
from eigenwatch.cli.options.common import HttpOptions
from eigenwatch.cli.output.wording import words
from eigenwatch.protocol.events import from_json
from eigenwatch.protocol.events.incidents import ANY
from eigenwatch.system.dates import iso_date
from eigenwatch.system.errors import InputError

Number = Annotated[int, Argument(metavar="N", min=1, max=10**17, help="The incident's number.")]


def acknowledge(number: Number, server: HttpOptions) -> None:
    """Say that someone is on an incident, and stop its updates unless its priority rises."""
    print(f"Incident {number} is acknowledged: {_client(server).acknowledge(number)['text']}")


def dismiss(number: Number, server: HttpOptions) -> None:
    """Close an incident as no trouble. Its hosts learn not to page for the like."""
    print(f"Incident {number} is dismissed: {_client(server).dismiss(number)['text']}")


def mute(
    server: HttpOptions,
    node: Annotated[str, Option(metavar="GLOB", help="Only these nodes.")] = ANY,
    column: Annotated[str, Option(metavar="GLOB", help="Only these columns.")] = ANY,
    for_: Annotated[
        str | None, Option("--for", metavar="DURATION", help="Such as 2h. 0 lifts the mute.")
    ] = None,
) -> None:
    """Send no notifications of some incidents for a time. With no options, list the mutes."""
    client = _client(server)
    if for_ is not None:
        mutes = [client.mute(for_, node=node, column=column)]
    elif (node, column) != (ANY, ANY):
        raise InputError("say how long the mute lasts, as in --for 2h")
    elif not (mutes := client.mutes()):
        print("Nothing is muted.")
    for event in map(from_json, mutes):
        print(*words(event.replace(time=datetime.now().astimezone().isoformat())))


def rows(
    number: Number,
    server: HttpOptions,
    node: Annotated[
        str | None, Option(metavar="NAME", help="Default: the one most to blame.")
    ] = None,
) -> None:
    """Write a host's rows around an incident as CSV. Its node needs --share-rows."""
    table = _client(server).rows(number, node=node)
    times = table["times"] or [None] * len(table["rows"])
    out = csv.writer(sys.stdout, lineterminator="\n")
    # A spreadsheet would take a name that begins with one of these for a formula.
    out.writerow(["row", "time", *("'" * (c[0] in "=+-@") + c for c in table["columns"])])
    for row, (time_s, values) in enumerate(
        zip(times, table["rows"], strict=True), table["first_row"]
    ):
        out.writerow([row, iso_date(time_s), *values])


def _client(server: HttpOptions) -> Client:
    return Client(server.http, token=server.token)


COMMANDS = (acknowledge, dismiss, mute, rows)
