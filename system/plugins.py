"""Code that may be absent: an optional library, or what this host's own options name."""

import pkgutil
import runpy
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from eigenwatch.system.errors import InputError

Plugin = Callable[..., Any]


def require(extra: str, *modules: str) -> None:
    """One line, and no traceback, when an optional library is missing."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(f'this needs {missing[0]}: run pip install ".[{extra}]" in your clone')


def load_object(path: str) -> Any:
    """What `MODULE:NAME` or `FILE.py:NAME` names. The path never comes from another host."""
    place, _, name = path.rpartition(":")
    try:
        return runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(path)
    except Exception as error:  # importing runs the user's code
        raise InputError(
            f"cannot load {path} as FILE.py:NAME, or as MODULE:NAME, installed or on PYTHONPATH "
            f"({type(error).__name__}: {error})"
        ) from error


def load_plugin(path: str) -> Plugin:
    plugin: Plugin = load_object(path)
    if not callable(plugin):
        raise InputError(f"{path} is neither a function nor a class")
    return plugin
