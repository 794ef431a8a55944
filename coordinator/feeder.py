"""What the daemon knows of the agentless nodes: something runs them while it is active."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.protocol.transport.keys import Key


class Post(NamedTuple):
    """An active coordinator, where it listens, and the key that it admits such nodes by."""

    machine: CoordinatorMachine
    wake: Callable[[], None]
    address: str
    key: Key | None


class Feeder(ABC):
    @abstractmethod
    async def feed(self, post: Post, strict: bool) -> None:
        """Until cancelled. If `strict`, a source that has never worked raises InputError."""

    @abstractmethod
    async def is_reachable(self) -> bool:
        """Whether its source answers, so that a standby could take over."""
