"""A map's events as JSON Lines, or as a progress bar and tables."""

import json
import math
from functools import partial

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from eigenwatch.maps.events import (
    Assessment,
    MapWritten,
    PolygonAccuracy,
    Serving,
    StageProgress,
    TileFailed,
    TileMade,
)
from eigenwatch.protocol.events import Event, Log, Warned, to_json

_MATRIX_CLASSES = 12
_PRINTED_FAILURES = 5
_console = partial(Console, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Screen:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._people, self._aside = _console(), _console(stderr=True)
        self._bar = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=self._aside,
            transient=True,
            redirect_stdout=False,
        )
        self._has_bar = self._aside.is_terminal and not (as_json and self._people.is_terminal)
        self._task = self._bar.add_task("")
        self._failures = 0

    def close(self) -> None:
        self._bar.live.stop()

    def show(self, event: Event) -> None:
        if isinstance(event, StageProgress):
            self._move_bar(event)
        elif self._as_json and not isinstance(event, Log):
            print(json.dumps(to_json(event)), flush=True)
        elif not isinstance(event, TileMade):
            self._bar.live.stop()  # it comes back beneath these lines
            self._tell(event)

    def _move_bar(self, event: StageProgress) -> None:
        if not self._has_bar:
            return
        if event.stage != self._bar.tasks[0].description:
            self._bar.reset(self._task, description=event.stage)
        self._bar.update(self._task, completed=event.done, total=event.total)
        self._bar.live.start(refresh=True)

    def _tell(self, event: Event) -> None:
        match event:
            case Log():
                self._aside.print(event.text)
            case Warned():
                self._aside.print(f"Warning: {event.text}", style="yellow")
            case TileFailed():
                self._failures += 1
                if self._failures <= _PRINTED_FAILURES:
                    text = f"Tile {event.x},{event.y} failed: {event.cause}"
                    self._aside.print(text, style="red")
            case Serving():
                self._people.print(f"Open {event.url}", style="bold")
                self._people.print(f"Labels are saved in {event.labels}")
            case PolygonAccuracy():
                self._tell_accuracy(event)
            case MapWritten():
                self._people.print(f"Wrote {event.path}", style="bold")
                self._print_whole(_areas(event))
            case Assessment():
                self._tell_assessment(event)

    def _tell_assessment(self, event: Assessment) -> None:
        overall = _with_margin(event.overall, event.margin, event.rough).strip()
        self._people.print(f"Accuracy at {event.points:,} random points: {overall}", style="bold")
        self._print_whole(_estimates(event))
        if event.rough or any(each.rough for each in event.classes):
            self._people.print("* Too few points lie behind this figure to trust its margin.")
        if event.skipped:
            self._people.print(f"Skipped points: {event.skipped:,}. They may bias these figures.")
        more = f"{event.more_points:,} more points would halve them."
        self._people.print(f"Margins are for 95% confidence. {more}")
        self._people.print(f"Wrote {' and '.join(event.files)}")

    def _print_whole(self, table: Table) -> None:
        """Wider than the window, it would be cut down to dots."""
        wide = self._people.options.update(max_width=1000)
        width = self._people.measure(table, options=wide).maximum
        _console(width=width).print(table)

    def _tell_accuracy(self, event: PolygonAccuracy) -> None:
        if event.overall is None:
            self._people.print("Accuracy is unknown: no class has a second polygon to hold out\n")
            return
        text = f"Accuracy on held-out polygons: {event.overall:.1%}"
        self._people.print(f"{text} (optimistic: --validation gives one to quote)", style="bold")
        self._print_whole(_confusion(event))
        if untested := [each.name for each in event.classes if each.recall is None]:
            self._people.print(f"Not tested, for want of a second polygon: {', '.join(untested)}\n")


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, justify="left" if "class" in heading.lower() else "right")
    return table


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _confusion(event: PolygonAccuracy) -> Table:
    columns = event.classes if len(event.classes) <= _MATRIX_CLASSES else []
    said = [f"as {each.code}" for each in columns]
    table = _table("Code", "Labelled class", *said, "Recall", "Precision")
    for each, row in zip(event.classes, event.confusion, strict=True):
        cells = [f"{pixels:,}" for pixels in row[: len(columns)]]
        scores = _percent(each.recall), _percent(each.precision)
        table.add_row(str(each.code), each.name, *cells, *scores)
    return table


def _with_margin(share: float | None, margin: float | None, rough: bool) -> str:
    if share is None or margin is None:
        return "- "
    return "{}% ± {}%{}".format(*rounded(100 * share, 100 * margin), "*" if rough else " ")


def rounded(value: float, margin: float) -> tuple[str, str]:
    """The margin to two digits, and the value to the same place.

    >>> rounded(12_345.6, 1_278.9), rounded(0.5, 0.0123), rounded(55.55, 9.97), rounded(100, 1e-14)
    (('12,300', '1,300'), ('0.500', '0.012'), ('56', '10'), ('100', '0'))
    """
    scale = margin if margin > 1e-9 * value else value / 10 or 10
    places = 1 - math.floor(math.log10(float(f"{scale:.2g}")))
    value_text, margin_text = (f"{round(n, places):,.{max(places, 0)}f}" for n in (value, margin))
    return value_text, margin_text


def _estimates(event: Assessment) -> Table:
    table = _table("Code", "Class", "Points", "Precision", "Recall", "Estimated area")
    for each in event.classes:
        area = _with_margin(each.share, each.share_margin, "share" in each.rough)
        if each.hectares is not None and each.margin is not None:
            area = "{} ± {} ha{}".format(*rounded(each.hectares, each.margin), area[-1])
        precision = _with_margin(each.precision, each.precision_margin, "precision" in each.rough)
        recall = _with_margin(each.recall, each.recall_margin, "recall" in each.rough)
        table.add_row(str(each.code), each.name, f"{each.points:,}", precision, recall, area)
    return table


def _areas(event: MapWritten) -> Table:
    table = _table("Code", "Class", "Pixels", "Share", "Hectares")
    total = max(sum(each.pixels for each in event.classes), 1)
    for each in event.classes:
        area = "-" if each.hectares is None else f"{each.hectares:,.1f}"
        pixels = f"{each.pixels:,}", _percent(each.pixels / total)
        table.add_row(str(each.code), each.name, *pixels, area)
    return table
