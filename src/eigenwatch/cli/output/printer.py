"""Where events go: JSON Lines for programs, or words and a progress bar for people."""

import contextlib
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from eigenwatch.cli.output.wording import words
from eigenwatch.protocol.events import (
    Event,
    Listening,
    Log,
    MemberChanged,
    OnEvent,
    ReplayProgress,
    to_json,
)
from eigenwatch.protocol.incidents import Incident
from eigenwatch.system.phrases import counted

_STYLES = {"incident": "bold red", "warning": "bold yellow", "summary": "bold", "model": "bold"}


def print_event(as_json: bool, event: Event) -> None:
    """Plain lines, which suit a journal as well as a terminal."""
    if as_json and not isinstance(event, Log):
        print(json.dumps(to_json(event)), flush=True)
    elif lines := "\n    ".join(words(event)):
        when = datetime.fromisoformat(event.time) if event.time else datetime.now()
        stream = sys.stderr if isinstance(event, Log) else sys.stdout
        print(f"{when.astimezone():%Y-%m-%d %H:%M:%S}  {lines}\n", end="", file=stream, flush=True)


def daemon_output(as_json: bool, clock: Callable[[], float] = time.monotonic) -> OnEvent:
    return partial(print_event, True) if as_json else _thinned(partial(print_event, False), clock)


def _thinned(show: OnEvent, clock: Callable[[], float]) -> OnEvent:
    """A busy fleet rebuilds several times a second, which would scroll its incidents away."""
    next_alert_s, said, headline = -math.inf, False, ""

    def thinned(event: Event) -> None:
        nonlocal next_alert_s, said, headline
        if isinstance(event, Incident):
            before, headline = headline, next(words(event))
            if not (event.quiet and headline == before):
                show(event)
        elif event.kind() != "alert":
            show(event)
        elif (now_s := clock()) >= next_alert_s:
            next_alert_s = now_s + 60
            show(event)
        elif not said:
            said = True
            show(Log("Most routine rebuilds are left out; --json and `eigenwatch alerts` have all"))

    return thinned


@contextlib.contextmanager
def replay_output(as_json: bool, rows: list[int], step_rows: int) -> Iterator[OnEvent]:
    """`rows` holds the length of each node's input."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    people = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    # Printing through the bar's own console keeps the lines above it.
    bar_console = people if people.is_terminal and not as_json else Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=bar_console, transient=True, redirect_stdout=False)
    task, incidents = bar.add_task("Replaying", total=sum(rows)), 0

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
            if event.kind() == "summary":
                lines.insert(1, f"{'opened':8} {counted(incidents, 'incident')}")
            row = min((event.step or 0) * step_rows, max(rows))
            place = f"Row {row:,}  " * bool(row)
            if event.time:
                place = f"{datetime.fromisoformat(event.time):%Y-%m-%d %H:%M:%S}  "
            people.print(place + lines[0], style=_STYLES.get(event.kind()))
            for line in lines[1:]:
                people.print(f"    {line}")

    barred = bar_console.is_terminal and not (as_json and people.is_terminal)
    with bar if barred else contextlib.nullcontext():
        # With a clock that stands, what is printed does not depend on the machine's speed.
        yield show if as_json else _thinned(show, lambda: 0.0)
