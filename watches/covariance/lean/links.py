"""What a node and the root both keep and say: the reference, and a copy of each child's subtree.

Corrections are deltas, and rest on the ordered channel.
"""

import contextlib
import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.monitor.convergecast import Mover, shares_of
from eigenwatch.protocol.monitor.strategy import Epoch, Guard
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect
from eigenwatch.watches.covariance.lean.corrections.copies import Copy
from eigenwatch.watches.covariance.lean.slack import (
    SlackOf,
    Whitening,
    allowance,
    fraction_of,
    resolved,
)

if TYPE_CHECKING:
    from eigenwatch.watches.covariance.watch import CovarianceWatch

_KEPT_REFERENCES = 8
"""A child's correction may cross this many new references on the wire."""
_REFERENCE_SLACK = 0.3
"""A new reference is rounded to a fraction of this fraction of itself."""


class Shares(Record, tag="shares"):
    """The grant: what each link's slack is made of."""

    path: float
    """Of their own copies, what the links from a leaf to the root take together."""
    relay: float
    """The fraction of the copy of a node with children. A leaf has what those above it leave."""
    common: float
    """The fraction of the reference."""
    count: float
    """The fraction of the slack's weight by which a copy's count may be off."""

    def __post_init__(self) -> None:
        if not (
            0 < self.common < 1 and all(0 <= x < 1 for x in (self.path, self.relay, self.count))
        ):
            raise ValueError("a share lies between 0 and 1")


class CopyCorrection(WatchMessage, tag="c"):
    """Up: to the copy of a subtree. Its tag is short, since nearly every message is one."""

    version: int
    """Of the reference that the corrections were rounded under."""
    correction: bytes
    movers: tuple[str, ...] = ()
    """From a relay: the nodes whose change this is."""
    shares: bytes = b""
    """And their shares of it, in 255ths."""

    def __post_init__(self) -> None:
        if len(self.movers) != len(self.shares):
            raise ValueError("its lists do not match")


class ReferenceCorrection(WatchMessage, tag="reference"):
    """Down: to the reference."""

    correction: bytes


def as_covariance_watch(watch: Watch) -> "CovarianceWatch":
    """That class imports its default strategy, so it cannot be imported here."""
    return cast("CovarianceWatch", watch)


@dataclass(slots=True)
class Branch:
    """A child's subtree, as its parent knows it."""

    copy: Copy
    relays: bool
    accounted: Moments
    """The copy as it was when this process last passed a change on."""
    size: float = 0.0
    movers: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Since then, the summed sizes of its corrections, and the parts of the nodes named."""


class Links(Guard):
    def begin(self, epoch: Epoch) -> None:
        self._epoch, self._watch = epoch, as_covariance_watch(epoch.watch)
        self._floor, self._statistic = self._watch.floors, self._watch.statistic
        self._shares = expect(Shares, epoch.grant)
        self._branches: dict[str, Branch] = {}
        for child, pool in epoch.children.items():
            copy = self._watch.moments(pool.total)
            self._branches[child] = Branch(Copy(copy), pool.levels > 1, copy)
        self._commons: dict[int, Moments] = {}
        self._version = -1
        self._empty = not len(epoch.model)
        if not self._empty:
            self._reference = Copy(self._watch.moments(epoch.model))
            self._note_reference()

    def receive(self, sender: str, message: WatchMessage) -> None:
        if sender not in self._branches or not isinstance(message, CopyCorrection):
            raise ProtocolError(f"{message.tag} has no place in lean")
        if message.version not in self._commons:
            self.must_collect = True
            return
        branch = self._branches[sender]
        slack_of = self._allowance(branch.relays, self._epoch.depth + 1, message.version)
        before = branch.copy.moments
        after = self._take(branch.copy, message.correction, slack_of)
        if branch.relays:
            size = self._change_size(before, after)
            for name, share in zip(message.movers, message.shares, strict=True):
                branch.movers[name] += size * share / 255
            branch.size += size

    def _allowance(self, relays: bool, depth: int, version: int) -> SlackOf:
        share = (
            self._shares.relay if relays else self._shares.path - (depth - 1) * self._shares.relay
        )
        return allowance(share, self._commons[version], self._watch.floor)

    def _take(self, copy: Copy, correction: bytes, slack_of: SlackOf) -> Moments:
        try:
            return copy.take(correction, slack_of)
        except ProtocolError:
            self.must_collect = True  # every later delta would rest on this one
            raise

    def _note_reference(self) -> None:
        self._version += 1
        common = resolved(self._reference.moments, self._floor) * self._shares.common
        self._commons[self._version] = common
        self._commons.pop(self._version - _KEPT_REFERENCES, None)

    def _reference_slack(self, reference: Moments) -> Moments:
        return fraction_of(reference, _REFERENCE_SLACK, self._floor)

    def _pooled(self, *own: Vector) -> Moments:
        copies = [branch.copy.moments.pack() for branch in self._branches.values()]
        return self._watch.moments(self._statistic.merge([*own, *copies]))

    def _movers(self, own: Mapping[str, float]) -> dict[str, float]:
        """Each node's share of the change since the last call."""
        scores = dict(own)
        for child, branch in self._branches.items():
            if (now := branch.copy.moments) is not branch.accounted:
                score = self._change_size(branch.accounted, now)
                named = {name: part / branch.size for name, part in branch.movers.items() if part}
                for name, share in (named if branch.relays else {child: 1.0}).items():
                    scores[name] = score * share
                self._branches[child] = Branch(branch.copy, branch.relays, now)
        return shares_of(map(Mover, scores, scores.values()), sum(scores.values()))

    @abstractmethod
    def _metric(self) -> Whitening:
        """About what this process last passed on. In a stale reference's units, a burst that
        leaves the window would weigh as much as one that enters."""

    def _change_size(self, before: Moments, after: Moments) -> float:
        with contextlib.suppress(ArithmeticError, ValueError), np.errstate(over="raise"):
            metric = self._metric()
            centre = metric.unit.mean
            change = metric.of(after.about(centre) - before.about(centre))
            if largest := float(max(change.max(), -change.min())):
                change /= largest
                return largest * math.sqrt(np.vdot(change, change))
        return 0.0
