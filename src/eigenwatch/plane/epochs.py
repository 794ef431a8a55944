"""The bins as epochs of a stream, and how near a monitored cluster keeps to each (section 7.2)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.plane.analysis import Members
from eigenwatch.plane.components import Components
from eigenwatch.protocol.events import Event
from eigenwatch.protocol.events.processes import Summary
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.watches.covariance.events import Alert, ModelBuilt
from eigenwatch.watches.covariance.watch import CovarianceWatch

STEPS_PER_EPOCH = 20
_STEPS_PER_WINDOW = 10
"""The paper feeds a tenth of a bin every 10,000 ticks, in epochs of 200,000."""
_FEWEST_PER_NODE = 4


class EpochResult(Struct, frozen=True):
    """A cluster's model at the end of one bin's epoch, against a PCA of all its galaxies."""

    bin: int
    galaxies: int
    alerts: int
    divergence: float
    eigenvector_error: float
    normal_error_degrees: float
    variance: list[float]
    central_variance: list[float]


class BinsStreamed(Event, tag="stream", frozen=True):
    nodes: int
    simulated: bool
    strategy: str
    check: str
    tolerance: float
    window: int
    bins: list[EpochResult]
    rows: int
    collections: int
    messages: int
    bytes: int


@dataclass(frozen=True, slots=True)
class Epochs:
    shares: Matrix
    """Axes (bin, node, galaxy, variable). A node's window holds exactly its share of one bin."""

    @classmethod
    def deal(cls, variables: Matrix, members: Members, nodes: int, seed: int) -> Epochs:
        smallest = min(map(len, members))
        if (window := smallest // nodes) < _FEWEST_PER_NODE:
            raise InputError(
                f"a bin of {smallest:,} galaxies feeds at most {smallest // _FEWEST_PER_NODE:,} "
                f"nodes, not {nodes:,}: lower --nodes or --bins"
            )
        random = np.random.default_rng(seed)
        rows = [random.permutation(each)[: nodes * window] for each in members]
        return cls(variables[np.reshape(rows, (-1, nodes, window))])

    @property
    def window(self) -> int:
        return int(self.shares.shape[2])

    @property
    def step_rows(self) -> int:
        return -(-self.window // _STEPS_PER_WINDOW)

    def streams(self) -> list[Matrix]:
        """Each node's share of each bin in turn, round and round for the length of an epoch."""
        turns = np.arange(STEPS_PER_EPOCH * self.step_rows) % self.window
        return [np.concatenate(node[:, turns]) for node in self.shares.swapaxes(0, 1)]

    def outcome(
        self, events: list[Event], watch: Watch, standardize: bool, simulated: bool, strategy: str
    ) -> BinsStreamed:
        summary = events[-1]
        assert isinstance(watch, CovarianceWatch) and isinstance(summary, Summary)
        settings = simulated, strategy, watch.check, watch.tolerance or 0.0
        counts = summary.rows, summary.collections, summary.messages, summary.bytes
        bins = self.compare(events, watch, standardize)
        return BinsStreamed(len(summary.nodes), *settings, self.window, bins, *counts)

    def compare(
        self, events: list[Event], watch: CovarianceWatch, standardize: bool
    ) -> list[EpochResult]:
        """The model in force at the end of each epoch, against a PCA of all its galaxies."""
        models = [event for event in events if isinstance(event, ModelBuilt)]
        alerts = [event.step or 0 for event in events if isinstance(event, Alert)]
        compared = []
        for number, shares in enumerate(self.shares, 1):
            end = number * STEPS_PER_EPOCH
            model = [each for each in models if (each.step or 0) <= end][-1]
            central = Moments.of(np.concatenate(shares))
            ours = Components.of(model.covariance, standardize)
            theirs = Components.of(central.covariance, standardize)
            compared.append(
                EpochResult(
                    bin=number,
                    galaxies=int(central.count),
                    alerts=sum(end - STEPS_PER_EPOCH < step <= end for step in alerts),
                    divergence=_divergence(model, central, watch),
                    eigenvector_error=_chord(ours.first, theirs.first),
                    normal_error_degrees=_degrees(ours.normal, theirs.normal),
                    variance=ours.variance.tolist(),
                    central_variance=theirs.variance.tolist(),
                )
            )
        return compared


def _divergence(model: ModelBuilt, central: Moments, watch: CovarianceWatch) -> float:
    parts = model.moments.pack(), model.eigenvectors[0], [model.tolerance]
    zone = watch.zone(np.concatenate(parts))
    return float(zone.distance(zone.embed(central.pack())[1:] / central.count))


def _chord(one: Vector, other: Vector) -> float:
    """The paper's measure of quality: the distance between unit vectors, whatever their signs."""
    return float(min(np.linalg.norm(one - other), np.linalg.norm(one + other)))


def _degrees(one: Vector, other: Vector) -> float:
    return float(np.degrees(2 * np.arcsin(_chord(one, other) / 2)))
