"""One coordinator of a pair: which role it has, and keeping the standby's store up to date."""

import math
from collections.abc import Callable

import msgspec

from eigenwatch.coordinator.incidents.merging import recover
from eigenwatch.coordinator.pair.messages import (
    ACTIVE,
    ALONE,
    ASKING,
    LEAVING,
    STANDBY,
    Beat,
    Stream,
    Term,
    common_history,
)
from eigenwatch.coordinator.pair.parcels import Exporter, hand_over, take_changes, take_over
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.protocol.events import Log, Notice, to_json
from eigenwatch.protocol.limits import TICKS_PER_TIMEOUT
from eigenwatch.protocol.machine import Effects, Route, key_of
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.tree import Leave
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.system.errors import InputError

_TERMS, _TERMS_KEPT = "terms", 256
_BEATS_PER_TIMEOUT = 2 * TICKS_PER_TIMEOUT
_BEATS_PER_SOCKET = 2 * _BEATS_PER_TIMEOUT
_BEATS_TO_REPLACE = 15 * _BEATS_PER_TIMEOUT


class Pair:
    """To the driver, this is the machine. It holds a journal while it has anything to tell."""

    def __init__(
        self,
        store: Store,
        peer: str,
        key: str | None,
        timeout_s: float,
        session: int,
        start: Callable[[], Journal],
    ) -> None:
        """Both hold the coordinator's `key`. `start` resumes a coordinator from the store."""
        self.role, self.timeout_s = ASKING, timeout_s
        self.journal: Journal | None = None
        self._confirmed: int | None = None
        """While a standby is up to date: the id of the last event that it has."""
        self.can_feed = False
        """Whether it could run agentless nodes, which no standby need wait for."""
        self._store, self._peer, self._key, self._start = store, peer, key, start
        self._terms = msgspec.convert(store.note(_TERMS) or (), tuple[Term, ...])
        self._lower = next((t.lower == (t.peer == peer) for t in self._terms[-1:]), True)
        self._board, self._stream = Switchboard(), Stream()
        self._session, self._number, self._echo = session, 0, (0, 0)
        self._answer: Beat | None = None
        """The peer's latest beat that answers this session."""
        self._beats: list[Beat] = []
        self._exporter: Exporter | None = None
        self._joins: list[tuple[Route, bytes]] = []
        self._silent = self._behind = 0
        """In its own beats, so that one that was frozen blames nobody."""
        self._excused = 0
        """For how many more beats a peer that was stopped on purpose is not missed."""
        self._next_beat_s, self._turn_s = 0.0, math.inf
        self._doubting = self._speak = False

    @property
    def deadline_s(self) -> float:
        turned = self.journal if self.role == ACTIVE and not self._doubting else None
        return min(self._next_beat_s, turned.deadline_s if turned else math.inf)

    def may_tell(self, now_s: float, newest: int = 0) -> bool:
        """Not if its peer may have taken over while it was stopped, or has yet to get `newest`."""
        sure = bool(self.journal) and not self._doubting and now_s - self._turn_s < self.timeout_s
        return sure and (self._confirmed is None or self._confirmed >= newest)

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        if self.journal and self.role == ACTIVE:
            self.journal.receive(route, data, now_s)
            return
        for message in self._board.receive(route, data)[1]:
            if isinstance(message, Beat):
                with self._board.dropping():
                    self._hear(route, message)
            elif not isinstance(message, Leave) and self._is_peer_silent():  # a node, or a map
                self._joins.append((route, data))

    def advance(self, now_s: float) -> Effects:
        effects, journal = Effects(), self.journal
        if now_s - self._turn_s >= self.timeout_s:
            self._become(self.role)
            self._doubting, self._silent, self._behind = True, 0, 0
        self._turn_s = now_s
        beats, self._beats = self._beats, []
        for beat in beats:
            with self._board.dropping():
                self._take(beat)
        if ticked := now_s >= self._next_beat_s:
            self._next_beat_s = now_s + self.timeout_s / _BEATS_PER_TIMEOUT
            self._tick()
        if beats or ticked or self._joins:
            self._choose_role(now_s)
        if self.journal is not journal:  # its shell must be ready before it takes a turn
            effects, self._next_beat_s = journal.machine.stop() if journal else effects, now_s
        elif journal and not self._doubting:
            self._report_peer(journal)
            effects = journal.advance(now_s)
        self._replicate()
        return self._with_beat(effects)

    def stop(self) -> Effects:
        """The standby need not wait a timeout for one that says that it is leaving."""
        effects = self.journal.machine.stop() if self.journal else Effects()
        self._replicate()
        self.role, self._speak = LEAVING, True
        return self._with_beat(effects)

    def _hear(self, route: Route, beat: Beat) -> None:
        if key_of(route) != self._key:
            raise ProtocolError("a beat from a host that is no coordinator")
        if beat.session == self._session:
            raise InputError(f"--peer {self._peer} is this coordinator itself")
        self._beats.append(beat)

    def _take(self, beat: Beat) -> None:
        last = self._answer
        self._speak |= beat.session != self._echo[0]
        self._echo = beat.session, beat.number
        if beat.echo_session != self._session or (
            last and (beat.echo, beat.number) <= (last.echo, last.number)
        ):
            return
        if last is None or last.session != beat.session:
            self._stream, self._exporter, self._confirmed = Stream(), None, None
            if (self.role, beat.role) == (STANDBY, ACTIVE):
                after = common_history(self._terms, self._store.newest, beat)
                self._stream.send(hand_over(self._store, after))
            self._speak = True
        self._behind *= self._silent <= _BEATS_PER_TIMEOUT  # one that is back has yet to lag
        self._answer, self._silent, self._doubting = beat, 0, False
        self._excused = _BEATS_TO_REPLACE * (beat.role == LEAVING)
        self._lower = (beat.peer, self._session) < (self._peer, beat.session)
        if self._store.locked:
            return  # it takes nothing that it could not store
        moved, parcel = self._stream.take(beat)
        self._speak |= moved
        try:
            if parcel and self.role == STANDBY:
                self._terms = beat.terms
                take_changes(self._store, parcel, {_TERMS: list(map(to_json, beat.terms))})
            elif parcel and self.journal and (self.role, beat.role) == (ACTIVE, STANDBY):
                after = common_history(self._terms, self._store.newest, beat)
                self._exporter = Exporter(self._store, after)
                take_over(self.journal.machine, self._store, after, parcel)
        except ValueError as error:
            raise ProtocolError(f"a parcel from the peer: {error}") from error
        if self._exporter and self._exporter.caught_up and not self._stream.busy:
            self._confirmed = self._exporter.after
        if moved or (self._confirmed is not None and not self._stream.busy):
            self._behind = 0

    def _tick(self) -> None:
        self._silent, self._behind, self._speak = self._silent + 1, self._behind + 1, True
        self._excused -= self._excused > 0
        if self._silent > _BEATS_PER_TIMEOUT:
            self._doubting, self._confirmed = False, None
        if self._silent % _BEATS_PER_SOCKET == 0:
            # ZeroMQ does not redial a connection that is half open.
            self._board.hang_up(self._peer)
            self._speak = False

    def _is_peer_silent(self) -> bool:
        leaving = self._answer is not None and self._answer.role == LEAVING
        return leaving or self._silent > _BEATS_PER_TIMEOUT

    def _choose_role(self, now_s: float) -> None:
        peer, role, (joins, self._joins) = self._answer, self.role, (self._joins, [])
        if self._is_peer_silent():
            was_active = role == ASKING and any(t.peer == self._peer for t in self._terms[-1:])
            if role != ACTIVE and (joins or was_active or self.can_feed):
                # The other goes on telling by itself once it has waited a timeout for this one.
                out_of_touch = peer is None or self._silent > 2 * _BEATS_PER_TIMEOUT
                self._lead(ACTIVE, "the other coordinator does not answer")
                if self.journal and out_of_touch:
                    recover(self.journal.machine.triage, ())
            elif role in (ASKING, STANDBY) and self._silent > 2 * _BEATS_PER_TIMEOUT:
                self._lead(ALONE, "it hears neither the other coordinator nor any node")
        elif peer and self._outranks(peer):
            if role != ACTIVE:
                self._lead(ACTIVE, "the other coordinator stands by")
        elif peer and role != STANDBY:
            self.journal = None
            self._become(STANDBY)
            self._board.emit(Log(f"Standing by for the coordinator at {self._peer}"))
        for route, data in joins if self.journal and self.role == ACTIVE else ():
            self.receive(route, data, now_s)

    def _outranks(self, peer: Beat) -> bool:
        """One that is active stays so. Then the higher term wins, and then the lower address."""
        strangers = set(self._terms).isdisjoint(reversed(peer.terms))

        def rank(role: str, terms: tuple[Term, ...], newest: int) -> tuple[int, ...]:
            term = terms[-1].number if terms else 0
            if strangers:  # an empty store must not replace a full one
                full = newest > 2 * min(self._store.newest, peer.newest) + _TERMS_KEPT
                return full, role == ACTIVE, term
            return role == ACTIVE, term, 0 if role == ACTIVE else newest

        ours = rank(self.role, self._terms, self._store.newest)
        return (*ours, self._lower) > (*rank(peer.role, peer.terms, peer.newest), not self._lower)

    def _lead(self, role: str, why: str) -> None:
        known = (*self._terms, *(self._answer.terms if self._answer else ()))
        number = max((term.number for term in known), default=0) + (role == ACTIVE)
        self._become(role)
        term = Term(number, self._session, self._store.newest, self._peer, self._lower)
        self._terms = (*self._terms[1 - _TERMS_KEPT :], term)
        self._store.commit(notes={_TERMS: list(map(to_json, self._terms))})
        if self.journal is None:
            self.journal = self._start()
            self.journal.machine.posted[Beat] = self._hear
            self.journal.machine.triage.fleet.awaited.add("standby")
        self.journal.machine.passive, self._behind = role == ALONE, self._silent
        became = "active" if role == ACTIVE else "a standby"
        self.journal.machine.emit(Notice(f"This coordinator is {became}: {why}"))

    def _become(self, role: str) -> None:
        self.role, self._session, self._speak = role, self._session + 1, True
        self._answer = self._exporter = self._confirmed = None
        self._stream = Stream()

    def _report_peer(self, journal: Journal) -> None:
        triage = journal.machine.triage
        triage.incidents.parity = int(self._lower)
        if self._excused:
            return
        if self._behind > _BEATS_PER_TIMEOUT:
            state = "does not answer" if self._silent > _BEATS_PER_TIMEOUT else "cannot keep up"
            result = "no node has come here" if self.role == ALONE else "none stands by"
            triage.fleet.say("standby", f"the coordinator at {self._peer} {state}, and {result}")
        elif self._confirmed is not None:
            triage.fleet.say("standby", None)

    def _replicate(self) -> None:
        if self._exporter and not self._stream.busy and (parcel := self._exporter.parcel()):
            self._stream.send(parcel)
            self._speak = True

    def _with_beat(self, effects: Effects) -> Effects:
        if self._speak:
            self._speak, self._number = False, self._number + 1
            numbers, stream = (self._session, self._number, *self._echo), self._stream
            own = self.role, self._peer, self._terms, self._store.newest
            self._board.post(self._peer, Beat(*numbers + own, stream.pieces_taken, stream.piece))
        beaten = self._board.flush()
        effects.events += beaten.events
        effects.sends += beaten.sends
        effects.hang_ups += beaten.hang_ups
        return effects
