"""A simulated fleet with a calendar and a store, as the person who is on call meets it."""

import numpy as np

from eigenwatch.coordinator.notify.concerns import KINDS, Concerns
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.protocol.conditions.rules import IncidentRules
from eigenwatch.protocol.events.incidents import Mute
from eigenwatch.replay.simulator.fleet import COORDINATOR
from eigenwatch.system.dates import iso_date
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.host.messages import Deviation, Finding, Moment
from support.fleets import Rig

START_S = 1_700_000_000
WATCH = CovarianceWatch(("a", "b", "c"), 300)


class OnCall(Rig):
    def __init__(self, watch=WATCH, nodes=3, timeout_s=1e9, **rules):
        self.store, self.random = Store(None), np.random.default_rng(0)
        super().__init__(watch, nodes, timeout_s=timeout_s, rules=IncidentRules(**rules))

    def start_coordinator(self, resumption=None, tree=None):
        super().start_coordinator(self.store.resumption(self.fleet.settings.watches), tree)
        self.triage = self.coordinator.triage
        self.triage.clock.calendar = lambda node: self.date_s
        self.journal = Journal(self.coordinator, self.store, lambda: iso_date(self.date_s))
        self.network.wrap(COORDINATOR, self.journal)

    def restart(self):
        self.network.kill(COORDINATOR)
        self.start_coordinator()
        self.wait(0)

    @property
    def date_s(self):
        return START_S + self.network.now_s

    def wait(self, seconds):
        self.network.turn(COORDINATOR)
        self.network.run_until(self.network.now_s + seconds)
        self.network.turn(COORDINATOR)
        self.settle()

    def find(
        self, name, column="a", episode=0, edition=0, severity=1.5, ago_s=0, ended=False, **more
    ):
        """Speak for a host's detector."""
        began = Moment(100, self.date_s - ago_s)
        what = "moved", severity, began, began, began if ended else None
        columns = (Deviation(column, 1.0, 10.0, 25.0),)
        finding = Finding(name, self.watch.name, episode, edition, *what, columns)
        self.triage.receive(finding.replace(**more))
        self.wait(0)

    def acknowledge(self, number):
        self.triage.incidents.acknowledge(number)
        self.wait(0)

    def dismiss(self, number):
        told = self.store.events(kinds=["incident"])
        self.triage.dismiss([event for event in told if event.incident == number][-1])
        self.wait(0)

    def mute(self, seconds, node="*", column="*"):
        self.triage.incidents.mute(Mute(node, column, iso_date(self.date_s + seconds)))
        self.wait(0)

    def open(self):
        return self.triage.incidents.states()

    def opened(self):
        return [event for event in self.of_kind("incident") if event["change"] == "opened"]

    def told(self):
        """All that a receiver would have been sent."""
        concerns, news, after = Concerns([]), [], 0
        while page := self.store.events(after, KINDS):
            news += [concern for event in page for concern in concerns.take(event)]
            after = page[-1].id
        return news

    def pages(self):
        return [(concern.incident, concern.firing) for concern in self.told()]
