"""The options that say how a table is written."""

import contextlib
import zoneinfo
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Annotated

from typer import Option

from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, split_names
from eigenwatch.tables.format import Pivot, TableFormat


@dataclass(frozen=True, kw_only=True)
class TableOptions(OptionGroup):
    header: Annotated[bool, Option(help="Without a header, columns are named 1, 2, 3...")] = True
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, if 1,234 could be either.")
    ] = None
    encoding: Annotated[str, Option(metavar="NAME", help="The encoding of text input.")] = "utf-8"
    unit: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=UNIT", help="Convert values such as 1.2 s and 950 ms. Repeats."),
    ] = None
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that dates each row.")
    ] = None
    time_format: Annotated[
        str | None, Option(metavar="PATTERN", help="Such as %d/%m/%Y; for numbers s, ms, us or ns.")
    ] = None
    timezone: Annotated[
        str | None,
        Option(
            metavar="ZONE", help="Of times that carry none, such as Europe/Berlin. Default: UTC."
        ),
    ] = None
    pivot: Annotated[
        str | None,
        Option(metavar="NAME=VALUE", help="A long table's columns of metrics' names and values."),
    ] = None
    pivot_by: Annotated[
        str | None,
        Option(metavar="A,B", help="What a pivoted row's values share, besides --time and --by."),
    ] = None

    def table_format(self) -> TableFormat:
        time = split_names(self.time or "")
        if self.timezone is not None and not time:
            raise InputError("--timezone describes the column that --time names")
        return TableFormat(
            self.header,
            self.decimal,
            self.encoding,
            time,
            self.time_format,
            None if self.timezone is None else _zone(self.timezone),
            self._pivot(time),
            dict(_pair("--unit", "COLUMN=UNIT", each) for each in self.unit or ()),
        )

    def _pivot(self, time: tuple[str, ...]) -> Pivot | None:
        if self.pivot is None:
            if self.pivot_by:
                raise InputError("--pivot-by needs --pivot NAME=VALUE")
            return None
        name, value = _pair("--pivot", "NAME=VALUE", self.pivot)
        keys = (*time, *split_names(self.pivot_by or ""))
        if not keys:
            raise InputError(
                "--pivot needs --time or --pivot-by, to know which values make one row"
            )
        if len({name, value, *keys}) < 2 + len(set(keys)):
            raise InputError("--pivot takes two columns, which --time and --pivot-by do not name")
        return Pivot(name, value, keys)


def _pair(flag: str, form: str, text: str) -> tuple[str, str]:
    left, _, right = (part.strip() for part in text.rpartition("="))
    if not left or not right:
        raise InputError(f"{flag} takes {form}, not {text!r}")
    return left, right


def _zone(name: str) -> tzinfo | None:
    with contextlib.suppress(ValueError):
        return datetime.strptime(name, "%z").tzinfo
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"--timezone takes a zone such as Europe/Berlin, UTC or +02:00, not {name!r}"
        ) from None
