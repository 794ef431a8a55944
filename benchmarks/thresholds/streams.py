"""The document streams of benchmarks/thresholds/traffic.py, and their replay in the simulator."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import Simulation
from eigenwatch.tables import TableFormat, read_tables
from eigenwatch.watches.threshold.clustering_paper import Cluster
from eigenwatch.watches.threshold.gain import GainWatch
from eigenwatch.watches.threshold.watch import NORMS

NODES = 10
THRESHOLD = 0.0025
PAPER_DOCUMENTS = 781_265
PAPER_WINDOW = 6_700
_FOREVER_S = 1e9
_LOOK_AHEAD_STEPS = 64


@dataclass(frozen=True)
class Stream:
    """Rows of (has the term, has the label). Row i goes to node i mod 10."""

    term: str
    rows: np.ndarray
    window: int

    @cached_property
    def tables(self):
        """Counts by [step, node, cell], from the step that fills the windows."""
        steps = np.arange(self.window, -(-len(self.rows) // NODES) + 1)
        cells = np.eye(4)[(self.rows @ [2, 1]).astype(int)]
        tables = []
        for node in range(NODES):
            sums = np.vstack((np.zeros(4), cells[node::NODES].cumsum(axis=0)))
            seen = np.minimum(steps, len(sums) - 1)
            tables.append(sums[seen] - sums[np.maximum(seen - self.window, 0)])
        return np.stack(tables, axis=1)

    @cached_property
    def changed(self):
        return np.diff(self.tables, axis=0, prepend=0).any(axis=2)

    @cached_property
    def gain(self):
        square = self.tables.sum(axis=1).reshape(-1, 2, 2)
        shares = square / square.sum(axis=(1, 2), keepdims=True)
        apart = shares.sum(axis=1, keepdims=True) * shares.sum(axis=2, keepdims=True)
        ratios = np.divide(shares, apart, out=np.ones_like(shares), where=shares > 0)
        return (shares * np.log2(ratios)).sum(axis=(1, 2))


def reuters(terms=("deposits", "delivery", "february")):
    path = Path(os.environ["EIGENWATCH_DATA"], "reuters", "reuters21578.jsonl.gz")
    watches = [GainWatch("text", "labels", "earn", term, 200, THRESHOLD) for term in terms]
    tables = read_tables(str(path), (), TableFormat(), text_fields=("text", "labels"))
    blocks = [[watch.rows(table) for watch in watches] for table in tables]
    return [Stream(t, np.vstack(rows), 200) for t, *rows in zip(terms, *blocks, strict=True)]


def generated(seed=0):
    """A year of news in which 47% of documents have the label, and two terms that lean against it.

    `seasonal` is ten times as common for about a month, like the name of that month.
    `bursty` is rare, nearly always unlabelled, and comes and goes like a place in the news.
    """
    random = np.random.default_rng(seed)
    year = np.linspace(0, 1, PAPER_DOCUMENTS)
    labelled = random.random(PAPER_DOCUMENTS) < 0.47
    fortnights = np.interp(year, np.linspace(0, 1, 27), random.normal(size=27))
    chances = {
        "seasonal": (0.013 + 0.12 * np.exp(-(((year - 0.5) / 0.06) ** 2))) / (1 + labelled),
        "bursty": 0.007 * np.exp(0.7 * fortnights) / (1 + 19 * labelled),
    }
    return [
        Stream(term, np.column_stack((random.random(len(year)) < p, labelled)) * 1.0, PAPER_WINDOW)
        for term, p in chances.items()
    ]


class Replay:
    """What `eigenwatch simulate --step 1` does, less the turns in which nobody would speak."""

    def __init__(self, stream, strategy, skip=True):
        watch = GainWatch(
            "text", "labels", "x", stream.term, stream.window, THRESHOLD, strategy=strategy
        )
        self._simulation = Simulation(Fleet(Settings((watch,), _FOREVER_S, _FOREVER_S), 16, NODES))
        self._names = [f"node{node}" for node in range(NODES)]
        self._stream, self._strategy = stream, strategy
        # Weights are updated at every step, even a silent one.
        self._skip = skip and not (isinstance(strategy, Cluster) and strategy.weights)
        self._watch = watch.name
        self._read = [0] * NODES
        for name in self._names:
            self._simulation.start_node(name)
        self._simulation.settle()

    def run(self):
        """The summary, once the verdict has been checked against the truth at every step."""
        step = 0
        while step < len(self._stream.tables):
            self._feed(step)
            step = self._next_step(step) if self._skip else step + 1
        said = np.full(len(self._stream.tables), -1)
        for event in self._simulation.events:
            if event["event"] == "verdict":
                said[event["step"] :] = event["above"]
        assert (said == (self._stream.gain > THRESHOLD)).all(), "a wrong verdict"
        balancings = sum(getattr(guard, "balancings", 0) for guard in self._guards())
        return {**self._simulation.summary(), "balancings": balancings}

    def _feed(self, step):
        stream, upto = self._stream, self._stream.window + step
        self._simulation.step = step
        for node, name in enumerate(self._names):
            since = max(self._read[node] - stream.window + 1, 0)
            # A guard sees only its window's table, so rows that leave that as it was can wait.
            if not self._skip or stream.changed[since : step + 1, node].any():
                self._simulation.push(name, stream.rows[node::NODES][self._read[node] : upto])
                self._read[node] = upto
        self._simulation.settle()

    def _next_step(self, step):
        """Under `cluster`, the first step at which a node could reach its allowance."""
        tables = self._stream.tables
        if not isinstance(self._strategy, Cluster) or step + _LOOK_AHEAD_STEPS + 2 > len(tables):
            return step + 1
        guards = self._guards()
        starts = np.array([guard._epoch.start[1:] for guard in guards])
        drifts = (tables[step + 1 : step + 1 + _LOOK_AHEAD_STEPS] - starts) / self._stream.window
        drifts += [guard.balancer.correction for guard in guards]
        lengths = np.linalg.norm(drifts, NORMS[self._strategy.norm], axis=2)
        near = (lengths >= [0.999 * guard.balancer.allowance for guard in guards]).any(axis=1)
        return step + (1 + int(near.argmax()) if near.any() else _LOOK_AHEAD_STEPS)

    def _guards(self):
        return [self._simulation.nodes[name]._monitors[self._watch].guard for name in self._names]
