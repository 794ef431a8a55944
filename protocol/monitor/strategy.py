"""A strategy: who speaks, and when, so that every part of the fleet's sum fits the zone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.statistic import Window
from eigenwatch.models.zone import EmptyZone, Zone
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError, Record

if TYPE_CHECKING:
    from eigenwatch.protocol.monitor.watch import Watch

Introduce = Callable[[str, str], None]
"""Opens a side link between two nodes. Each then knows the other as `beside(name)`."""


@dataclass(frozen=True, slots=True)
class Collection:
    """One process's view of the collection that begins an epoch, in whole statistics."""

    watch: "Watch"
    model: Vector
    """Empty if no node had a row."""
    total: Vector
    """Of this process's subtree, bit for bit as its parent has it."""
    totals: Mapping[str, Vector]
    """Of each child's subtree."""
    claims: Mapping[str, Record | None]
    window: Window | None = None
    """A node's own, if it counts."""


@dataclass(frozen=True, slots=True)
class Epoch:
    """What one process knows as an epoch begins."""

    watch: int
    epoch: int
    zone: Zone
    grant: Record | None
    """What the coordinator's guard decided for the whole tree."""
    start: Vector
    """The part that the epoch starts from: a node's snapshot, or at the root their total."""
    children: tuple[str, ...]
    tell: Callable[[str, WatchMessage], None]
    collection: Collection | None = None
    """None if the epoch begins from a forecast."""


@dataclass(frozen=True, slots=True)
class Estimate:
    """A pooled statistic that is to become the model, though no collection found it."""

    total: Vector
    error: float
    """A bound on its divergence from the truth."""
    movers: Mapping[str, float]


class Forecast(Record, tag="forecast"):
    """Terms sent with the request for a collection: guard about this estimate of its result."""

    statistic: Vector
    grant: Record | None


class Guard(ABC):
    """One process's share in a strategy, for one watch. It lives across epochs."""

    deadline_s: float = math.inf
    """When `check` must run again, even if nothing changes."""

    volunteers: bool = False
    """While set at every process, a collection rises from the leaves without a request."""

    def claim(self, children: Sequence[Record | None]) -> Record | None:
        """What rides up the convergecast, given what the children sent."""
        return None

    @abstractmethod
    def begin(self, epoch: Epoch) -> None: ...

    @abstractmethod
    def receive(self, sender: str, message: WatchMessage) -> None:
        """Take in a message of the current epoch. `check` follows."""


class NodeGuard(Guard):
    """It defines `check`, or `look` if it does not always need its window's part."""

    spoken: Vector | None = None
    """If models are built without a collection: this node's statistic as it last told of it."""

    def look(self, part: Callable[[], Vector], rows_moved: bool, now_s: float) -> None:
        """Called after rows, a message or the deadline."""
        self.check(part(), now_s)

    def check(self, own: Vector, now_s: float) -> None:
        """Speak if need be, given the part that this node's window now amounts to."""
        raise NotImplementedError

    def silent_for(self, coming: Matrix) -> int:
        """How many of these complete rows surely bring no message."""
        return 0


class RootGuard(Guard):
    watch: "Watch"

    zone: Zone = EmptyZone()
    """The zone of the latest collection. It is set before `grant` is called."""

    model_stayed: bool = False
    """Whether that collection left the model as it was."""

    finding: Vector | Estimate | None = None
    """A pooled statistic that `check` leaves here is ruled on without a collection."""

    def grant(self, claim: Record | None, total: Vector) -> Record | None:
        """What rides down the broadcast, given the tree's claim and collected part."""
        return None

    def forecast(self) -> Forecast | None:
        """Asked as a collection begins. One that it then `honours` saves the broadcast."""
        return None

    def honours(self, forecast: Forecast, total: Vector) -> bool:
        """Whether nodes that guard by the forecast also keep the fleet inside `zone`."""
        return False

    @abstractmethod
    def check(self, now_s: float) -> bool:
        """Speak if need be, and say whether to collect."""


class Strategy(Record):
    """A strategy's settings. They travel to the nodes inside the watch."""

    suits: ClassVar[str] = "covariance"
    """The kind of watch that it can guard."""

    def accept(self, watch: "Watch") -> None:
        """Raise InputError if it cannot guard this very watch."""

    def cheaper(self, watch: "Watch") -> str | None:
        """The strategy to suggest, should this one send more than the rows would take."""
        return None

    def round_blocks(
        self, watch: "Watch", total: Vector, blocks: Sequence[Vector]
    ) -> Record | None:
        """A shorter form of a subtree's blocks, if they need not travel exactly."""
        return None

    def restore_blocks(self, watch: "Watch", total: Vector, rough: Record) -> tuple[Vector, ...]:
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
