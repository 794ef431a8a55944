"""The options that say how a table is written."""

import contextlib
import zoneinfo
from dataclasses import replace
from datetime import datetime, tzinfo

from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option, split_names, split_pair, switch
from eigenwatch.tables.format import Pivot, TableFormat


class SpellingOptions(OptionGroup):
    heading, advanced = "Reading files", True
    header: bool = switch("Without a header, columns are named 1, 2, 3...", True)
    decimal: str | None = option("MARK", "The decimal mark, if 1,234 could be either.")
    encoding: str = option("NAME", "The encoding of text input.", "utf-8")
    unit: list[str] | None = option("COLUMN=UNIT", "Read 1.2 s and 950 ms alike. Repeats.")

    def table_format(self) -> TableFormat:
        units = dict(split_pair("--unit", "COLUMN=UNIT", each, str) for each in self.unit or ())
        return TableFormat(self.header, self.decimal, self.encoding, units=units)


class TableOptions(SpellingOptions):
    time: str | None = option("COLUMN", "The column that dates each row.")
    time_format: str | None = option("PATTERN", "Such as %d/%m/%Y; or s, ms, us, ns, mjd or jd.")
    timezone: str | None = option(
        "ZONE", "Of times that carry none, such as Europe/Berlin. Default: UTC."
    )
    pivot: str | None = option("NAME=VALUE", "A long table's columns of metrics' names and values.")
    pivot_by: str | None = option(
        "A,B", "What a pivoted row's values share, besides --time and --by."
    )

    def table_format(self) -> TableFormat:
        time = split_names(self.time)
        if self.timezone is not None and not time:
            raise InputError("--timezone describes the column that --time names")
        return replace(
            super().table_format(),
            time=time,
            time_format=self.time_format,
            timezone=None if self.timezone is None else _zone(self.timezone),
            pivot=self._pivot(time),
        )

    def _pivot(self, time: tuple[str, ...]) -> Pivot | None:
        if self.pivot is None:
            if self.pivot_by:
                raise InputError("--pivot-by needs --pivot NAME=VALUE")
            return None
        name, value = split_pair("--pivot", "NAME=VALUE", self.pivot, str)
        keys = (*time, *split_names(self.pivot_by))
        if not keys:
            raise InputError(
                "--pivot needs --time or --pivot-by, to know which values make one row"
            )
        if len({name, value, *keys}) < 2 + len(set(keys)):
            raise InputError("--pivot takes two columns, which --time and --pivot-by do not name")
        return Pivot(name, value, keys)


def _zone(name: str) -> tzinfo | None:
    with contextlib.suppress(ValueError):
        return datetime.strptime(name, "%z").tzinfo
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"--timezone takes a zone such as Europe/Berlin, UTC or +02:00, not {name!r}"
        ) from None
