"""One watch at one node: answers collections, and between them lets the strategy guard."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.windows import Window
from eigenwatch.models.zone import EmptyZone, Zone
from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.convergecast import (
    Collect,
    EpochModel,
    Monitor,
    Mover,
    Offer,
    Pool,
    Snapshot,
    Terms,
    Violation,
)
from eigenwatch.protocol.monitor.strategy import Epoch, NodeGuard
from eigenwatch.protocol.monitor.watch import Host, Watch
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import ProtocolError, Record

_TIMEOUTS_TO_ARRIVE = 2


class OwnSnapshot(Record, tag="taken"):
    """This node's statistic as it gave it to one collection."""

    session: int
    epoch: int
    statistic: Vector


@dataclass(slots=True)
class Memory:
    """What a node keeps of a watch while it moves about the tree."""

    window: Window
    ready: bool = False
    """Whether the warm-up is over. Until then the node relays, and contributes nothing."""
    snapshot: OwnSnapshot | None = None
    contribution: OwnSnapshot | None = None
    """Its part in the current model."""

    def revise(self, statistic: Vector) -> None:
        """The coordinator has learnt of this statistic without a collection."""
        if self.snapshot:
            self.snapshot = self.snapshot.replace(statistic=statistic)
        if self.contribution:
            part = self.contribution.replace(statistic=statistic)
            self.contribution = part if statistic[0] else None


@dataclass(frozen=True, slots=True)
class TreeView:
    """A node's place in the tree. A monitor lasts as long as the place does."""

    host: Host
    session: int
    tell: Callable[[str, WatchMessage], None]
    children: Callable[[], tuple[str, ...]]
    timeout_s: float


class NodeMonitor(Monitor):
    """It guards from a collection's terms until the next request."""

    def __init__(self, number: int, watch: Watch, memory: Memory, tree: TreeView) -> None:
        super().__init__(number, watch, tree.tell)
        self.guard: NodeGuard = watch.strategy.node_guard(tree.host.name)
        self._memory, self._tree = memory, tree
        self._window = self._no_rows = watch.statistic.window(watch.window)
        self._embedded: tuple[Zone, Vector, Vector] | None = None
        self._unsent: Pool | None = None
        self._early: list[tuple[str, WatchMessage]] = []
        self._sent: Pool | None = None
        self._on_its_way: tuple[float, Vector] | None = None
        self._in_model = self._rows_moved = self._asked = False
        self._counted = self._offered = self._offer_stale = False

    def window_changed(self) -> None:
        self._check_due = self._rows_moved = True

    def silent_for(self, coming: Matrix) -> int:
        """How many of these rows surely bring no message. Those with a gap will be skipped."""
        if not self._guarding or self._check_due or not self.guard.silent_for(coming[:1]):
            return 0
        complete = np.flatnonzero(~np.isnan(coming.sum(axis=1)))
        silent = self.guard.silent_for(coming[complete])
        return int(complete[silent]) if silent < len(complete) else len(coming)

    def receive(self, sender: str, message: WatchMessage) -> None:
        if isinstance(message, Collect | Terms) and sender != PARENT:
            raise ProtocolError(f"{message.tag} from below")
        if isinstance(message, Collect):
            self._collect(message)
        elif isinstance(message, Terms):
            self._accept(message)
        elif message.epoch != self.epoch:
            return  # it crossed a collection on the wire
        elif isinstance(message, Snapshot):
            if self._unsent:
                self._below.add(sender, message)
                self._answer_when_complete()
        elif not self._guarding:
            # By a side link, a message can overtake the terms that it follows from.
            self._early = [*self._early[-limits.MAX_NODES :], (sender, message)]
        else:
            self._offer_stale |= isinstance(message, Offer)
            self._receive_while_guarding(sender, message)

    def check(self, now_s: float) -> None:
        if self._guarding and (self._check_due or now_s >= self.guard.deadline_s):
            rows_moved, self._check_due, self._rows_moved = self._rows_moved, False, False
            self.guard.check(lambda: self._embed(self._window.value()), rows_moved, now_s)
            self._review_offer()
            if self.guard.must_collect and not self._asked:
                self._asked = True
                self._tell(PARENT, Violation(self.number, self.epoch))
        self._follow_spoken(now_s)

    def _follow_spoken(self, now_s: float) -> None:
        """What was said has arrived if the place outlasts a timeout. If not, it is still news."""
        if self._on_its_way and now_s > self._on_its_way[0]:
            self._memory.revise(self._on_its_way[1])
            self._on_its_way = None
        if self.guard.spoken is not None and not self._on_its_way:
            self._on_its_way = now_s + _TIMEOUTS_TO_ARRIVE * self._tree.timeout_s, self.guard.spoken
            self.guard.spoken = None

    def _embed(self, statistic: Vector) -> Vector:
        """A collection finds the work done by the last check, and so is answered sooner."""
        last = self._embedded
        if last is None or last[0] is not self._zone or last[1] is not statistic:
            last = self._embedded = self._zone, statistic, self._zone.embed(statistic)
        return last[2]

    def _collect(self, request: Collect) -> None:
        for spoken in (self._on_its_way[1] if self._on_its_way else None, self.guard.spoken):
            if spoken is not None:
                self._memory.revise(spoken)
        self._on_its_way = self.guard.spoken = None
        if request.regroup:
            self._regroup(request.model)
        self.epoch, self._guarding, self._early = request.epoch, False, []
        self._broadcast(request)
        self._unsent = self._take_snapshot(request.epoch, request.regroup)
        self._answer_when_complete()

    def _regroup(self, model: EpochModel | None) -> None:
        """Who counts changes only here, so that no ordinary collection mistakes it for data."""
        memory = self._memory
        self._zone = self.watch.zone(model.vector) if model else EmptyZone()
        self._children, self._counted = self._tree.children(), memory.ready
        self._window = memory.window if self._counted else self._no_rows
        if model:
            self._note_model(model.session, model.epoch)
        else:
            memory.contribution = None
        # A node that was away keeps its part in an older model, or its change would go untold.
        part = memory.contribution
        self._in_model = bool(
            model and part and (part.session, part.epoch) == (model.session, model.epoch)
        )

    def _note_model(self, session: int, epoch: int) -> None:
        """If the model was built from the last snapshot, that is this node's part in it."""
        snapshot = self._memory.snapshot
        if snapshot and (snapshot.session, snapshot.epoch) == (session, epoch):
            self._memory.contribution = snapshot if snapshot.statistic[0] else None

    def _take_snapshot(self, epoch: int, regroup: bool) -> Pool:
        now, contribution = self._window.value(), self._memory.contribution
        self._memory.snapshot = OwnSnapshot(self._tree.session, epoch, now)
        self._rows_moved = False
        blocks = self.watch.blocks(self._memory.window) if regroup and now[0] else ()
        digest = self.watch.digest(self._tree.host, self._memory.window) if now[0] else None
        own = Pool(now, newcomers=int(now[0] > 0), blocks=blocks, digest=digest)
        if contribution is None or not self._counted:
            return own
        then = contribution.statistic
        score = 0.0
        if now is not then:
            score = self._zone.distance((self._embed(now) - self._zone.embed(then))[1:])
        own = own.replace(newcomers=0, score=score, movers=(Mover(self._tree.host.name, score),))
        if regroup:
            return own.replace(newcomers=int(not self._in_model), before=then, after=now)
        return own

    def _pooled_with(self, own: Pool) -> Snapshot:
        claim = self.guard.claim(list(self._below.children.values()))
        pool = self._sent = self._below.pool(own).replace(claim=claim)
        if pool.blocks:
            rough = self.watch.strategy.round_blocks(self.watch, pool.total, pool.blocks)
            pool = pool if rough is None else pool.replace(blocks=(), rough_blocks=rough)
        return Snapshot(self.number, self.epoch, pool)

    def _answer_when_complete(self) -> None:
        if self._unsent and self._below.complete:
            self._tell(PARENT, self._pooled_with(self._unsent))
            self._unsent = None

    def _review_offer(self) -> None:
        willing = self.guard.volunteers and self._below.complete
        if willing != self._offered or (willing and self._offer_stale):
            snapshot = None
            if willing:
                snapshot = self._pooled_with(self._take_snapshot(self.epoch + 1, regroup=False))
            self._tell(PARENT, Offer(self.number, self.epoch, snapshot))
        self._offered, self._offer_stale = willing, False

    def _accept(self, terms: Terms) -> None:
        snapshot = self._memory.snapshot
        answered = self.epoch and not self._unsent and terms.epoch == self.epoch + self._guarding
        if not (answered and snapshot and self._sent):
            raise ProtocolError("terms for a collection that this node has not answered")
        self._zone = self.watch.zone(terms.model) if len(terms.model) else EmptyZone()
        self.epoch = terms.epoch
        self._note_model(self._tree.session, terms.model_epoch)
        agreed = (self.number, self.epoch), terms.model, self._zone, terms.grant
        collected = self._embed(snapshot.statistic), self._sent, self._below.children
        self._broadcast(terms.replace(depth=terms.depth + 1))
        self._offered = self._asked = self.guard.must_collect = False
        own = self._tell, self._window, terms.depth
        self.guard.begin(Epoch(self.watch, *agreed, *collected, *own))
        # Rows kept arriving during the collection, and their drift is checked now.
        self._guarding = self._check_due = True
        early, self._early = self._early, []
        for sender, message in early:
            self.receive(sender, message)
