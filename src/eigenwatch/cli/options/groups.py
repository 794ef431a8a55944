"""Options are declared once, as typed parameters or as the fields of a group.

Flags, variables and TOML all fill those same declarations, and typer checks every value.
"""

import csv
import dataclasses
import difflib
import functools
import inspect
import io
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Self, TypeVar

import typer

from eigenwatch.system.errors import InputError

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """A command takes a group as one parameter. Each field is the flag of the same name."""

    def arguments(self, part: "type[OptionGroup] | None" = None) -> list[str]:
        """The flags that give a child process this same group, or one that it extends."""
        arguments = []
        for field in dataclasses.fields(part or self):
            flag, value = f"--{field.name.replace('_', '-')}", getattr(self, field.name)
            if value == field.default:
                continue
            if isinstance(value, bool):
                arguments.append(flag if value else f"--no-{flag[2:]}")
                continue
            for item in value if isinstance(value, list) else [value]:
                text = json.dumps(item, default=str) if isinstance(item, dict) else item
                arguments.append(f"{flag}={text}")
        return arguments

    def updated(self, table: Mapping[str, Any]) -> Self:
        """This group, with the values of a TOML table in place of its own."""
        group: type = type(self)
        parser = _parser(group)
        given = from_toml(table, options_of(parser))
        for option in parser.params:
            if isinstance(given.get(option.name), bool) and not option.is_flag:
                raise InputError(f"{option.name} takes a value, not true or false")
        try:
            checked = values_of(parser.make_context("", [], default_map=given))
        except typer.BadParameter as error:
            key = error.param.name if error.param else ""
            raise InputError(f"{key} = {given[key]!r}: {error.message}") from None
        return dataclasses.replace(self, **{name: checked[name] for name in given})


def _table(value: Any) -> dict[str, Any]:
    """From the file, or as JSON from the parent process."""
    table = json.loads(value) if isinstance(value, str) and value.startswith("{") else value
    if not isinstance(table, dict):
        raise typer.BadParameter("each watch must be a [[watch]] table in the --config file")
    return table


WatchTables = Annotated[list[Any] | None, typer.Option(hidden=True, parser=_table)]


def declared(target: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    """The options of a function or a group, with those of the groups that it takes."""
    for parameter in inspect.signature(target).parameters.values():
        yield from declared(parameter.annotation) if _is_group(parameter) else [parameter]


def filled(target: Callable[..., T], values: Mapping[str, Any]) -> T:
    """Call a function, or make a group, from the values of all that it declares."""
    return target(
        **{
            name: filled(parameter.annotation, values) if _is_group(parameter) else values[name]
            for name, parameter in inspect.signature(target).parameters.items()
        }
    )


def as_command(target: Callable[..., T], *extra: inspect.Parameter) -> Callable[..., T]:
    """What typer takes: a function with one parameter for each option."""

    def command(**values: Any) -> T:
        return filled(target, values)

    options = {p.name: p for p in (*declared(target), *extra)}  # two groups may share one
    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in options.values()]
    command.__name__, command.__doc__ = target.__name__, target.__doc__
    command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in keywords}
    return command


def options_of(command: Any) -> dict[str, Any]:
    """A command's options by their flags, without the dashes."""
    return {p.opts[0][2:]: p for p in command.params if p.opts[0].startswith("--")}


def values_of(context: Any) -> dict[str, Any]:
    """Parsed values as a command gets them: an option that repeats is a list, or None."""
    return {k: list(v) or None if isinstance(v, tuple) else v for k, v in context.params.items()}


def from_toml(
    table: Mapping[str, Any], options: Mapping[str, Any], ignored: frozenset[str] = frozenset()
) -> dict[str, Any]:
    """A table's values, under the names of the parameters that they fill."""
    values, known = {}, ignored | options.keys()
    for key, value in table.items():
        flag = key.replace("_", "-")
        if flag.startswith("no-") and isinstance(value, bool) and flag not in known:
            flag, value = flag.removeprefix("no-"), not value  # as in --no-header
        if flag not in known:
            near = "".join(f"; is it {n!r}?" for n in difflib.get_close_matches(flag, known, 1))
            raise InputError(f"there is no option {key!r}{near}")
        if option := options.get(flag):
            values[option.name] = _shaped(value, option)
    return values


def _shaped(value: Any, option: Any) -> Any:
    if option.multiple:
        return value if isinstance(value, list) else [value]
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list):  # for an option that takes A,B,C
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        return line.getvalue()
    return str(value) if option.type_descriptor.is_path else value


def _is_group(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.annotation, type) and issubclass(parameter.annotation, OptionGroup)


@functools.cache
def _parser(group: type) -> Any:
    app = typer.Typer(add_completion=False)
    app.command()(as_command(group))
    return typer.main.get_command(app)
