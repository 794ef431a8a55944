"""The person on call during a storm: what they do, and the invariant that they rely on.

Once the network is quiet, every condition that holds is known to every receiver, or is muted, or
was dismissed and is not much worse since. Nothing else is firing. What holds is worked out here
from the nodes and the watches' answers, and never from the incident table.
"""

from fnmatch import fnmatchcase
from itertools import count

from eigenwatch.protocol.events import to_json
from eigenwatch.watches.host.messages import Deviation, Finding, Moment

STAGED = 1 << 50
"""The first number of the findings that a storm makes up."""


class Pager:
    def __init__(self, fleet, random):
        self.fleet, self.random = fleet, random
        self.mutes, self.dismissed, self.episodes = {}, {}, count(STAGED)

    def deeds(self):
        return [
            self.fall_ill,
            self.fall_ill,
            self.recover,
            self.starve,
            self.mute,
            self.act,
            self.act,
        ]

    def fall_ill(self):
        """A host's finding begins, gains a column or grows much worse."""
        if not (checks := self._checks()):
            return
        name, outbox = self.random.choice(checks)
        last = next(iter(_staged(outbox)), None)
        severities = {c.name: c.severity for c in last.columns} if last else {}
        column = self.random.choice("ab")
        severities[column] = 3 * severities.get(column, 0.5)
        worst = sorted(severities.items(), key=lambda item: -item[1])
        columns = tuple(Deviation(c, 1 / len(worst), 0.0, s, s) for c, s in worst)
        about = (last.episode, last.edition + 1) if last else (next(self.episodes), 0)
        began = Moment(1, self.fleet.date_s)
        what = "moved", worst[0][1], began, began, None, columns
        outbox.put(Finding(name, self.fleet.watch.name, *about, *what))

    def recover(self):
        for _, outbox in self.random.sample(checks := self._checks(), min(len(checks), 1)):
            for last in _staged(outbox):
                ended = Moment(2, self.fleet.date_s)
                outbox.put(last.replace(edition=last.edition + 1, ended=ended))

    def starve(self):
        supply = self.random.choice(list(self.fleet.nodes.values())).supply
        supply.fault = "" if supply.fault else "has lost its source"

    def mute(self):
        node, column = self.random.choice(["*", "n0", "n[12]"]), self.random.choice("**ab")
        if self.fleet.attended:
            seconds = self.random.choice([0, 1, 1e6])
            self.mutes[node, column] = self.fleet.date_s + seconds
            self.fleet.mute(seconds, node, column)

    def act(self):
        if not (self.fleet.attended and (incidents := self.fleet.open())):
            return
        number = self.random.choice(incidents).incident
        if self.random.random() < 0.5:
            self.fleet.acknowledge(number)
            return
        entries = self.fleet.triage.incidents.rows[number].entries.values()
        # It covers every finding that has had a part in it, such as that of a host which has left.
        covered = (e for e in entries if e.state != "cleared" or e.condition.cause == "node")
        for one in (entry.condition for entry in covered):
            kind = "blind" if one.cause == "blind" else one.kind
            self.dismissed[kind, one.watch, one.node, one.column, one.episode] = one.severity
        self.fleet.dismiss(number)

    def check(self):
        fleet, holding = self.fleet, list(self._holding())
        heard, alerts = {}, fleet.alerts()
        firing = {event.incident: event for event in fleet.firing()}
        for event in (event for event in fleet.told() if event.incident in firing):
            heard.setdefault(event.incident, []).append(event)
        for key, severity, blamed in holding:
            if self._is_excused(key, severity, blamed):
                continue
            told = [n for n, events in heard.items() if any(_tells(e, key) for e in events)]
            assert told, f"no webhook knows of {key}"
            assert any(_fires(labels, key) for labels in alerts), f"no alert fires for {key}"
        gone = set(fleet.coordinator.membership.members) - set(fleet.nodes)
        unheard, present = gone | self.starved(), fleet.open()
        for number, events in heard.items():
            # What only a host that cannot be heard could end must stay open.
            own = {node.name for event in events for node in event.nodes}
            # Its hosts may have recovered since, and left a pooled move that needs every host.
            pooled = any(e.cause == "fleet" and e.incident == number for e in (events[0], *present))
            waits = unheard & own if events[-1].node_count and not pooled else unheard
            holds = any(_tells(event, key) for event in events for key, *_ in holding)
            assert holds or waits or self._is_hidden(number), (
                f"{events[-1].text!r} fires for nothing"
            )
        muted = {state.incident: state.muted for state in fleet.open() if state.since}
        unmuted = {number for number in muted if not muted[number]}
        assert unmuted <= firing.keys() <= muted.keys(), "the webhook and the table disagree"

    def starved(self):
        nodes = self.fleet.nodes.items()
        return {name for name, node in nodes if any(i.flow.fault for i in node.intakes.values())}

    def _is_hidden(self, number):
        """It has since come to rest on conditions that are muted, and so were never told."""
        return any(state.incident == number and state.muted for state in self.fleet.open())

    def _is_excused(self, key, severity, blamed):
        if key in self.dismissed and severity <= 2 * self.dismissed[key]:
            return True
        # A host that hears of a dismissal ends the whole episode.
        if key[4] and any(other[2::2] == key[2::2] for other in self.dismissed):
            return True
        patterns = [key for key, until_s in self.mutes.items() if until_s > self.fleet.date_s]
        return any(
            column in ("*", key[3]) and any(fnmatchcase(name, node) for name in (key[2], *blamed))
            for node, column in patterns
        )

    def _holding(self):
        """Each condition's key, its severity, and the hosts that it may be blamed on."""
        fleet = self.fleet
        for name in set(fleet.coordinator.membership.members) - set(fleet.nodes):
            yield ("missing", "", name, "", 0), 0, ()
        for watch, monitor in fleet.coordinator.monitors.items():
            for name, node in fleet.nodes.items():
                if node.intakes[watch].flow.fault:
                    yield ("stalled", watch, name, "", 0), 0, ()
                check = node.intakes[watch].self_check
                for finding in check.outbox.findings.values() if check else ():
                    ill = [c for c in finding.columns if c.severity >= 1] or finding.columns[:1]
                    for column in () if finding.ended else ill:
                        key = finding.kind, watch, name, column.name, finding.episode
                        yield key, column.severity, ()
            answer = to_json(monitor.announcement) if monitor.announcement else {}
            if answer.get("above"):
                yield ("threshold", watch, "", "", 0), 0, ()
            latest = [e for e in fleet.of_kind("distances") if e["watch"] == watch and answer]
            if latest and len(fleet.coordinator.membership.members) * monitor.watch.window < 64:
                yield ("blind", watch, "", "", 0), 0, ()
            for feature in (f for last in latest[-1:] for f in last["features"] if f["drifted"]):
                severity = feature["distance"] / feature["level"]
                yield ("drift", watch, "", feature["name"], 0), severity, list(fleet.nodes)

    def _checks(self):
        name = self.fleet.watch.name
        intakes = ((n, node.intakes.get(name)) for n, node in self.fleet.nodes.items())
        return [(n, i.self_check.outbox) for n, i in intakes if i and i.self_check]


def _staged(outbox):
    """A detector's own are left to it: it would go on with one that was ended behind its back."""
    return [f for f in outbox.findings.values() if f.episode >= STAGED and not f.ended]


def _tells(event, key):
    kind, watch, node, column, _ = key
    if node:
        of_kind = event.cause == kind or (kind == "moved" and event.cause in ("node", "fleet"))
        named = node in [one.name for one in (*event.nodes,)] + [e.node for e in event.episodes]
        return of_kind and named
    columns = [one.name for one in event.columns]
    return (event.cause, event.watch) == (kind, watch) and column in ["", *columns]


def _fires(labels, key):
    kind, watch, node, _, _ = key
    names = {"missing": "NodeMissing", "stalled": "NodeStalled", "threshold": "Threshold"}
    wanted = {"alertname": f"Eigenwatch{names.get(kind, 'Incident')}", "watch": watch, "node": node}
    return all(labels.get(name) == value for name, value in wanted.items() if value)
