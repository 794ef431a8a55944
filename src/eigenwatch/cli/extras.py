"""One line, and no traceback, when an optional library is missing."""

from importlib.util import find_spec

from eigenwatch.system.errors import InputError


def require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(f'this needs {missing[0]}: run pip install ".[{extra}]" in your clone')
