"""The bins as epochs of a stream, and how near a monitored cluster keeps to each (section 7.2)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.plane.fit.analysis import Analysis
from eigenwatch.plane.fit.components import Components
from eigenwatch.plane.output.events import EpochResult
from eigenwatch.protocol.events import Event
from eigenwatch.system.errors import InputError
from eigenwatch.watches.covariance.events import Alert, ModelBuilt
from eigenwatch.watches.covariance.watch import CovarianceWatch

STEPS_PER_EPOCH = 20
_STEPS_PER_WINDOW = 10
"""The paper feeds a tenth of a bin every 10,000 ticks, in epochs of 200,000."""
_FEWEST_PER_NODE = 4


@dataclass(frozen=True, slots=True)
class Epochs:
    shares: Matrix
    """Axes (bin, node, galaxy, variable). A node's window holds exactly its share of one bin."""

    @classmethod
    def deal(cls, analysis: Analysis, nodes: int, seed: int) -> Epochs:
        smallest = min(map(len, analysis.members))
        if (window := smallest // nodes) < _FEWEST_PER_NODE:
            raise InputError(
                f"a bin of {smallest:,} galaxies feeds at most {smallest // _FEWEST_PER_NODE:,} "
                f"nodes, not {nodes:,}: lower --nodes or --bins"
            )
        random = np.random.default_rng(seed)
        rows = [random.permutation(each)[: nodes * window] for each in analysis.members]
        return cls(analysis.sample.variables[np.reshape(rows, (-1, nodes, window))])

    @property
    def window(self) -> int:
        return int(self.shares.shape[2])

    @property
    def step_rows(self) -> int:
        return -(-self.window // _STEPS_PER_WINDOW)

    def stream(self, node: int) -> Matrix:
        """Its share of each bin in turn, round and round for the length of an epoch."""
        turns = np.arange(STEPS_PER_EPOCH * self.step_rows) % self.window
        return np.concatenate(self.shares[:, node, turns])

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
            ours, theirs = (
                Components.of(covariance, standardize)
                for covariance in (model.covariance, central.covariance)
            )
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
