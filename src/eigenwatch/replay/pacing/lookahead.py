"""A simulated node need not be woken for rows about which it is sure to say nothing."""

from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.replay.pacing.feed import PacedFeed
from eigenwatch.replay.pacing.messages import Pace
from eigenwatch.replay.pacing.node import PacedNode


class LookaheadNode:
    """It catches up on the rows that it has put off before it hears anything."""

    def __init__(self, node: PacedNode, feed: PacedFeed) -> None:
        self.node, self.feed = node, feed
        self._pace = node.pace
        self._silent_until: int | None = None
        """A number of rows read. None after anything that may have changed it."""

    @property
    def deadline_s(self) -> float:
        return self.node.deadline_s

    @property
    def last_row_s(self) -> float | None:
        put_off = self._pace.rows - self.node.pace.rows
        return self.feed.time_ahead_s(put_off) if put_off else self.node.last_row_s

    def step(self, pace: Pace) -> bool:
        """Returns whether the node needs a turn."""
        if self._silent_until is None:
            self._silent_until = self.node.rows + self.feed.silent_rows(pace.rows - self._pace.rows)
        self._pace = pace
        if pace.until_s is None and pace.rows <= self._silent_until:
            return False
        self._catch_up()
        return True

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self._catch_up()
        self.node.receive(route, data, now_s)

    def advance(self, now_s: float) -> Effects:
        return self.node.advance(now_s)

    def _catch_up(self) -> None:
        self.node.pace, self._silent_until = self._pace, None
        while self.feed.wanted():
            if self.feed.dry:
                self.feed.refill()
            self.feed.pour()
