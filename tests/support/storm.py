"""One seeded fault run, with one coordinator."""

import dataclasses
import itertools
import random

import numpy as np

from eigenwatch.node.checkpoint.format import Checkpoint
from eigenwatch.protocol.events import to_json
from eigenwatch.replay.simulator import COORDINATOR, Impairments
from eigenwatch.watches.covariance.eigen_paper.peer import Peer
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.watch import CovarianceWatch
from support.drift_cases import DriftStory
from support.fleets import with_watches
from support.lean_story import LeanStory
from support.on_call import OnCall
from support.pager import Pager
from support.threshold_cases import CASES, STRATEGIES
from support.truth import gap

TIMEOUT_S = 1.0
WINDOW = 40
CALM = Impairments(delay_s=(0.001, 0.02))


class CovarianceStory:
    """Rows from a drifting Gaussian, and the promise about them."""

    def __init__(self, strategy, seed):
        self.watch = CovarianceWatch(("a", "b"), WINDOW, 0.4, strategy=strategy)
        self._random = np.random.default_rng(seed)
        self.change()

    def change(self):
        self._mixing = np.eye(2) + self._random.normal(size=(2, 2)) * 0.4

    def rows(self, count):
        return self._random.normal(size=(count, 2)) @ self._mixing

    def check(self, answer, rows):
        assert gap(answer, rows) <= self.watch.tolerance, "the promise is broken"


class ThresholdStory:
    """Rows that wander about a function's threshold, and the verdict on them."""

    def __init__(self, case, strategy, seed):
        self.watch, self._case = case.watch(WINDOW, strategy), case
        self._random = np.random.default_rng(seed)
        self.change()

    def change(self):
        self._heat = self._random.random()

    def rows(self, count):
        return self._case.rows(self._random, count, self._heat)

    def check(self, answer, rows):
        margin = self._case.truth(rows) - self._case.threshold
        assert answer["above"] == (margin > 0) or abs(margin) < 1e-12, "the verdict is wrong"


NAMED_STORIES = {
    "escrow": lambda seed: CovarianceStory(Escrow(), seed),
    "peer": lambda seed: CovarianceStory(Peer(0.05, 0.05), seed),
    "gain-escrow": lambda seed: ThresholdStory(CASES["gain"], STRATEGIES["escrow"], seed),
    "gain-cluster": lambda seed: ThresholdStory(CASES["gain"], STRATEGIES["cluster-l1"], seed),
    "ratio-escrow": lambda seed: ThresholdStory(CASES["ratio"], STRATEGIES["escrow"], seed),
    "ratio-cluster": lambda seed: ThresholdStory(CASES["ratio"], STRATEGIES["cluster-l2"], seed),
    "lean": lambda seed: LeanStory(WINDOW, seed),
    "drift": lambda seed: DriftStory(WINDOW, seed),
}
STORIES = list(NAMED_STORIES.values())


class StormFleet(OnCall):
    attended = True
    """Whether the coordinator can take a person's commands."""

    def start_node(self, name, **options):
        """As in the daemon, no two processes number their findings alike."""
        super().start_node(name, **options)
        node, episodes = self.nodes[name], itertools.count(1_000 * self._started)
        node.host = dataclasses.replace(node.host, episodes=episodes)

    def wait(self, seconds):
        """A command does not wait for the storm to pass."""
        self.network.turn(COORDINATOR)


class Storm:
    fleet_class = StormFleet

    def __init__(self, seed, story=None):
        """Unless a story is named, the seeds take them in turn."""
        self.random = random.Random(seed)
        self.story = (NAMED_STORIES[story] if story else STORIES[seed % len(STORIES)])(seed)
        nodes, fanout = self.random.randint(2, 7), self.random.randint(1, 3)
        shape = {"fanout": fanout, "seed": seed, "impairments": CALM}
        self.rig = self.fleet_class(
            self.story.watch, nodes, TIMEOUT_S, fleet=shape, span=TIMEOUT_S / 4
        )
        self.network = self.rig.network
        self.pager = Pager(self.rig, self.random)
        self.coordinator_up = True
        self.frozen = set()
        self.checkpoints, self.never_left = {}, set()

    def faults(self):
        return [
            self.impair_network, self.partition, self.stop_node, self.start_node, self.start_node,
            self.freeze, self.thaw, self.toggle_coordinator, self.story.change, self.reconfigure,
            self.toggle_coordinator, self.toggle_lock, *self.pager.deeds(),
        ]  # fmt: skip

    def attend(self):
        self.rig.attended = self.coordinator_up and COORDINATOR not in self.frozen

    def run(self):
        self.wait(TIMEOUT_S)
        self.fill_windows()
        self.wait(TIMEOUT_S / 2)
        self.never_left = {s.name for s in self.rig.coordinator.membership.statuses()}
        for _ in range(self.random.randint(5, 24)):
            self.attend()
            self.random.choice(self.faults())()
            self.trickle()
            self.wait(self.random.choice([0.005, 0.03, 0.3, 1.5]) * self.random.random())
        self.calm_down()
        self.check()
        # A fleet that only looks settled would sleep through this.
        self.story.change()
        self.fill_windows(afresh=True)
        self.check()
        return self.rig.events

    def wait(self, seconds):
        self.network.run_until(self.network.now_s + seconds)

    def reading(self):
        nodes = self.rig.nodes.items()
        return [n for n, node in nodes if node.intakes and self.rig.addresses[n] not in self.frozen]

    def feed(self, name, count):
        node = self.rig.nodes[name]
        if kept := self.checkpoints.pop(name, None):
            assert kept[0].restore([node.intakes[self.story.watch.name]])
            self.rig.tables[name] = kept[1]
        self.rig.feed(name, self.story.rows(count))

    def trickle(self):
        for name in self.reading():
            self.feed(name, self.random.randint(1, WINDOW // 2))

    def fill_windows(self, afresh=False):
        for name in self.reading():
            intakes = self.rig.nodes[name].intakes.values()
            warm = all(intake.memory.ready and intake.rows for intake in intakes)
            if afresh or not warm or len(self.rig.tables.get(name, ())) < WINDOW:
                self.feed(name, WINDOW)

    def impair_network(self):
        chances = {name: self.random.choice([0, 0.1, 0.3]) for name in ("loss", "duplication")}
        delay_s = (0.001, self.random.choice([0.02, 0.2, 0.8]))
        self.network.impairments = Impairments(delay_s, reordering=self.random.random(), **chances)

    def partition(self):
        far = frozenset(a for a in self.rig.addresses.values() if self.random.random() < 0.4)
        self.network.impairments = dataclasses.replace(self.network.impairments, cut_off=far)

    def stop_node(self):
        if len(self.rig.nodes) > 1:
            name = self.random.choice(list(self.rig.nodes))
            table, intakes = self.rig.tables.pop(name, None), self.rig.nodes[name].intakes.values()
            if table is not None and self.random.random() < 0.5:
                self.checkpoints[name] = Checkpoint.of(name, intakes, None), table
            self.frozen.discard(self.rig.addresses[name])
            self.rig.stop_node(name, cleanly := self.random.random() < 0.3)
            self.never_left -= {name} if cleanly else set()

    def start_node(self):
        absent = [name for name in (*self.rig.names, "late") if name not in self.rig.nodes]
        if absent:
            self.rig.start_node(self.random.choice(absent))

    def freeze(self):
        address = self.random.choice([*self.rig.addresses.values(), COORDINATOR])
        if address != COORDINATOR or self.coordinator_up:
            self.frozen.add(address)
            self.network.freeze(address)

    def thaw(self):
        for address in sorted(self.frozen):
            self.network.thaw(address)
        self.frozen.clear()

    def reconfigure(self):
        """Another watch comes, goes or changes, before or behind the one that is checked."""
        watches = [self.story.watch]
        if window := self.random.choice([0, WINDOW // 2, WINDOW]):
            other = self.story.watch.replace(name="other", window=window)
            watches.insert(self.random.randint(0, 1), other)
        fleet = with_watches(self.rig.fleet, *watches)
        if self.coordinator_up and COORDINATOR not in self.frozen:
            self.rig.reconfigure(fleet)
        elif not self.coordinator_up:
            self.rig.fleet = fleet

    def toggle_coordinator(self):
        if self.coordinator_up:
            self.unlock()
            self.frozen.discard(COORDINATOR)
            self.network.kill(COORDINATOR)
        else:
            self.rig.start_coordinator()
        self.coordinator_up = not self.coordinator_up

    def toggle_lock(self):
        """The store is in memory, so its writes are held up as another program's lock would."""
        if "flush" in vars(self.rig.store):
            self.unlock()
        elif self.coordinator_up:
            self.rig.store.flush = lambda: None

    def unlock(self):
        vars(self.rig.store).pop("flush", None)
        self.rig.store.flush()

    def calm_down(self):
        self.unlock()
        self.network.impairments = CALM
        self.thaw()
        if not self.coordinator_up:
            self.toggle_coordinator()
        # One that has never had a place does not know the timeout, and asks only every 2 s.
        self.wait(6 * TIMEOUT_S + 2 * sum(not node.settings for node in self.rig.nodes.values()))
        self.fill_windows()

    def check(self):
        self.wait(2 * TIMEOUT_S)
        for _ in range(40):
            machines = self.rig.coordinator, *self.rig.nodes.values()
            if all(machine.timers_s == np.inf for machine in machines):
                break
            self.wait(TIMEOUT_S / 2)
        else:
            raise AssertionError("the fleet never fell quiet")
        self.rig.settle()
        membership, monitor = self.rig.coordinator.membership, self.rig.monitor
        assert {status.name for status in membership.statuses()} == set(self.rig.nodes)
        assert self.never_left <= membership.members.keys(), "a dead node is not missed"
        gone = set(membership.members) - set(self.rig.nodes)
        starved = self.pager.starved()
        assert self.rig.coordinator.state == ("degraded" if gone or starved else "ok")
        rows = np.concatenate([self.rig.tables[name] for name in self.rig.nodes])
        assert monitor.answer.weight <= len(rows), "rows were counted twice"
        self.story.check(to_json(monitor.announcement), rows)
        try:
            self.pager.check()
        except AssertionError:
            self.wait(61)  # news of a spreading incident is gathered for a minute
            self.rig.settle()
            self.pager.check()
