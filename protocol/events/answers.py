"""What a watch announces: its models, the alerts that lead to them, and its verdicts."""

from typing import Literal

import msgspec
import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.covariance.moments import Moments
from eigenwatch.models.transforms.columns import Transform
from eigenwatch.protocol.events.base import Event

Cause = Literal["seed", "alert", "membership"]
"""Why a model was built."""


class NodeShare(msgspec.Struct, frozen=True):
    name: str
    share: float


class ColumnShare(msgspec.Struct, frozen=True, omit_defaults=True):
    """Pairs hold the value before, and the value after."""

    name: str
    share: float
    mean: list[float] | None = None
    spread: list[float] | None = None
    expected: float | None = None
    seen: float | None = None


class MovedCorrelation(msgspec.Struct, frozen=True):
    columns: list[str]
    correlation: list[float]


class StayersChange(msgspec.Struct, frozen=True):
    """What the nodes that stayed have done across changes of members, since an alert told of it.

    These are the leading eigenpairs of the whitened change.
    """

    values: list[float]
    vectors: list[list[float]]
    alerted: bool = False

    @property
    def matrix(self) -> Matrix:
        vectors = np.array(self.vectors)
        matrix: Matrix = (vectors.T * self.values) @ vectors
        return matrix


class WatchEvent(Event, frozen=True, kw_only=True):
    """The monitor fills these in as it announces the event."""

    watch: str = ""
    epoch: int = 0


class ModelBuilt(WatchEvent, tag="model", frozen=True, eq=False):
    cause: Cause
    rows: int
    columns: list[str]
    mean: Vector
    covariance: Matrix
    floor: Vector
    eigenvalues: Vector
    eigenvectors: Matrix
    tolerance: float
    noise: float | None
    error: float | None = None
    """A bound on its own divergence from the pooled windows. Without one, it is exact."""
    transforms: list[Transform] = []  # noqa: RUF012
    stayers: StayersChange | None = None

    @property
    def moments(self) -> Moments:
        return Moments(float(self.rows), self.mean, self.rows * self.covariance)


class Alert(WatchEvent, tag="alert", frozen=True):
    divergence: float
    tolerance: float
    columns: list[ColumnShare]
    correlations: list[MovedCorrelation]
    nodes: list[NodeShare]
    stayers_severity: float | None = None
    """After a change of members: how far those who stayed have moved."""


class Verdict(WatchEvent, tag="verdict", frozen=True):
    above: bool
    subject: str
    value: float | None
    threshold: float
    band: float
    rows: int
    cause: Literal["seed", "data", "membership"]
    term: str | None = None

    @property
    def text(self) -> str:
        return f"{self.subject} is {'' if self.above else 'not '}above {self.threshold:g}"
