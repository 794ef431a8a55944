"""Know when the picture across all your hosts changes, without moving their data."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigenwatch.api.client import AsyncClient, Client, Model
    from eigenwatch.api.detector import Detector
    from eigenwatch.api.node import AsyncNode, Node
    from eigenwatch.comparison.compare import compare
    from eigenwatch.comparison.report import Report
    from eigenwatch.system.errors import EigenwatchError, InputError

__all__ = ["AsyncClient", "AsyncNode", "Client", "EigenwatchError", "InputError", "Model", "Node"]
__all__ += ["Detector", "Report", "compare"]
_MODULES = {
    "api.client": ("AsyncClient", "Client", "Model"),
    "api.detector": ("Detector",),
    "api.node": ("AsyncNode", "Node"),
    "comparison.compare": ("compare",),
    "comparison.report": ("Report",),
    "system.errors": ("EigenwatchError", "InputError"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use: the command must limit BLAS threads before numpy loads.
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"eigenwatch.{module}"), name)
    raise AttributeError(f"module 'eigenwatch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
