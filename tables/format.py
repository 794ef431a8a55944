"""What a user may say about the form of a table."""

import codecs
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from eigenwatch.system.errors import InputError

OnBadLine = Callable[[str], None]

TIME = "\ttime"
"""The field of a table that holds its rows' times, in seconds. No column has this name."""
TIME_UNITS_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
TIME_UNITS_S |= dict.fromkeys(("spreadsheet", "mjd", "jd"), 86_400.0)


@dataclass(frozen=True, slots=True)
class Pivot:
    """A long table, in which each row holds one value of one metric."""

    name: str
    value: str
    keys: tuple[str, ...]
    """The columns, such as a time, that the values of one wide row have in common."""


@dataclass(frozen=True, slots=True)
class TableFormat:
    header: bool = True
    """Without a header, columns are named 1, 2, 3..."""
    decimal: str | None = None
    """The decimal mark, where the numbers themselves leave it open."""
    encoding: str = "utf-8"
    time: tuple[str, ...] = ()
    """The column that dates each row, or several that do so together."""
    time_format: str | None = None
    """A strptime pattern, or the unit of a number."""
    timezone: tzinfo | None = None
    """That of times which carry none. Without it they are in UTC."""
    pivot: Pivot | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    """The units to which some fields' values are converted."""
    units_found: dict[str, str] = field(default_factory=dict, compare=False)
    """Filled by readers, so that the files of one command cannot differ in a field's unit."""

    def __post_init__(self) -> None:
        if self.time_format is not None and not self.time:
            raise InputError("--time-format describes the column that --time names")
        if self.time_format not in (None, *TIME_UNITS_S) and not _is_pattern(str(self.time_format)):
            raise InputError(
                f"--time-format takes {', '.join(TIME_UNITS_S)} or a pattern such as %d/%m/%Y"
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, ValueError):
            raise InputError(f"unknown encoding {self.encoding!r}") from None


def _is_pattern(text: str) -> bool:
    try:
        datetime.strptime("", text)
    except re.error:  # a directive twice
        return False
    except ValueError as error:
        return "%" in text and "does not match" in str(error)
    return False
