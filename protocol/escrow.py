"""Escrow: the root lends slack to the nodes, and each is silent while its drift fits its loan.

A loan is weight at a zone's centre. The fleet's part is the sum of

    each node's:  its share of the loan + (own drift + children's reports - own last report)
    the root's:   collected total - the loan + children's reports

so while all of them fit the zone, so does the fleet. A statistic may be cut into sections, each
with its own loan and reports. Each kind of watch says what fits, and what its root does when its
own part no longer does.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import Zone
from eigenwatch.protocol.monitor.convergecast import Pool
from eigenwatch.protocol.monitor.strategy import Epoch, Guard, NodeGuard, RootGuard
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect, expect_size

_SUBTREE_EXPONENT = 2 / 3
"""Drifts partly cancel in a subtree, so its stake need not grow as fast as its size."""
_LARGEST_COUNT = 2.0**51


class _SectionState(WatchMessage):
    section: int

    @property
    def slot(self) -> Hashable:
        return self.tag, self.watch, self.section


class EscrowReport(_SectionState, tag="report"):
    """Up: a subtree's known drift since the epoch began. It is cumulative, never a delta."""

    drift: Vector | None
    counts: tuple[int, ...] = ()
    """In its place, whole numbers, which are shorter: 2n for a gain of n, 2n - 1 for a loss."""
    saved: int = 0
    """How many reports the subtree has been spared, by holding changes back."""

    @property
    def values(self) -> Vector:
        folded = np.array(self.counts, np.float64)
        return np.where(folded % 2, -(folded + 1), folded) / 2 if self.drift is None else self.drift


class Recentre(_SectionState, tag="recentre"):
    """Down: a section's loan from now on. Without one, report every change."""

    loan: Record | None


class Stakes(Record, tag="stakes"):
    """A claim: the sum of a subtree's stakes in the loans."""

    total: float


class Loans(Record, tag="loans"):
    """The grant: the sum of all the stakes, and each section's loan."""

    stakes: float
    each: tuple[Record | None, ...]


def _stakes_of(subtrees: Iterable[Pool]) -> float:
    return sum(expect(Stakes, subtree.claim).total for subtree in subtrees)


class Ledger(Guard):
    """What a node and the root both keep: the loans, and the children's latest reports."""

    def begin(self, epoch: Epoch) -> None:
        self._epoch, self._sections = epoch, epoch.zone.sections
        self._reports: list[dict[str, Vector]] = [{} for _ in self._sections]
        self._saved_below: dict[str, int] = {}
        self._below = np.zeros(epoch.zone.size)
        for section, loan in enumerate(expect(Loans, epoch.grant).each):
            self._take_loan(self._known(section), loan)

    def receive(self, sender: str, message: WatchMessage) -> None:
        if not isinstance(message, EscrowReport) or sender not in self._epoch.children:
            raise ProtocolError(f"{message.tag} has no place in escrow")
        below = self._below[self._sections[self._known(message.section)]]
        reports = self._reports[message.section]
        reports[sender] = expect_size(message.values, len(below))
        self._saved_below[sender] = message.saved
        # Summed afresh, so that a huge report leaves no rounding behind once replaced.
        below[:] = np.sum(list(reports.values()), axis=0)

    @abstractmethod
    def _take_loan(self, section: int, loan: Record | None) -> None: ...

    def _recentre(self, section: int, loan: Record | None) -> None:
        self._take_loan(self._known(section), loan)
        self._epoch.broadcast(Recentre(*self._epoch.stamp, section, loan))

    def _known(self, section: int) -> int:
        if section >= len(self._sections):
            raise ProtocolError("a section that the statistic does not have")
        return section


class EscrowNode(Ledger, NodeGuard):
    def claim(self, children: Sequence[Pool]) -> Stakes:
        self._stake = float((1 + sum(child.nodes for child in children)) ** _SUBTREE_EXPONENT)
        return Stakes(self._stake + _stakes_of(children))

    def begin(self, epoch: Epoch) -> None:
        super().begin(epoch)
        self._share = self._stake / max(expect(Loans, epoch.grant).stakes, 1.0)
        self._reported, self._seen = np.zeros((2, epoch.zone.size))
        self._spared = 0

    def receive(self, sender: str, message: WatchMessage) -> None:
        if isinstance(message, Recentre) and sender == PARENT:
            self._recentre(message.section, message.loan)
        else:
            super().receive(sender, message)

    def check(self, part: Callable[[], Vector], rows_moved: bool, now_s: float) -> None:
        drift = part() - self._epoch.start + self._below
        self._spared += bool((drift != self._seen).any())
        self._seen, held = drift, drift - self._reported
        for section in self._overdrawn(held) if held.any() else ():
            values = self._reported[self._sections[section]] = drift[self._sections[section]]
            self._spared -= 1
            saved = max(self._spared + sum(self._saved_below.values()), 0)
            self._epoch.tell(
                PARENT, EscrowReport(*self._epoch.stamp, section, *_packed(values), saved)
            )

    @abstractmethod
    def _overdrawn(self, held: Vector) -> Iterable[int]:
        """The sections in which this node's share of the loan does not cover what it holds back."""


class EscrowRoot(Ledger, RootGuard):
    def grant(self, zone: Zone, fleet: Pool, children: Sequence[Pool]) -> Loans:
        return Loans(_stakes_of(children), tuple(self._first_loans(zone, fleet.total)))

    @abstractmethod
    def _first_loans(self, zone: Zone, total: Vector) -> Iterable[Record | None]:
        """One for each section, given the collected statistic."""


def _packed(values: Vector) -> tuple[Vector | None, tuple[int, ...]]:
    if (values % 1).any() or np.abs(values).max() > _LARGEST_COUNT:
        return values, ()
    return None, tuple((2 * np.abs(values) - (values < 0)).astype(int).tolist())
