"""Where options come from. A flag beats the environment, and that beats the TOML file."""

import tomllib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from eigenwatch.cli.options.groups import T, filled, from_toml, options_of, values_of
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option


@dataclass(frozen=True, slots=True)
class Invocation:
    """How this process was started. A command finds it as its `typer.Context`'s `obj`."""

    arguments: list[str]
    commands: Collection[str]
    command_named: Callable[[str], Any]
    every_flag: Callable[[], Iterable[str]]
    """It imports each command as it reaches its flags."""

    def read_again(self, group: Callable[..., T]) -> T:
        """The same flags and variables, over what the file holds now."""
        name, *flags = self.arguments
        try:
            context = self.command_named(name).make_context(name, flags, obj=self)
        except typer.TyperException as error:
            raise as_input_error(error) from None
        if (path := context.params["config"]) and not path.stat().st_size:
            raise InputError(f"{path} is empty")  # as it is for a moment, while it is being saved
        return filled(group, values_of(context))


def as_input_error(error: typer.TyperException) -> InputError:
    """A bad value is blamed on the variable or the file that it came from."""
    if isinstance(error, typer.BadParameter) and error.ctx and error.param and error.param.name:
        source = error.ctx.get_parameter_source(error.param.name)
        if source and source.name == "ENVIRONMENT":
            error.param_hint = str(error.param.envvar)
        elif source and source.name == "DEFAULT_MAP":
            error.param_hint = f"{error.param.opts[0][2:]!r} in {error.ctx.params['config']}"
    return InputError(error.format_message())


def _read_file(context: typer.Context, path: Path | None) -> Path | None:
    """Top-level keys go to every command that has them; a table goes to the command it names."""
    if path is None:
        return None
    started, own = context.obj, options_of(context.command)
    try:
        top = tomllib.loads(path.read_text("utf-8-sig"))
        tables = {name: top.pop(name) for name in started.commands if type(top.get(name)) is dict}
        mine = tables.get(context.info_name, {})
        context.default_map = from_toml(top, own, started.every_flag) | from_toml(mine, own)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    return path


@dataclass(frozen=True, kw_only=True)
class ConfigOption(OptionGroup):
    config: Path | None = option(
        "FILE", "Read options from this TOML file.", callback=_read_file, is_eager=True
    )
