"""Loading the user's functions, from this host's own options and nowhere else."""

from collections.abc import Iterable

from eigenwatch.system.errors import InputError
from eigenwatch.system.plugins import load_object
from eigenwatch.watches.threshold.maths.function import Function
from eigenwatch.watches.threshold.maths.registry import register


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


def load_functions(paths: Iterable[str]) -> None:
    named: dict[str, str] = {}
    for path in dict.fromkeys(paths):
        name = load_function(path)
        if named.setdefault(name, path) != path:
            raise InputError(f"{named[name]} and {path} would both travel as {name!r}")
