"""Where events go: JSON Lines for programs, or words and a progress bar for people."""

import contextlib
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime

from eigenwatch.cli.output.wording import words
from eigenwatch.protocol.events import Event, OnEvent, to_json
from eigenwatch.protocol.events.incidents import Incident
from eigenwatch.protocol.events.processes import (
    Listening,
    Log,
    MemberChanged,
    ReplayProgress,
    Summary,
)
from eigenwatch.system.phrases import counted

_STYLES = {"incident": "bold red", "warning": "bold yellow", "summary": "bold", "model": "bold"}
_ALERT_GAP_S = 60


def daemon_output(as_json: bool) -> OnEvent:
    """Plain lines, which suit a journal as well as a terminal."""

    def show(event: Event) -> None:
        if as_json and not isinstance(event, Log):
            print(json.dumps(to_json(event)), flush=True)
        elif lines := list(words(event)):
            when = datetime.fromisoformat(event.time) if event.time else datetime.now()
            headline = f"{when.astimezone():%Y-%m-%d %H:%M:%S}  {lines[0]}"
            stream = sys.stderr if isinstance(event, Log) else sys.stdout
            stream.write("\n    ".join((headline, *lines[1:])) + "\n")
            stream.flush()

    return show


def with_few_alerts(show: OnEvent, clock: Callable[[], float] = time.monotonic) -> OnEvent:
    """A busy fleet rebuilds several times a second, which would scroll its incidents away."""
    printed_s, said = -math.inf, False

    def thinned(event: Event) -> None:
        nonlocal printed_s, said
        if event.kind() != "alert":
            show(event)
        elif (now_s := clock()) - printed_s >= _ALERT_GAP_S:
            printed_s = now_s
            show(event)
        elif not said:
            said = True
            text = "Routine rebuilds are printed once a minute at most; `eigenwatch alerts` has all"
            show(Log(text))

    return thinned


@contextlib.contextmanager
def replay_output(as_json: bool, rows: list[int], step_rows: int) -> Iterator[OnEvent]:
    """`rows` holds the length of each node's input."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    people = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    # Printing through the bar's own console keeps the lines above it.
    bar_console = people if people.is_terminal and not as_json else Console(stderr=True)
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=bar_console,
        transient=True,
        redirect_stdout=False,
        disable=not bar_console.is_terminal or (as_json and people.is_terminal),
    )
    task = bar.add_task("Replaying", total=sum(rows))
    incidents = 0

    def show(event: Event) -> None:
        nonlocal incidents
        incidents += isinstance(event, Incident) and event.change == "opened"
        if isinstance(event, ReplayProgress):
            bar.update(task, completed=event.rows)
        elif isinstance(event, Listening | MemberChanged):
            pass  # a replay's members are its files
        elif as_json:
            print(json.dumps(to_json(event)), flush=True)
        elif lines := list(words(event)):
            if isinstance(event, Summary):
                lines.insert(1, f"{'opened':8} {counted(incidents, 'incident')}")
            row = min((event.step or 0) * step_rows, max(rows))
            place = f"Row {row:,}  " * bool(row)
            if event.time:
                place = f"{datetime.fromisoformat(event.time):%Y-%m-%d %H:%M:%S}  "
            people.print(place + lines[0], style=_STYLES.get(event.kind()))
            for line in lines[1:]:
                people.print(f"    {line}")

    with contextlib.nullcontext() if bar.disable else bar:
        yield show
