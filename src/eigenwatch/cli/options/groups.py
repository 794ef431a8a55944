"""Handing options to typer, which checks every value, whether a flag's or a TOML key's."""

import dataclasses
import difflib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, TypeVar

import typer

from eigenwatch.cli.help import Command, with_examples
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, flag_of, join_names, option

T = TypeVar("T")
Group = TypeVar("Group", bound=OptionGroup)


def updated(group: Group, table: Mapping[str, Any]) -> Group:
    """A group with the values of a TOML table in place of its own."""
    kind: type = type(group)
    parser = as_command(kind)
    given = from_toml(table, options_of(parser))
    for known in parser.params:
        if isinstance(given.get(known.name), bool) and not known.is_flag:
            raise InputError(f"{known.name} takes a value, not true or false")
    try:
        checked = values_of(parser.make_context("", [], default_map=given))
    except typer.BadParameter as error:
        key = error.param.name if error.param else ""
        raise InputError(f"{key} = {given[key]!r}: {error.message}") from None
    return dataclasses.replace(group, **{name: checked[name] for name in given})


def _table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise typer.BadParameter("each watch must be a [[watch]] table in the --config file")
    return value


def watch_tables() -> Any:
    return option("TABLE", "The file's [[watch]] tables.", hidden=True, parser=_table)


def declared(target: Callable[..., Any]) -> Iterator[tuple[inspect.Parameter, type[OptionGroup]]]:
    """The options of a function or a group, and of the groups in it, each with its own class."""
    fields = getattr(target, "__dataclass_fields__", {})
    classes = getattr(target, "__mro__", ())
    for name, parameter in inspect.signature(target).parameters.items():
        if _is_group(parameter):
            yield from declared(parameter.annotation)
            continue
        home = next((c for c in classes if name in inspect.get_annotations(c)), OptionGroup)
        field = fields.get(name, parameter.default)
        if settings := dict(getattr(field, "metadata", {})):
            flag = flag_of(name) + f"/--no-{flag_of(name)[2:]}" * (field.default is True)
            flags, panel = settings.pop("flags", flag).split(), settings.pop("heading", None)
            described = typer.Option(*flags, rich_help_panel=panel, **settings)
            annotation = Annotated[parameter.annotation, described]  # type: ignore[name-defined]
            parameter = parameter.replace(annotation=annotation, default=field.default)
        yield parameter.replace(kind=parameter.KEYWORD_ONLY), home


def filled(target: Callable[..., T], values: Mapping[str, Any]) -> T:
    """Call a function, or make a group, from the values of all that it declares."""
    return target(
        **{
            name: filled(parameter.annotation, values) if _is_group(parameter) else values[name]
            for name, parameter in inspect.signature(target).parameters.items()
        }
    )


@functools.cache
def as_command(target: Callable[..., Any], *extra: Callable[..., Any]) -> Any:
    """Typer's command for a function or a group, which it takes to have a parameter per option."""

    def call(**values: Any) -> Any:
        return filled(target, values)

    # Two groups may share one.
    options = {p.name: (p, home) for part in [target, *extra] for p, home in declared(part)}
    call.__signature__ = inspect.Signature([p for p, _ in options.values()])  # type: ignore[attr-defined]
    call.__annotations__ = {name: p.annotation for name, (p, _) in options.items()}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(cls=Command, help=with_examples(inspect.getdoc(target) or ""))(call)
    command: Any = typer.main.get_command(app)
    for known in command.params:
        home = options[known.name][1]
        known.advanced = home.advanced and not known.rich_help_panel
        known.rich_help_panel = known.rich_help_panel or home.heading
    return command


def options_of(command: Any) -> dict[str, Any]:
    """A command's options by their flags, without the dashes."""
    return {p.opts[0][2:]: p for p in command.params if p.opts[0].startswith("--")}


def values_of(context: Any) -> dict[str, Any]:
    """Parsed values as a command gets them: an option that repeats is a list, or None."""
    return {k: list(v) or None if isinstance(v, tuple) else v for k, v in context.params.items()}


def from_toml(
    table: Mapping[str, Any],
    options: Mapping[str, Any],
    ignored: Callable[[], Iterable[str]] = tuple,
) -> dict[str, Any]:
    """A table's values, under the names of the parameters that they fill."""
    values = {}
    for key, value in table.items():
        flag = key.replace("_", "-")
        if flag.startswith("no-") and isinstance(value, bool):
            flag, value = flag.removeprefix("no-"), not value  # as in --no-header
        if flag not in options and flag not in ignored():
            close = difflib.get_close_matches(flag, [*options, *ignored()], 1)
            raise InputError(
                f"there is no option {key!r}" + "".join(f"; is it {n!r}?" for n in close)
            )
        if taker := options.get(flag):
            values[taker.name] = _shaped(value, taker)
    return values


def _shaped(value: Any, taker: Any) -> Any:
    if taker.multiple:
        return value if isinstance(value, list) else [value]
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list):  # for an option that takes A,B,C
        return join_names(value)
    return str(value) if taker.type_descriptor.is_path else value


def _is_group(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.annotation, type) and issubclass(parameter.annotation, OptionGroup)
