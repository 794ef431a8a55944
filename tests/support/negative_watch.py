"""A whole kind of watch, as CONTRIBUTING.md describes it: does any host hold a negative value?"""

import numpy as np

from eigenwatch.models.windows import SumsStatistic
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.conditions import Condition
from eigenwatch.protocol.events import WatchEvent
from eigenwatch.protocol.monitor.strategy import NodeGuard, RootGuard, Strategy
from eigenwatch.protocol.monitor.watch import Ruling, Watch
from eigenwatch.system.options import option
from eigenwatch.watches.base import WHAT, Kind, KindOptions, Plot


class NegativesSeen(WatchEvent, tag="negatives", frozen=True):
    found: bool


class SameAnswer(Zone):
    """A part is (rows, negative rows)."""

    size = 2

    def __init__(self, found):
        self._found = found

    def embed(self, statistic):
        return statistic

    def contains(self, offset):
        return (offset[0] > 0) == self._found


class OwnAnswer(NodeGuard):
    """The fleet's answer can change only when some node's own does."""

    def check(self, part, rows_moved, now_s):
        if part()[1:].any() != self._epoch.start[1:].any():
            self.must_collect = True


class NothingToGrant(RootGuard):
    def grant(self, zone, fleet, children):
        return None


class OnChange(Strategy, tag="on change"):
    suits = "negative"

    def node_guard(self, name):
        return OwnAnswer()

    def root_guard(self, introduce):
        return NothingToGrant()


class NegativeWatch(Watch, tag="negative"):
    kind = "negative"
    column: str
    window: int
    span_s: float | None = None
    strategy: Strategy = OnChange()
    name: str = "negative"

    @property
    def fields(self):
        return (self.column,)

    @property
    def statistic(self):
        return SumsStatistic(1, 1, lambda rows: (rows < 0).sum(axis=0))

    def zone(self, model):
        return SameAnswer(bool(model[0]))

    def judge(self, collected, model, announced):
        found = bool(collected.total[1])
        if model is not None and bool(model[0]) == found:
            return Ruling()
        return Ruling(np.array([float(found)]), (NegativesSeen(found),))

    def conditions(self, answer):
        if answer.found:
            yield Condition("negative", f"{self.column} has gone below zero", self.name)


class NegativeOptions(KindOptions):
    subjects = ("negative",)
    negative: str | None = option("COLUMN", "Watch for a value below zero.", heading=WHAT)

    def watches(self, table_format):
        return [NegativeWatch(self.negative, *self.window_size(1))]


class Negative(Kind):
    options = NegativeOptions
    listed = (NegativesSeen,)

    def words(self, event):
        if isinstance(event, NegativesSeen):
            yield f"{event.watch}: {'a' if event.found else 'no'} value is negative"

    def plot(self, event):
        if isinstance(event, NegativesSeen):
            return Plot(points={"found": {"found": event.found}})
        return None

    def metrics(self, told):
        found = [(watch, event.found) for watch, event in told.answers(NegativesSeen).items()]
        yield "negative", "1 while some value is negative.", "watch", found
