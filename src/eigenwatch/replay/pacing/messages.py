"""Down the tree goes how far to read, and up it comes how far every node has got."""

import math
from collections.abc import Iterable

from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import Record

BEFORE_ALL_S = -1e18
"""A replay by time first paces to this, to learn when the data begins. It has no date."""


class Pace(Message, tag="pace"):
    """Read on to row `rows`, or if `until_s` is set, to that time of the data."""

    rows: int = 0
    until_s: float | None = None
    clock_s: float | None = None
    """The time for protocol timers, unless it is the simulator's."""
    read_only: bool = False
    """Say nothing about the rows until the next wave."""
    deferred: bool = False
    """Tell what the host finds in them, but leave the watches' talk to a later step."""

    @property
    def place(self) -> float:
        return self.rows if self.until_s is None else self.until_s


class NodeClock(Record, tag="node clock"):
    name: str
    last_row_s: float


class Paced(Message, tag="paced"):
    """A subtree's answer, once all of it has read and checked."""

    told: int
    heard: int
    deadline_s: float | None
    rows: int = 0
    """Rows read, by all its nodes."""
    next_change_s: float | None = None
    """When a row next enters or leaves a window by time."""
    clocks: tuple[NodeClock, ...] = ()
    wakes_at: float | None = None
    """No deferred pace short of this place brings any news."""

    @staticmethod
    def of(*parts: "Paced") -> "Paced":
        return Paced(
            sum(part.told for part in parts),
            sum(part.heard for part in parts),
            earliest(part.deadline_s for part in parts),
            sum(part.rows for part in parts),
            earliest(part.next_change_s for part in parts),
            tuple(clock for part in parts for clock in part.clocks),
            earliest(part.wakes_at for part in parts),
        )


def earliest(times_s: Iterable[float | None]) -> float | None:
    """None stands for never, since a message cannot hold an infinity."""
    return min((s for s in times_s if s is not None and s < math.inf), default=None)
