"""Know when the picture across all your hosts changes, without moving their data."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigenwatch.api import AsyncClient as AsyncClient
    from eigenwatch.api import AsyncNode as AsyncNode
    from eigenwatch.api import Client as Client
    from eigenwatch.api import EigenwatchError as EigenwatchError
    from eigenwatch.api import InputError as InputError
    from eigenwatch.api import Model as Model
    from eigenwatch.api import Node as Node
    from eigenwatch.api.detector import Detector as Detector
    from eigenwatch.comparison.compare import compare as compare
    from eigenwatch.comparison.report import Report as Report

_APART = {"compare": "comparison.compare", "Report": "comparison.report"}
_APART |= {"Detector": "api.detector"}
__all__ = ["AsyncClient", "AsyncNode", "Client", "EigenwatchError", "InputError", "Model", "Node"]
__all__ += ["Detector", "Report", "compare"]


def __getattr__(name: str) -> Any:
    # Imported on first use: the command must limit BLAS threads before numpy loads.
    if name not in __all__:
        raise AttributeError(f"module 'eigenwatch' has no attribute {name!r}")
    return getattr(importlib.import_module(f"eigenwatch.{_APART.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
