"""A storm with two coordinators: takeovers, partitions between them, and full disks."""

import dataclasses
import math

from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.coordinator.pair.machine import Pair
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.high_water import DELIVERED
from eigenwatch.coordinator.store.journal import Journal, resumption_of
from eigenwatch.protocol.machine import Effects
from eigenwatch.system.errors import EigenwatchError
from eigenwatch.system.times import iso_date
from support.stores import page_of
from support.storm import TIMEOUT_S, Storm, StormFleet

ADDRESSES = "tcp://first:1", "tcp://second:1"


class Host:
    """A coordinator's process and its disk, and the webhook's notifier, as the daemon runs them."""

    def __init__(self, fleet, address):
        self.fleet, self.address, self.store = fleet, address, Store(None)
        (self.peer,) = set(ADDRESSES) - {address}
        self.pair, self.disk_full, self._read = None, False, None
        flush = self.store.flush

        def write():
            if self.disk_full and self.store.locked:
                raise EigenwatchError("the disk is full")
            flush()

        self.store.flush = write

    def start(self):
        session = self.fleet.network.random.getrandbits(62)
        self.pair = Pair(self.store, self.peer, None, TIMEOUT_S, session, self._resume)
        self.fleet.network.start(self.address, self, lambda event: None)

    def _resume(self):
        fleet, store = self.fleet, self.store
        session = fleet.network.random.getrandbits(62)
        machine = CoordinatorMachine(fleet.fleet, session, resumption_of(store, fleet.fleet))
        machine.triage.clock.calendar = lambda node: fleet.date_s
        if store.note(DELIVERED) is None:  # a new receiver hears what is firing
            fleet.heard += [state for state in machine.triage.incidents.states() if state.since]
            store.commit(notes={DELIVERED: store.newest})
        return Journal(machine, store, lambda: iso_date(fleet.date_s))

    @property
    def deadline_s(self):
        return self.pair.deadline_s if self.pair else math.inf

    def receive(self, route, data, now_s):
        if self.pair:
            self.pair.receive(route, data, now_s)

    def advance(self, now_s):
        try:
            effects = self.pair.advance(now_s) if self.pair else Effects()
            if self.pair and self.pair.may_tell(now_s) and self.fleet.network.random.random() < 0.5:
                self._notify()
        except EigenwatchError:
            self.crash()
            return Effects()
        if self.fleet.severed:
            effects.sends = [send for send in effects.sends if send[0] != self.peer]
        return effects

    def _notify(self):
        if self._read == (self.store.revision, self.store.newest):
            return
        self._read = self.store.revision, self.store.newest
        if page := self.store.incidents(self.store.note(DELIVERED)):
            self.fleet.heard += [event for event in page if event.is_news]
            self.store.commit(notes={DELIVERED: page[-1].id})

    def crash(self):
        self.pair, store = None, self.store
        store._unwritten, store._unwritten_incidents = {}, []
        ((store.newest,),) = store.execute("SELECT ifnull(max(seq), 0) FROM sqlite_sequence")


class PairFleet(StormFleet):
    coordinators = ADDRESSES

    def start_coordinator(self, resumption=None, tree=None):
        self.heard, self.severed = [], False
        self.hosts = [Host(self, address) for address in ADDRESSES]
        for host in self.hosts:
            host.start()
        self.network.run_until(TIMEOUT_S / 2)
        self.attend()

    def attend(self, frozen=(), choose=lambda hosts: hosts[0]):
        """Turn to a coordinator that is active, if there is one."""
        up = [host for host in self.hosts if host.pair and host.address not in frozen]
        active = [host for host in up if host.pair.role == "active"]
        if active:
            self.host = choose(active)
            self.store, self.coordinator = self.host.store, self.host.pair.journal.machine
            self.triage = self.coordinator.triage
        self.attended = bool(active)
        return active

    def wait(self, seconds):
        self.network.turn(self.host.address)

    def told(self):
        return self.heard

    def of_kind(self, kind):
        return page_of(self.store, kinds=[kind], latest=True)


class PairStorm(Storm):
    fleet_class = PairFleet

    def faults(self):
        return [*super().faults(), self.sever, self.partition, self.freeze_one, self.fill_disk]

    def attend(self):
        self.rig.attend(self.frozen, self.random.choice)

    def toggle_coordinator(self):
        host = self.random.choice(self.rig.hosts)
        self.frozen.discard(host.address)
        self.network.thaw(host.address)
        if host.pair is None:
            host.start()
        elif self.random.random() < 0.3 and not host.disk_full:
            self.network.carry_out(host.address, host.pair.stop())
            host.crash()
        else:
            host.crash()

    def sever(self):
        """Only the link between the two."""
        self.rig.severed = not self.rig.severed

    def partition(self):
        everyone = (*self.rig.addresses.values(), *ADDRESSES)
        far = frozenset(address for address in everyone if self.random.random() < 0.4)
        self.network.impairments = dataclasses.replace(self.network.impairments, cut_off=far)
        self.wait(3 * TIMEOUT_S * self.random.random())

    def freeze(self):
        self.frozen.add(address := self.random.choice(list(self.rig.addresses.values())))
        self.network.freeze(address)

    def freeze_one(self):
        self.frozen.add(address := self.random.choice(ADDRESSES))
        self.network.freeze(address)
        self.wait(3 * TIMEOUT_S * self.random.random())

    def fill_disk(self):
        self.random.choice(self.rig.hosts).disk_full = True

    def reconfigure(self):
        """Both read the same file, so that would need both to be told at once."""

    toggle_lock = unlock = reconfigure

    def calm_down(self):
        self.rig.severed = False
        self.thaw()
        for host in self.rig.hosts:
            host.disk_full = False
            if host.pair is None:
                host.start()
        super().calm_down()
        self.wait(3 * TIMEOUT_S)

    def check(self):
        assert len(self.rig.attend()) == 1, "one must be active, and one only"
        super().check()
        for _ in range(8):  # its notifier's cursor is the last to be copied
            if (copies := [copy_of(host.store) for host in self.rig.hosts])[0] == copies[1]:
                return
            self.wait(TIMEOUT_S / 4)
        raise AssertionError("the standby's store differs")


def copy_of(store):
    tables = "events", "members", "stopped", "notes", "records", "answers"
    return [store.execute(f"SELECT * FROM {table} ORDER BY 1") for table in tables]
