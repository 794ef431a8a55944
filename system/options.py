"""Declaring an option once, as a field of a group. Flags, variables and TOML all fill it.

Its type is str, int, float, bool, Path or an Enum, or a list of one of those, or that or None.
"""

import csv
import dataclasses
import io
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from eigenwatch.system.errors import InputError

T = TypeVar("T")


def option(metavar: str, help: str, default: Any = None, **more: Any) -> Any:
    """The default of a group's field, or of a command's parameter. A list's flag repeats.

    `more` may hold a `heading` other than the group's, `flags` other than the field's name, and
    `min`, `max` and `hidden`.
    """
    return dataclasses.field(default=default, metadata={"metavar": metavar, "help": help, **more})


def switch(help: str, default: bool = False, **more: Any) -> Any:
    """An option with no value. One that is on by default is turned off by `--no-NAME`."""
    return dataclasses.field(default=default, metadata={"help": help, **more})


def argument(metavar: str, help: str, **more: Any) -> Any:
    """A value with no flag, which is required unless its type allows None."""
    return option(metavar, help, flags="", **more)


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """A command takes a group as one parameter. Each field is the flag of the same name."""

    heading: ClassVar[str] = "Options"
    """What `--help` lists this class's own fields under."""
    advanced: ClassVar[bool] = False
    """Whether it lists them after the others."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def or_else(self, **defaults: Any) -> Self:
        """With these values for the options that were left out."""
        lacking = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **lacking)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def split_names(listed: str | None) -> tuple[str, ...]:
    """Comma-separated names; one that holds a comma goes in double quotes."""
    return tuple(name.strip() for row in csv.reader((listed or "").splitlines()) for name in row)


def join_names(names: Iterable[object]) -> str:
    """What `split_names` splits."""
    csv.writer(line := io.StringIO(), lineterminator="").writerow(names)
    return line.getvalue()


def split_pair(flag: str, form: str, text: str, read: Callable[[str], T]) -> tuple[str, T]:
    """NAME=VALUE. `read` raises ValueError at a bad value.

    >>> split_pair("--unit", "COLUMN=UNIT", "a=b = ms", str)
    ('a=b', 'ms')
    """
    name, _, value = map(str.strip, text.rpartition("="))
    try:
        if name and value:
            return name, read(value)
    except ValueError:
        pass
    raise InputError(f"{flag} takes {form}, not {text!r}")
