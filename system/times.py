"""Dates as events bear them, and lengths of time as people write them."""

import contextlib
import re
from datetime import UTC, datetime, timedelta

_UNITS_S = {"w": 604_800.0, "d": 86_400.0, "h": 3_600.0, "m": 60.0, "s": 1.0, "ms": 1e-3}
_PART = r"(\d+\.?\d*|\.\d+) ?(ms|[wdhms])"


def iso_date(time_s: float | None) -> str | None:
    """None too for a time that no calendar holds, as a host's broken clock may give."""
    if time_s is not None:
        with contextlib.suppress(OverflowError, ValueError):
            time = datetime.fromtimestamp(0, UTC) + timedelta(seconds=time_s)
            return time.isoformat(timespec="milliseconds")
    return None


def seconds_of(date: str | None) -> float | None:
    return datetime.fromisoformat(date).timestamp() if date else None


def parse_duration(text: str) -> float | None:
    """Seconds, or None if the text is no duration.

    >>> parse_duration("10m"), parse_duration("1h30m"), parse_duration("500")
    (600.0, 5400.0, None)
    """
    if not re.fullmatch(f"({_PART} ?)+", text.strip(), re.ASCII):
        return None
    return sum(float(number) * _UNITS_S[unit] for number, unit in re.findall(_PART, text))


def show_duration(seconds: float, roughly: bool = False) -> str:
    """In the largest unit, up to days, that it holds twice.

    >>> show_duration(600), show_duration(5400), show_duration(0.25)
    ('10m', '90m', '0.25s')
    """
    unit = next((unit for unit in "dhm" if seconds >= 2 * _UNITS_S[unit]), "s")
    count = seconds / _UNITS_S[unit]
    return f"{round(count) if roughly and count >= 1 else count:.4g}{unit}"
