"""From flags, variables and the keys of a TOML table to the typed options of a command."""

import dataclasses
import inspect
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, flag_of, join_names

T = TypeVar("T")
Given = dict[str, tuple[str, Any]]
"""By the name of each option that was given: what it was called there, and its value there."""

_ON, _OFF = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")
_TAKES = {bool: "true or false", int: "a whole number", float: "a number"}


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    type: Any
    repeats: bool
    nullable: bool
    default: Any
    heading: str
    advanced: bool
    help: str
    flags: str
    """Empty for an argument."""
    metavar: str = ""
    hidden: bool = False
    min: float = -math.inf
    max: float = math.inf

    @property
    def key(self) -> str:
        return self.flags.partition(" ")[0].removeprefix("--")

    def typed(self, called: str, given: Any) -> Any:
        if not self.repeats:
            return self._one(called, given)
        return [self._one(called, each) for each in (given if type(given) is list else [given])]

    def _one(self, called: str, given: Any) -> Any:
        if get_origin(self.type) is dict:
            if type(given) is not dict:
                raise InputError(f"each {self.key} must be a [[{self.key}]] table of --config")
            return given
        if type(given) is bool and self.type is not bool:
            raise InputError(f"{called} takes a value, not true or false")
        items = [f"{k}={v}" for k, v in given.items()] if type(given) is dict else given
        text = join_names(items) if type(items) is list else str(given)
        try:
            if self.type is bool:
                return (_ON + _OFF).index(text.strip().lower()) < len(_ON)
            value = self.type(text)
        except ValueError:
            takes = _TAKES.get(self.type, self.metavar)
            raise InputError(f"{called} takes {takes}, not {given!r}") from None
        if (self.min, self.max) != (-math.inf, math.inf) and not self.min <= value <= self.max:
            bound = f"{self.max:,} at most" if value > self.max else f"{self.min:,} or more"
            raise InputError(f"{called} must be {bound}, not {text}")
        return value


def declared(target: Callable[..., Any]) -> Iterator[Option]:
    """The options of a function or a group, and of the groups in it."""
    fields = getattr(target, "__dataclass_fields__", {})
    for name, parameter in inspect.signature(target).parameters.items():
        field: Any = fields.get(name, parameter.default)
        hint = parameter.annotation
        if _is_group(hint):
            yield from declared(hint)
        elif hasattr(field, "metadata"):
            classes = getattr(target, "__mro__", ())
            home = next((c for c in classes if name in inspect.get_annotations(c)), OptionGroup)
            usual = {
                "flags": flag_of(name) + f" {flag_of(f'no_{name}')}" * (field.default is True),
                "heading": home.heading,
                "advanced": home.advanced and "heading" not in field.metadata,
            }
            hint = get_args(hint)[0] if (nullable := type(None) in get_args(hint)) else hint
            hint = get_args(hint)[0] if (repeats := get_origin(hint) is list) else hint
            default = float(field.default) if hint is float and not nullable else field.default
            yield Option(name, hint, repeats, nullable, default, **{**usual, **field.metadata})


def filled(target: Callable[..., T], values: Mapping[str, Any]) -> T:
    """Call a function, or make a group, from the values of all that it declares."""
    hints = {name: p.annotation for name, p in inspect.signature(target).parameters.items()}
    return target(**{n: filled(h, values) if _is_group(h) else values[n] for n, h in hints.items()})


def _is_group(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, OptionGroup)


def typed(options: Sequence[Option], given: Given) -> dict[str, Any]:
    return {one.name: one.typed(*given[one.name]) for one in options if one.name in given}


def from_flags(options: Sequence[Option], arguments: Sequence[str]) -> Given:
    """A flag's value is the next word whatever that is, as in `--edges -1,0`."""
    by_flag = {flag: one for one in options for flag in one.flags.split()}
    given, loose, words = Given(), list[str](), iter(arguments)
    for word in words:
        flag, equals, text = word.partition("=")
        if word == "--":
            loose += words
        elif word == "-" or not word.startswith("-"):
            loose.append(word)
        elif not (one := by_flag.get(flag)):
            raise no_such("option", flag, by_flag)
        elif one.type is bool and not equals:
            given[one.name] = flag, not flag.startswith("--no-")
        elif one.type is bool or (value := text if equals else next(words, None)) is None:
            raise InputError(f"{flag} takes {one.metavar or 'no value'}")
        else:
            earlier = given.get(one.name, (flag, []))[1]
            given[one.name] = flag, [*earlier, value] if one.repeats else value
    for one in (one for one in options if not one.flags):
        if loose:
            given[one.name] = one.metavar, loose if one.repeats else loose[0]
            loose = [] if one.repeats else loose[1:]
        elif not one.nullable:
            raise InputError(f"the argument {one.metavar} is missing")
    if loose:
        raise InputError(f"there is no place for the argument {loose[0]!r}")
    return given


def from_environment(options: Sequence[Option]) -> Given:
    given = Given()
    for one in options:
        variable = f"EIGENWATCH_{one.key.upper().replace('-', '_')}"
        if one.flags and (text := os.environ.get(variable)):
            between = os.pathsep if one.type is Path else None
            given[one.name] = variable, text.split(between) if one.repeats else text
    return given


def from_table(
    options: Sequence[Option],
    table: Mapping[str, Any],
    place: str = "",
    other_keys: Callable[[], Iterable[str]] = tuple,
) -> Given:
    """It passes over `other_keys`, which are asked for only as far as need be."""
    by_key, given = {one.key: one for one in options if one.flags}, Given()
    for written, value in table.items():
        key = written.replace("_", "-")
        if key.startswith("no-") and type(value) is bool:
            key, value = key.removeprefix("no-"), not value
        if key in by_key:
            given[by_key[key].name] = place + written, value
        elif key not in other_keys():
            raise InputError(f"{place}{no_such('option', key, [*by_key, *other_keys()])}")
    return given


def no_such(what: str, name: str, known: Iterable[str]) -> InputError:
    import difflib

    close = "".join(f"; is it {near!r}?" for near in difflib.get_close_matches(name, known, 1))
    return InputError(f"there is no {what} {name!r}{close}")
