"""Waves down the tree that feed a step, and tell when the network is quiet."""

from collections.abc import Iterable

from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import Record
from eigenwatch.replay.pacing.clocks import earliest, latest


class Pace(Message, tag="pace"):
    """Read on to row `rows`, and take `clock_s` as the time for protocol timers."""

    rows: int
    clock_s: float
    read_only: bool = False
    """Say nothing about the rows until the next wave."""
    until_s: float | None = None
    """If set, read on to this time of the data instead."""


class NodeClock(Record, tag="node clock"):
    name: str
    last_row_s: float


class Paced(Message, tag="paced"):
    """A subtree's answer, once all of it has read and checked."""

    told: int
    heard: int
    rows: int
    """Rows read, by all its nodes."""
    furthest: int
    """Rows read by the node that has read most."""
    ended: bool
    deadline_s: float | None
    last_row_s: float | None = None
    """The latest time in the rows read."""
    next_change_s: float | None = None
    """When a row next enters or leaves a window by time."""
    clocks: tuple[NodeClock, ...] = ()

    @staticmethod
    def of(answers: Iterable["Paced"]) -> "Paced":
        parts = list(answers)
        return Paced(
            sum(part.told for part in parts),
            sum(part.heard for part in parts),
            sum(part.rows for part in parts),
            max(part.furthest for part in parts),
            all(part.ended for part in parts),
            earliest(part.deadline_s for part in parts),
            latest(part.last_row_s for part in parts),
            earliest(part.next_change_s for part in parts),
            tuple(clock for part in parts for clock in part.clocks),
        )
