"""The bins as epochs of a stream, and how near a monitored cluster keeps to each (section 7.2)."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.plane.components import Components
from eigenwatch.protocol.events import Event
from eigenwatch.system.errors import InputError
from eigenwatch.watches.covariance.events import Alert, ModelBuilt
from eigenwatch.watches.covariance.watch import CovarianceWatch

_STEPS_PER_WINDOW, _STEPS_PER_EPOCH = 10, 20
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


def deal(bins: list[Matrix], nodes: int, seed: int) -> Matrix:
    """Axes (bin, node, galaxy, variable). A node's window holds exactly its share of one bin."""
    smallest = min(map(len, bins))
    if (window := smallest // nodes) < _FEWEST_PER_NODE:
        raise InputError(
            f"a bin of {smallest:,} galaxies feeds at most {smallest // _FEWEST_PER_NODE:,} "
            f"nodes, not {nodes:,}: lower --nodes or --bins"
        )
    random = np.random.default_rng(seed)
    return np.array([np.split(random.permutation(rows)[: nodes * window], nodes) for rows in bins])


def streams(shares: Matrix) -> tuple[list[Matrix], int]:
    """Each node's share of each bin in turn, round and round for an epoch; and a step's rows."""
    step_rows = -(-shares.shape[2] // _STEPS_PER_WINDOW)
    turns = np.arange(_STEPS_PER_EPOCH * step_rows) % shares.shape[2]
    return [np.concatenate(node[:, turns]) for node in shares.swapaxes(0, 1)], step_rows


def compare(
    shares: Matrix, events: list[Event], watch: CovarianceWatch, standardize: bool
) -> Iterator[EpochResult]:
    for number, rows in enumerate(shares, 1):
        until = [event for event in events if (event.step or 0) <= number * _STEPS_PER_EPOCH]
        during = (event for event in until if (event.step or 0) > (number - 1) * _STEPS_PER_EPOCH)
        model = [event for event in until if isinstance(event, ModelBuilt)][-1]
        central = Moments.of(np.concatenate(rows))
        ours, theirs = (Components.of(each.covariance, standardize) for each in (model, central))
        normals_apart = _chord(ours.normal, theirs.normal)
        yield EpochResult(
            bin=number,
            galaxies=int(central.count),
            alerts=sum(isinstance(event, Alert) for event in during),
            divergence=_divergence(model, central, watch),
            eigenvector_error=_chord(ours.first, theirs.first),
            normal_error_degrees=math.degrees(2 * math.asin(normals_apart / 2)),
            variance=ours.variance.tolist(),
            central_variance=theirs.variance.tolist(),
        )


def _divergence(model: ModelBuilt, central: Moments, watch: CovarianceWatch) -> float:
    parts = model.moments.pack(), model.eigenvectors[0], [model.tolerance]
    zone = watch.zone(np.concatenate(parts))
    return float(zone.distance(zone.embed(central.pack())[1:] / central.count))


def _chord(one: Vector, other: Vector) -> float:
    """The paper's measure of quality: the distance between unit vectors, whatever their signs."""
    return float(min(np.linalg.norm(one - other), np.linalg.norm(one + other)))
