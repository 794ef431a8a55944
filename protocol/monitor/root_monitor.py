"""One watch at the coordinator: collects when the strategy asks, and rules on the result."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.zone import EmptyZone, Zone
from eigenwatch.protocol.events import Event, OnEvent, Warned
from eigenwatch.protocol.monitor.convergecast import (
    Collect,
    Convergecast,
    EpochModel,
    Monitor,
    Pool,
    Snapshot,
    Terms,
    shares_of,
)
from eigenwatch.protocol.monitor.strategy import Epoch, Introduce, RootGuard
from eigenwatch.protocol.monitor.watch import Collected, Watch
from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import drawing_zone


@dataclass(frozen=True, slots=True)
class Answer:
    """A watch's present answer: all that a restarted coordinator needs to resume it."""

    model: EpochModel
    weight: float
    announcement: Event | None


@dataclass(frozen=True, slots=True)
class Root:
    """The coordinator, as its monitors see it."""

    session: int
    tell: Callable[[str, WatchMessage], None]
    emit: OnEvent
    introduce: Introduce


class RootMonitor(Monitor):
    def __init__(self, number: int, watch: Watch, root: Root, answer: Answer | None = None) -> None:
        super().__init__(number, watch, root.tell)
        self.answer = answer
        self.epoch = answer.model.epoch if answer else 0
        self.successor: Watch | None = None
        self.collections = self.rebuilds = 0
        self._root = root
        self.guard: RootGuard = watch.strategy.root_guard(root.introduce)
        self.guard.watch = watch
        self.collecting = self._regrouping = self._said_empty = False

    @property
    def announcement(self) -> Event | None:
        """The event that told of the present answer."""
        return self.answer.announcement if self.answer else None

    @property
    def empty(self) -> bool:
        """Whether no node had a row at the last collection. The model, if any, is only kept."""
        return isinstance(self._zone, EmptyZone)

    def suspend(self) -> None:
        """A node is gone, so nothing holds and no collection can end until `regroup`."""
        self.collecting = self._guarding = False

    def regroup(self, children: tuple[str, ...]) -> None:
        self._children = children
        self._collect(regroup=True)

    def collect_soon(self) -> None:
        self.guard.must_collect = self._check_due = True

    def receive(self, sender: str, message: WatchMessage) -> None:
        if message.epoch != self.epoch:
            return  # it crossed a collection on the wire
        if isinstance(message, Snapshot):
            if self.collecting:
                self._below.add(sender, message)
        elif self._guarding:
            self._receive_while_guarding(sender, message)

    def check(self, now_s: float) -> None:
        if self.collecting and self._below.complete:
            self._conclude()
        while self._guarding and (self._check_due or now_s >= self.guard.deadline_s):
            self._check_due = False
            asks = self.guard.must_collect or self.guard.check(now_s)
            if (found := self.guard.estimate) and self.answer:
                # Unless it must become the model, the nodes' parts are still the collection's.
                self._judge(found, self.answer.weight if found.error is None else found.total[0])
            self.guard.estimate = None
            offered = self.guard.volunteers and self._below.complete
            if asks or (offered and self.empty):
                self._collect(regroup=self.empty)
            elif offered:
                self.epoch, self._regrouping = self.epoch + 1, False
                self.collecting, self._guarding = True, False
                self._conclude()

    def _collect(self, regroup: bool) -> None:
        self.epoch += 1
        self.collecting, self._guarding, self._regrouping = True, False, regroup
        model = self.answer.model if regroup and self.answer else None
        if model:
            self._zone = self.watch.zone(model.vector)
        self._broadcast(Collect(self.number, self.epoch, regroup, model))

    def _conclude(self) -> None:
        # If these snapshots are refused, the collection stays open until its deadline.
        below, self._below = self._below, Convergecast(self._children, self.watch)
        with drawing_zone():
            pool = below.pool()
        before = self.answer
        if pool.total[0]:
            self._rule(pool)
        else:
            self._stand_empty()
        self._said_empty = self.empty
        self.guard.model_stayed, self.guard.must_collect = self.answer is before, False
        model, model_epoch = np.empty(0), 0
        if self.answer and not self.empty:
            model = self.answer.model.vector
        if self.answer and self.answer.model.session == self._root.session:
            model_epoch = self.answer.model.epoch
        grant = self.guard.grant(self._zone, pool, list(below.children.values()))
        self._broadcast(Terms(self.number, self.epoch, grant, model, model_epoch))
        agreed = (self.number, self.epoch), model, self._zone, grant
        collected = self._zone.embed(pool.total), pool, below.children
        self.guard.begin(Epoch(self.watch, *agreed, *collected, self._tell))
        self.collections += 1
        self.collecting, self._guarding, self._check_due = False, True, True

    def _rule(self, pool: Pool) -> None:
        movers = shares_of(pool.movers, pool.score)
        collected = Collected(pool.total, self._stayers(pool), movers, pool.blocks, pool.digest)
        zone = self._judge(collected, pool.total[0])
        assert self.answer is not None
        self._zone = zone or self.watch.zone(self.answer.model.vector)

    def _judge(self, collected: Collected, weight: float) -> Zone | None:
        """Returns the new model's zone, if there is a new model."""
        old = self.answer
        model, announcement = (old.model.vector, old.announcement) if old else (None, None)
        # A model that no zone can be drawn about must not be announced or stored.
        with drawing_zone():
            ruling = self.watch.judge(collected, model, announcement)
            zone = None if ruling.model is None else self.watch.zone(ruling.model)
        events = [e.replace(watch=self.watch.name, epoch=self.epoch) for e in ruling.events]
        for event in events:
            self._root.emit(event)
        self.successor = ruling.successor
        if ruling.model is not None:
            built = EpochModel(self._root.session, self.epoch, ruling.model)
            self.answer = Answer(built, float(weight), events[-1] if events else announcement)
            self.rebuilds += old is not None and any(e.kind() == "model" for e in events)
        return zone

    def _stayers(self, pool: Pool) -> tuple[Vector, Vector] | None:
        if not (self._regrouping and self.answer):
            return None
        if pool.before is None or pool.after is None:
            return np.zeros_like(pool.total), np.zeros_like(pool.total)
        if not pool.newcomers and pool.before[0] == self.answer.weight:
            return None
        return pool.before, pool.after

    def _stand_empty(self) -> None:
        self._zone = EmptyZone()
        if not self._said_empty and (self.answer or self.watch.needs_warm_up):
            text = f"{self.watch.name} watches nothing: no node has a complete row in its window"
            self._root.emit(Warned(text, self.watch.name))
