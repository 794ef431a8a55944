"""Runs the command that was asked for, importing no other, and turns errors into one line."""

import ast
import dataclasses
import functools
import importlib.util
import inspect
import io
import os
import sys
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from eigenwatch.cli import parsing
from eigenwatch.cli.help import command_page, page
from eigenwatch.system.errors import ERROR_PREFIX, EigenwatchError, InputError
from eigenwatch.system.options import option, switch

_HIDDEN = ""
_JOBS = {
    "Try it": {"demo": "demo", "simulate": "replay", "run": "replay", "compare": "compare"},
    "Watch a fleet": {"coordinator": "coordinator", "node": "node"},
    "See how it is": dict.fromkeys(("status", "alerts", "rows"), "remote"),
    "Act on it": dict.fromkeys(("acknowledge", "mute", "dismiss", "pin", "forget"), "remote"),
    "Give it keys": dict.fromkeys(("init", "add-host", "revoke"), "keys"),
    "Map rasters, and study galaxies": {"map": "map", "worker": "worker", "plane": "plane"},
    _HIDDEN: {"paced-node": "paced", "agentless-nodes": "agentless"},
}
"""Each command, in the order of `--help`, with the module that holds its function."""
COMMANDS = {n: f"eigenwatch.cli.commands.{m}" for job in _JOBS.values() for n, m in job.items()}
_HELP = """Know when the picture across all your hosts changes, without moving their data.

    eigenwatch demo
    eigenwatch coordinator --preset node & eigenwatch node --source host
    eigenwatch simulate *.csv --columns a,b,c --window 5000 --out report

`eigenwatch COMMAND --help` shows more, and `eigenwatch --version` the version. Every option can
also come from a TOML file (--config) or from the environment: --window is EIGENWATCH_WINDOW."""


@dataclasses.dataclass(frozen=True)
class Invocation:
    """How this process was started. A command gets it by a parameter named `invocation`."""

    command: str
    arguments: list[str]
    config: Path | None = None

    def values(self) -> dict[str, Any]:
        """A flag beats the environment, and that beats the TOML file."""
        options = options_of(self.command)
        given = parsing.from_environment(options)
        if self.command == "init":  # it writes a new fleet's file, and must inherit no other's
            given.pop("config", None)
        given |= parsing.from_flags(options, self.arguments)
        if config := parsing.typed(options, given).get("config"):
            given = _from_file(config, self.command) | given
        values = {one.name: one.default for one in options} | parsing.typed(options, given)
        return values | {"invocation": dataclasses.replace(self, config=config)}

    def read_again(self, group: Callable[..., parsing.T]) -> parsing.T:
        """The same flags and variables, over what the file holds now."""
        values = self.values()
        if self.config and not self.config.stat().st_size:
            raise InputError(f"{self.config} is empty")  # as it is for a moment, while it is saved
        return parsing.filled(group, values)


def _function(command: str) -> Any:
    return getattr(importlib.import_module(COMMANDS[command]), command.replace("-", "_"))


def _shared(
    config: Path | None = option("FILE", "Read options from this TOML file."),
    help: bool = switch("Show this page."),
) -> None:
    """What every command takes."""


@functools.cache
def options_of(command: str) -> list[parsing.Option]:
    every = (*parsing.declared(_function(command)), *parsing.declared(_shared))
    return list({one.name: one for one in every}.values())  # two groups may share one


def _from_file(path: Path, command: str) -> parsing.Given:
    """Top-level keys go to every command that has them; a table goes to the command it names."""
    import tomllib

    def every_key() -> Iterator[str]:
        """First those that are likeliest to share a file, since each command must be imported."""
        for name in dict.fromkeys(("init", "status", "coordinator", "node", *COMMANDS)):
            yield from (one.key for one in options_of(name) if one.flags)

    try:
        top = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    tables = {name: top.pop(name) for name in COMMANDS if type(top.get(name)) is dict}
    read = functools.partial(parsing.from_table, options_of(command), place=f"{path}: ")
    return read(top, other_keys=every_key) | read(tables.get(command, {}))


def _summaries() -> Iterator[tuple[str, str, str]]:
    """From the sources, since importing every command takes half a second."""
    texts = {}
    for module in set(COMMANDS.values()):
        spec: Any = importlib.util.find_spec(module)
        for part in ast.parse(spec.loader.get_source(module)).body:
            if isinstance(part, ast.FunctionDef):
                texts[module, part.name.replace("_", "-")] = ast.get_docstring(part) or ""
    for job in filter(None, _JOBS):
        yield from ((job, n, texts[COMMANDS[n], n].partition("\n")[0]) for n in _JOBS[job])


def _run(name: str = "--help", *arguments: str) -> int | None:
    if name == "--help":
        print(page("COMMAND [OPTIONS]", _HELP, _summaries()))
    elif name == "--version":
        print("eigenwatch", importlib.import_module("importlib.metadata").version("eigenwatch"))
    elif name not in COMMANDS:
        raise parsing.no_such("command", name, [*COMMANDS, "--help", "--version"])
    elif "--help" in takewhile("--".__ne__, arguments):
        print(command_page(name, inspect.getdoc(_function(name)) or "", options_of(name)))
    else:
        code: int | None = parsing.filled(_function(name), Invocation(name, [*arguments]).values())
        return code
    return None


def run(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the locale may lack the letters of a name
    try:
        code = _run(*arguments)
        print(end="", flush=True)
        return code or 0
    except EigenwatchError as error:
        print(ERROR_PREFIX + " ".join(str(error).splitlines()), file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:  # as into `head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
