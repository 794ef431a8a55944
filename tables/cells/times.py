"""A time column as seconds since 1970, whatever its form and its zone."""

import contextlib
import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenwatch.models.arrays import Mask, Vector
from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import distinct, flags, floats
from eigenwatch.tables.cells.spelling import matches, tidy
from eigenwatch.tables.faults import Faults
from eigenwatch.tables.format import TIME_UNITS_S, TableFormat

_ORIGIN = datetime(1970, 1, 1)
_DAY_S = 86_400
_DISORDER = 0.25
"""A row may be late by this share of the repeated hour, and still belong to its first pass."""

_LATEST_S = 1e11
"""The year 5138. A larger number counts something smaller than seconds."""
_DAY_OF_1970 = {"spreadsheet": 25_569, "mjd": 40_587, "jd": 2_440_587.5}
_LIKELY_DAYS = -7_305, 47_482
"""From 1950 to 2100."""
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y"]
_DAYS += ["%m-%d-%Y", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_DAYS += ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%y", "%d-%b-%y"]
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_PATTERNS = tuple(day + clock for day in _DAYS for clock in _CLOCKS)
_DAY_AND_CLOCK = r"^(?P<day>.*?)(?P<clock>[\s\pZ]+\d+:.*|)$"
_MIDNIGHT_S = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
"""Of the day on which strptime puts a clock alone."""
_OFFSET = r"(\d:\d\d(:\d\d)?([.,]\d+)?|T\d+) ?(Z|[+-]\d\d(:?\d\d){0,2})$"
_IN_UTC = r"\b(UTC|GMT)\b"


def repeated_hour(times_s: Vector) -> int | None:
    """The first row at which times step back as clocks do when summer time ends."""
    hours = times_s // 3_600
    for row in np.flatnonzero((np.diff(times_s) <= -1_800) & (np.diff(hours) == 0)).tolist():
        time = np.datetime64(int(hours[row]), "h").item()
        on_sunday_night = isinstance(time, datetime) and time.weekday() == 6 and time.hour < 4
        if on_sunday_night and time.month in (4, 10, 11):
            return int(row + 1)
    return None


class LocalClock:
    """When clocks go back an hour comes twice, and the order of the rows tells which is meant."""

    def __init__(self, zone: tzinfo) -> None:
        self.merged = False
        """Whether rows filled a repeated hour's first pass and skipped its second, as if sorted."""
        self._zone = zone
        self._awaited_s = math.inf
        """While rows are in the first pass, the last one's time in the second."""
        self._last_s = -math.inf
        self._step_s = 0.0
        self._rows_at_last = self._rows_per_time = 0

    def instants(self, local_s: Vector) -> Vector:
        """NaN for a time that the clocks skipped."""
        minutes, of_row = np.unique(local_s // 60, return_inverse=True)
        offsets_s = np.array([self._offsets_s(minute) for minute in minutes.tolist()])[of_row]
        early_s, late_s = (local_s[:, None] - offsets_s.reshape(-1, 2)).T
        # Where summer time begins at midnight, a bare date still names its day.
        times_s = np.where((early_s > late_s) & (local_s % _DAY_S != 0), np.nan, early_s)
        seen = 0
        for row in np.flatnonzero(early_s < late_s).tolist():
            self._see(times_s[seen:row])
            times_s[row], seen = self._choose(early_s[row], late_s[row]), row
            self._await_second_pass(times_s[row], late_s[row])
        self._see(times_s[seen:])
        return times_s

    def _offsets_s(self, minute: float) -> list[float]:
        try:
            time = _ORIGIN + timedelta(minutes=minute)
            offsets = (self._zone.utcoffset(time.replace(fold=fold)) for fold in (0, 1))
            return [(offset or timedelta()).total_seconds() for offset in offsets]
        except (ValueError, OverflowError):
            return [0.0, 0.0]

    def _choose(self, early_s: float, late_s: float) -> float:
        repeated_s = late_s - early_s
        if early_s == self._last_s:  # hourly rows never step back, but a time comes twice as often
            again = self._step_s == repeated_s and self._rows_at_last >= self._rows_per_time
            return late_s if again else early_s
        earliest_s = self._last_s - _DISORDER * repeated_s
        return late_s if early_s <= earliest_s < late_s else early_s

    def _await_second_pass(self, time_s: float, late_s: float) -> None:
        if time_s == late_s:
            self._awaited_s = math.inf
        elif time_s != self._last_s:  # rows an hour or more apart may rightly miss a pass
            frequent = 0 < time_s - self._last_s < late_s - time_s
            self._awaited_s = late_s if frequent else math.inf

    def _see(self, times_s: Vector) -> None:
        """Keep the last time, the step up to it, and how many rows it and the one before have."""
        times_s = times_s[np.isfinite(times_s)]
        self.merged |= bool((times_s > self._awaited_s).any())
        starts = np.flatnonzero(np.diff(times_s, prepend=np.nan) != 0)[-3:]
        for start, end in zip(starts, [*starts[1:], len(times_s)], strict=False):
            if (time_s := float(times_s[start])) != self._last_s:
                self._step_s, self._rows_per_time = time_s - self._last_s, self._rows_at_last
                self._last_s, self._rows_at_last = time_s, 0
            self._rows_at_last += end - start


class Times:
    """Converts the batches of one source. Its first times settle the form of the rest."""

    def __init__(self, table_format: TableFormat, faults: Faults) -> None:
        self._faults = faults
        self._name = ",".join(table_format.time)
        self._form = table_format.time_format
        self._given = self._form is not None
        self._zone = table_format.timezone
        self._clock = LocalClock(self._zone) if self._zone else None

    def convert(self, parts: Sequence[pa.Array]) -> Vector:
        """Several columns, such as a date and a time of day, are joined by spaces."""
        if len(parts) == 1 and pa.types.is_timestamp(parts[0].type):
            cells, times_s = parts[0], _seconds(parts[0])
        else:
            cells = pc.binary_join_element_wise(*map(tidy, parts), " ")
            if cells.null_count == len(cells):
                return np.full(len(cells), np.nan)
            bare = cells if self._given else pc.replace_substring_regex(cells, " (UTC|GMT)$", "")
            self._form = self._form or self._settle(bare.drop_null())
            times_s = _read(bare, self._form)
        unread = ~(np.abs(times_s) < _LATEST_S) & flags(cells.is_valid())
        for row in np.flatnonzero(unread).tolist():
            self._faults.bad_cell(row, self._name, self._complaint(_text(cells, row), times_s[row]))
        times_s = np.where(unread, np.nan, times_s)
        if self._clock:
            return self._in_zone(self._clock, cells, times_s)
        if (at := repeated_hour(times_s)) and not self._zoned(cells)[at]:
            cause = f"its times step back to {_text(cells, at)!r}, as clocks did that night"
            self._faults.doubts.setdefault("zone", f"{cause}; if they are local, pass --timezone")
        return times_s

    def _in_zone(self, clock: LocalClock, cells: pa.Array, times_s: Vector) -> Vector:
        local = np.flatnonzero(np.isfinite(times_s) & ~self._zoned(cells))
        times_s[local] = clock.instants(times_s[local])
        for row in local[np.isnan(times_s[local])].tolist():
            skipped = f"{_text(cells, row)!r} never was in {self._zone}, whose clocks skipped it"
            self._faults.bad_cell(row, self._name, f"{skipped}: check --timezone")
        if clock.merged:
            self._faults.doubts["zone"] = (
                f"its rows pass only once through an hour that came twice in {self._zone}; "
                "if they were sorted by local time, those of the second pass are an hour early"
            )
        return times_s

    def _zoned(self, cells: pa.Array) -> Mask:
        """Which times say their own zone, as a count of seconds does."""
        if pa.types.is_timestamp(cells.type):
            return np.full(len(cells), cells.type.tz is not None)
        form = self._form or ""
        if form in TIME_UNITS_S or "%z" in form:
            return np.full(len(cells), form != "spreadsheet")
        return flags(matches(cells, f"{_OFFSET}|{_IN_UTC}"))

    def _settle(self, cells: pa.Array) -> str:
        first = cells[0].as_py()
        if _parse(first, "s") is not None:
            if len(first) in (8, 12, 14) and first[:2] in ("19", "20") and first.isdigit():
                raise self._ambiguous(first, ["s", "%Y%m%d%H%M%S"[: len(first) - 2]])
            days = {form: float(first) - day for form, day in _DAY_OF_1970.items()}
            counts = [form for form in days if _LIKELY_DAYS[0] <= days[form] <= _LIKELY_DAYS[1]]
            named = [form for form in counts if form in self._name.lower()]
            if counts and not named:
                raise self._ambiguous(first, ["s", *counts])
            return named[0] if named else "s"
        if _parse(first, "iso") is not None:
            return "iso"
        forms = [pattern for pattern in _PATTERNS if _parse(first, pattern) is not None]
        if len(forms) < 2:
            return forms[0] if forms else "iso"
        readings = [_read(cells, form) for form in forms]
        fewest = min(np.isnan(reading).sum() for reading in readings)
        best = [at for at, reading in enumerate(readings) if np.isnan(reading).sum() == fewest]
        # "May" is its own abbreviation, which leaves no doubt about the date.
        if len(best) > 1 and "%m" in forms[0]:
            raise self._ambiguous(first, [forms[at] for at in best])
        return forms[best[0]]

    def _ambiguous(self, cell: str, forms: Sequence[str]) -> InputError:
        choices = " or ".join(f"--time-format {form!r}" for form in forms)
        ways = "several" if forms[2:] else "two"
        return InputError(
            f"in column {self._name!r}, {cell!r} can be read {ways} ways: pass {choices}"
        )

    def _complaint(self, cell: str, time_s: float) -> str:
        if np.isfinite(time_s) and self._form in TIME_UNITS_S:
            return f"{cell[:40]!r} is too large for seconds: pass --time-format ms, us or ns"
        form = {"iso": "2024-01-31 13:45", **dict.fromkeys(TIME_UNITS_S, "1706708700")}
        like = form.get(self._form or "", self._form)
        return f"{cell[:40]!r} is not a time like {like}; --time-format takes a strptime pattern"


def _text(cells: pa.Array, row: int) -> str:
    return str(cells.slice(row, 1).cast(pa.string())[0])


def _read(cells: pa.Array, form: str) -> Vector:
    """NaN for a cell that is not in this form."""
    with contextlib.suppress(ValueError):  # the slow way takes more spellings, and finds the fault
        if form in TIME_UNITS_S:
            return (floats(cells) - _DAY_OF_1970.get(form, 0)) * TIME_UNITS_S[form]
        if form == "iso":
            zoned = datetime.fromisoformat(cells.drop_null()[0].as_py()).tzinfo
            return _seconds(cells.cast(pa.timestamp("ns", "UTC" if zoned else None)))
    day = next((day for day in _DAYS if form.removeprefix(day) in _CLOCKS and day in form), None)
    if day is None:
        return _parsed(cells, [form])
    # Days and clocks repeat. A spreadsheet leaves out a clock of 00:00, and seconds of 0.
    days, clocks = pc.extract_regex(cells, _DAY_AND_CLOCK).flatten()
    return _parsed(days, [day]) + (
        _parsed(clocks, [form.removeprefix(day), *_CLOCKS]) - _MIDNIGHT_S
    )


def _parsed(cells: pa.Array, forms: Sequence[str]) -> Vector:
    """By the first form that fits each."""
    texts, picks = distinct(cells)
    parsed = np.full(len(texts), np.nan)
    for at, cell in enumerate(texts.to_pylist()):
        readings = (_parse(cell, form.strip()) for form in forms if cell is not None)
        parsed[at] = next((time for time in readings if time is not None), np.nan)
    return parsed.take(picks)


def _parse(cell: str, form: str) -> float | None:
    try:
        if form in TIME_UNITS_S:
            return (float(cell) - _DAY_OF_1970.get(form, 0)) * TIME_UNITS_S[form]
        time = datetime.fromisoformat(cell) if form == "iso" else datetime.strptime(cell, form)
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        return None


def _seconds(timestamps: pa.Array) -> Vector:
    microseconds = timestamps.cast(pa.timestamp("us", timestamps.type.tz), safe=False)
    return floats(microseconds.cast(pa.int64())) / 1e6
