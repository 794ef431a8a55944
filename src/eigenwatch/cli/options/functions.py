"""Loading the user's functions, from this host's own options and nowhere else."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from eigenwatch.cli.options.groups import watch_tables
from eigenwatch.functions import Function, register
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup
from eigenwatch.system.plugins import load_object


def load_function(path: str) -> str:
    """Load `module:name` or `file.py:name`, and return the name that it travels under."""
    place, _, name = path.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"--function takes MODULE:NAME or FILE.py:NAME, not {path!r}")
    found = load_object(path)
    try:
        if isinstance(found, type) and issubclass(found, Function):
            found = found()
    except Exception as error:
        raise InputError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    if not isinstance(found, Function):
        raise InputError(f"{place} has no eigenwatch.functions.Function named {name!r}")
    register(name, found)
    return name


@dataclass(frozen=True, kw_only=True)
class FunctionOptions(OptionGroup):
    function: Annotated[
        list[str] | None,
        Option(
            metavar="MODULE:NAME", help="Load a function that the coordinator watches. Repeats."
        ),
    ] = None
    watch: list[Any] | None = watch_tables()

    def load(self) -> None:
        """Load the functions named by flags, and by the configuration's `[[watch]]` tables."""
        listed = [table["function"] for table in self.watch or () if "function" in table]
        paths: dict[str, str] = {}
        for path in dict.fromkeys(map(str, (*(self.function or ()), *listed))):
            name = load_function(path)
            if paths.setdefault(name, path) != path:
                raise InputError(f"{paths[name]} and {path} would both travel as {name!r}")
