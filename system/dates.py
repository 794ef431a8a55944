"""Dates as events bear them, and as seconds since 1970."""

import contextlib
from datetime import UTC, datetime, timedelta


def iso_date(time_s: float | None) -> str | None:
    """None too for a time that no calendar holds, as a host's broken clock may give."""
    if time_s is not None:
        with contextlib.suppress(OverflowError, ValueError):
            time = datetime.fromtimestamp(0, UTC) + timedelta(seconds=time_s)
            return time.isoformat(timespec="milliseconds")
    return None


def seconds_of(date: str | None) -> float | None:
    return datetime.fromisoformat(date).timestamp() if date else None
