"""Builds the command line from the modules in `commands`, and turns errors into one line."""

import importlib
import io
import sys
from collections.abc import Iterator
from typing import Any

import typer

from eigenwatch.cli.help import Commands, with_examples
from eigenwatch.cli.options.config import ConfigOption, Invocation, as_input_error
from eigenwatch.cli.options.groups import as_command, options_of
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.processes import ERROR_PREFIX

_HIDDEN = ""
_JOBS = {
    "Try it": {"demo": "demo", "simulate": "replay", "run": "replay", "compare": "compare"},
    "Watch a fleet": {"coordinator": "coordinator", "node": "node"},
    "See how it is": {"status": "status", "alerts": "status", "rows": "incidents"},
    "Act on it": dict.fromkeys(("acknowledge", "mute", "dismiss", "pin", "forget"), "incidents"),
    "Give it keys": dict.fromkeys(("init", "add-host", "revoke"), "keys"),
    "Map rasters, and study galaxies": {"map": "map", "worker": "worker", "plane": "plane"},
    _HIDDEN: {"paced-node": "paced", "agentless-nodes": "agentless"},
}
"""Each command, in the order of `--help`, with the module that holds its function."""
_COMMANDS = {name: (job, module) for job in _JOBS for name, module in _JOBS[job].items()}
_HELP = """Know when the picture across all your hosts changes, without moving their data.

    eigenwatch demo
    eigenwatch coordinator --preset node & eigenwatch node --source host
    eigenwatch simulate *.csv --columns a,b,c --window 5000 --out report

`eigenwatch COMMAND --help` shows more. Every option can also come from a TOML file (--config) or
from the environment: --window is EIGENWATCH_WINDOW."""


def command_named(name: str) -> Any:
    """Only its own module is imported, so that a daemon need not load the rest."""
    job, module = _COMMANDS[name]
    found = importlib.import_module(f"eigenwatch.cli.commands.{module}")
    command = as_command(getattr(found, name.replace("-", "_")), ConfigOption)
    command.name, command.rich_help_panel, command.hidden = name, job, job == _HIDDEN
    for flag, option in options_of(command).items():
        # `init` writes a new fleet's file, and must inherit no other's.
        if (name, flag) != ("init", "config"):
            option.envvar = f"EIGENWATCH_{flag.upper().replace('-', '_')}"
            option.show_envvar = False
    return command


def _every_flag() -> Iterator[str]:
    """The daemons' first, since they are the likeliest to share a file."""
    for name in dict.fromkeys(("coordinator", "node", *_COMMANDS)):
        yield from options_of(command_named(name))


def invocation(arguments: list[str]) -> Invocation:
    return Invocation(arguments, _COMMANDS.keys(), command_named, _every_flag)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"eigenwatch {version('eigenwatch')}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Print the version."
    ),
) -> None:
    pass


def run(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the locale may lack the letters of a name
    arguments = arguments or ["--help"]
    app = typer.Typer(cls=Commands, callback=_root, add_completion=False, rich_markup_mode=None)
    root = typer.main.get_group(app)
    root.help = with_examples(_HELP)
    for name in arguments[:1] if arguments[0] in _COMMANDS else _COMMANDS:
        root.add_command(command_named(name))
    try:
        context = invocation(arguments)
        return int(root.main(arguments, "eigenwatch", standalone_mode=False, obj=context) or 0)
    except (EigenwatchError, typer.TyperException) as raised:
        error = raised if isinstance(raised, EigenwatchError) else as_input_error(raised)
        print(ERROR_PREFIX + " ".join(str(error).splitlines()), file=sys.stderr)
        return error.exit_code
