"""The commands by which a person acts on a running coordinator."""

import csv
import sys
from datetime import datetime
from typing import Annotated

from typer import Argument

from eigenwatch.cli.commands.status import HttpOptions
from eigenwatch.cli.output.wording import words
from eigenwatch.protocol.events import from_json
from eigenwatch.protocol.events.incidents import ANY
from eigenwatch.system.dates import iso_date
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import option

Number = Annotated[int, Argument(metavar="N", min=1, max=10**17, help="The incident's number.")]


def acknowledge(number: Number, server: HttpOptions) -> None:
    """Say that someone is on an incident.

        eigenwatch acknowledge 7

    Its updates stop, unless it grows much worse.
    """
    print(f"Incident {number} is acknowledged: {server.client().acknowledge(number)['text']}")


def dismiss(number: Number, server: HttpOptions) -> None:
    """Close an incident as no trouble.

        eigenwatch dismiss 7

    Its hosts learn not to page for the like.
    """
    print(f"Incident {number} is dismissed: {server.client().dismiss(number)['text']}")


def mute(
    *,
    for_: str | None = option("DURATION", "Such as 2h. 0 lifts the mute.", flags="--for"),
    node: str = option("GLOB", "Only these nodes.", ANY),
    column: str = option("GLOB", "Only these columns.", ANY),
    server: HttpOptions,
) -> None:
    """Tell nobody of some nodes or columns for a time.

        eigenwatch mute --node 'web-*' --for 2h

    With no options, it lists the mutes.
    """
    client = server.client()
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
    *,
    node: str | None = option("NAME", "Default: the one most to blame."),
    server: HttpOptions,
) -> None:
    """Write a host's rows around an incident as CSV.

        eigenwatch rows 7 > rows.csv

    Its node needs --share-rows.
    """
    table = server.client().rows(number, node=node)
    times = table["times"] or [None] * len(table["rows"])
    out = csv.writer(sys.stdout, lineterminator="\n")
    # A spreadsheet would take a name that begins with one of these for a formula.
    out.writerow(["row", "time", *("'" * (c[0] in "=+-@") + c for c in table["columns"])])
    for row, (time_s, values) in enumerate(
        zip(times, table["rows"], strict=True), table["first_row"]
    ):
        out.writerow([row, iso_date(time_s), *values])


def pin(server: HttpOptions) -> None:
    """Make the present the baseline.

        eigenwatch pin

    A covariance's present model becomes its baseline, and --baseline current is taken again.
    """
    for event in server.call("POST", "/api/baseline"):
        print(*words(from_json(event)))


def forget(
    name: Annotated[str, Argument(metavar="NAME", help="A node, or a pattern like 'web-*'.")],
    server: HttpOptions,
) -> None:
    """Stop missing a node that will not come back.

        eigenwatch forget web-3

    Its incident closes, and the state is no longer degraded.
    """
    for forgotten in server.call("DELETE", "/api/nodes", name=name)["names"]:
        print(f"{forgotten} is no longer missed")
