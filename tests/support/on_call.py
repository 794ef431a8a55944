"""A simulated fleet with a calendar and a store, as the person who is on call meets it."""

import numpy as np

from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.journal import Journal, resumption_of
from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.protocol.incidents import Incident, Mute
from eigenwatch.replay.simulator import COORDINATOR
from eigenwatch.system.times import iso_date
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.host.messages import Deviation, Finding, Moment
from support.fleets import Rig

START_S = 1_700_000_000
WATCH = CovarianceWatch(("a", "b", "c"), 300)


class OnCall(Rig):
    def __init__(self, watch=WATCH, nodes=3, timeout_s=1e9, path=None, fleet=None, **rules):
        """`fleet` holds further arguments of a `Rig`."""
        self.store, self.random = Store(path), np.random.default_rng(0)
        rules = IncidentRules(**rules)
        super().__init__(watch, nodes, timeout_s=timeout_s, rules=rules, **(fleet or {}))

    def start_coordinator(self, resumption=None, tree=None):
        resumption = resumption_of(self.store, self.fleet)
        session = self.network.random.getrandbits(62)
        self.coordinator = CoordinatorMachine(self.fleet, session, resumption, tree)
        self.triage = self.coordinator.triage
        self.triage.clock.calendar = lambda node: self.date_s
        self.journal = Journal(self.coordinator, self.store, lambda: iso_date(self.date_s))
        self.network.start(COORDINATOR, self.journal, self._on_event)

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
        columns = (Deviation(column, 1.0, 10.0, 25.0, severity),)
        finding = Finding(name, self.watch.name, episode, edition, *what, columns).replace(**more)
        self.triage.take(finding.watch, finding)
        self.wait(0)

    def acknowledge(self, number):
        self.triage.incidents.acknowledge(number)
        self.wait(0)

    def dismiss(self, number):
        told = self.store.events(Incident)
        self.triage.dismiss([e for e in (*told, *self.open()) if e.incident == number][-1])
        self.wait(0)

    def mute(self, seconds, node="*", column="*"):
        self.triage.incidents.mutes.add(Mute(node, column, iso_date(self.date_s + seconds)))
        self.wait(0)

    def open(self):
        return self.triage.incidents.states()

    def opened(self):
        return [event for event in self.of_kind("incident") if event["change"] == "opened"]

    def told(self):
        """All that a webhook would have been sent."""
        news, after = [], 0
        while page := self.store.incidents(after):
            news += [event for event in page if event.is_news]
            after = page[-1].id
        return news

    def pages(self):
        return [(event.incident, event.change != "closed") for event in self.told()]

    def firing(self):
        """The last that a webhook has heard of each incident that it takes to be open."""
        latest = {event.incident: event for event in self.told()}
        return [event for event in latest.values() if event.change != "closed"]

    def alerts(self):
        """The labels of what Alertmanager would be sent now."""
        alerts = self.triage.incidents.alerts()
        return list({frozenset(one.labels.items()): one.labels for one in alerts}.values())
