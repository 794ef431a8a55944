"""A strategy: who speaks, and when, so that every part of the fleet's sum fits the zone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.windows import Window
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError, Record

if TYPE_CHECKING:
    from eigenwatch.protocol.monitor.convergecast import Pool
    from eigenwatch.protocol.monitor.watch import Collected, Watch

Introduce = Callable[[str, str], None]
"""Opens a side link between two nodes. Each then knows the other as `beside(name)`."""


@dataclass(frozen=True, slots=True)
class Epoch:
    """What one process knows as an epoch begins, from the collection that began it."""

    watch: "Watch"
    stamp: tuple[int, int]
    """The watch's number and the epoch's, with which every message begins."""
    model: Vector
    """Empty if no node had a row."""
    zone: Zone
    grant: Record | None
    """What the coordinator's guard decided for the whole tree."""
    start: Vector
    """The part that the epoch starts from: a node's snapshot, or at the root their total."""
    subtree: "Pool"
    """This process's, bit for bit as its parent has it."""
    children: Mapping[str, "Pool"]
    tell: Callable[[str, WatchMessage], None]
    window: Window | None = None
    """A node's own, or an empty one if it does not count yet."""
    depth: int = 0

    def broadcast(self, message: WatchMessage) -> None:
        for child in self.children:
            self.tell(child, message)


class Guard:
    """One process's share in a strategy, for one watch. It lives across epochs."""

    deadline_s: float = math.inf
    """When `check` must run again, even if nothing changes."""

    volunteers: bool = False
    """While set at every process, a collection rises from the leaves without a request."""

    must_collect: bool = False
    """Once set at any process, a request rises to the coordinator, and it collects."""

    def begin(self, epoch: Epoch) -> None:
        self._epoch = epoch

    def receive(self, sender: str, message: WatchMessage) -> None:
        """Take in a message of the current epoch. `check` follows."""
        raise ProtocolError(f"{message.tag} has no place in this strategy")


class NodeGuard(Guard, ABC):
    spoken: Vector | None = None
    """If models are built without a collection: this node's statistic as it last told of it."""

    def claim(self, children: Sequence["Pool"]) -> Record | None:
        """What else the coordinator's guard needs to know of this node's subtree."""
        return None

    @abstractmethod
    def check(self, part: Callable[[], Vector], rows_moved: bool, now_s: float) -> None:
        """Speak if need be, after rows, a message or the deadline. `part` gives the window's."""

    def silent_for(self, coming: Matrix) -> int:
        """How many of these complete rows surely bring no message."""
        return 0


class RootGuard(Guard, ABC):
    watch: "Watch"

    model_stayed: bool = False
    """Whether the latest collection left the model as it was."""

    estimate: "Collected | None" = None
    """What `check` leaves here is ruled on without a collection."""

    @abstractmethod
    def grant(self, zone: Zone, fleet: "Pool", children: Sequence["Pool"]) -> Record | None:
        """What rides down the broadcast that ends a collection."""

    def check(self, now_s: float) -> bool:
        """Speak if need be, and say whether to collect."""
        return False


class Strategy(Record):
    """A strategy's settings. They travel to the nodes inside the watch."""

    suits: ClassVar[str] = "covariance"
    """The kind of watch that it can guard."""

    def accept(self, watch: "Watch") -> None:
        """Raise InputError if it cannot guard this very watch."""

    def round_blocks(
        self, watch: "Watch", total: Vector, blocks: Sequence[Vector]
    ) -> tuple[bytes, ...] | None:
        """A shorter form of a subtree's blocks, if they need not travel exactly."""
        return None

    def restore_blocks(
        self, watch: "Watch", total: Vector, rough: Sequence[bytes]
    ) -> tuple[Vector, ...]:
        raise ProtocolError(f"{self.tag} rounds no blocks")

    def in_steps(self) -> "Strategy":
        """The same strategy for a replay, in which all the rows of a step come at one instant."""
        return self

    @property
    def has_side_links(self) -> bool:
        """Whether nodes talk outside the tree. A replay then feeds all before any may talk."""
        return False

    @abstractmethod
    def node_guard(self, name: str) -> NodeGuard: ...

    @abstractmethod
    def root_guard(self, introduce: Introduce) -> RootGuard: ...
