"""The Python API: a node inside your own process, and a client of the coordinator."""

from eigenwatch.api.client import AsyncClient, Client
from eigenwatch.api.model import Model
from eigenwatch.api.node import AsyncNode, Node
from eigenwatch.system.errors import EigenwatchError, InputError

__all__ = ["AsyncClient", "AsyncNode", "Client", "EigenwatchError", "InputError", "Model", "Node"]
