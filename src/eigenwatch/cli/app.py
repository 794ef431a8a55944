"""Builds the command line from the modules in `commands`, and turns errors into one line."""

import importlib
import io
import pkgutil
import sys
from typing import Annotated, Any

import typer

from eigenwatch.cli import commands
from eigenwatch.cli.options.config import (
    ConfigOption,
    Invocation,
    as_input_error,
    read_from_environment,
)
from eigenwatch.cli.options.groups import as_command
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.processes import ERROR_PREFIX


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"eigenwatch {version('eigenwatch')}")
        raise typer.Exit


def _eigenwatch(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Know when the picture across all your hosts changes, without moving their data.

    Every option can also come from a TOML file (--config) or from the environment:
    --node-timeout is EIGENWATCH_NODE_TIMEOUT.
    """


def build(wanted: str = "") -> Any:
    """All commands, or only those of the module named `wanted`: a daemon need not load the rest."""
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    app = typer.Typer(add_completion=False, callback=_eigenwatch, rich_markup_mode=None)
    for name in [wanted] if wanted in names else names:
        for command in importlib.import_module(f"{commands.__name__}.{name}").COMMANDS:
            app.command(command.__name__.replace("_", "-"))(as_command(command, ConfigOption))
    root = typer.main.get_command(app)
    read_from_environment(root)
    return root


def run(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the locale may lack the letters of a name
    arguments = arguments or ["--help"]
    root, invocation = build(arguments[0]), Invocation(arguments, build)
    try:
        return int(root.main(arguments, "eigenwatch", standalone_mode=False, obj=invocation) or 0)
    except (EigenwatchError, typer.TyperException) as raised:
        error = raised if isinstance(raised, EigenwatchError) else as_input_error(raised)
        print(ERROR_PREFIX + " ".join(str(error).splitlines()), file=sys.stderr)
        return error.exit_code
