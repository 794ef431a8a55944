"""What a covariance watch announces: its models, and their distance from a baseline."""

from typing import Literal

import msgspec
import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, from_triangle, to_triangle
from eigenwatch.models.moments import Eigenstate, Moments
from eigenwatch.models.transforms import Transform
from eigenwatch.protocol.events import (
    ColumnShare,
    Event,
    HeavyEvent,
    Json,
    MovedCorrelation,
    NodeShare,
    WatchEvent,
)

Cause = Literal["seed", "alert", "membership"]
"""Why a model was built."""
_SIGN_SEED = 0.6180339887498949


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


class ModelBuilt(HeavyEvent, tag="model", frozen=True, eq=False):
    matrices = "covariance", "eigenvectors"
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

    def pack(self) -> bytes:
        """Half of the covariance, and the eigenvectors' signs: the rest can be derived."""
        triangle = to_triangle(self.covariance).astype("<f8")
        return triangle.tobytes() + _signs(self.eigenvectors).astype("i1").tobytes()

    @staticmethod
    def unpack(others: Json, packed: bytes) -> tuple[Matrix, ...]:
        width = len(others["columns"])
        covariance = from_triangle(np.frombuffer(packed[:-width], "<f8"), width)
        vectors = Eigenstate.of(covariance).vectors
        vectors *= (_signs(vectors) * np.frombuffer(packed[-width:], "i1"))[:, None]
        return covariance, vectors

    def model_start(self) -> Vector:
        return self.moments.pack()


def _signs(vectors: Matrix) -> Matrix:
    """Along a direction with no pattern, since a tie could fall otherwise on another processor."""
    direction = (np.arange(1, len(vectors) + 1) ** 2 * _SIGN_SEED) % 1
    return np.where(vectors @ direction < 0, -1.0, 1.0)


class Alert(WatchEvent, tag="alert", frozen=True):
    divergence: float
    tolerance: float
    columns: list[ColumnShare]
    correlations: list[MovedCorrelation]
    nodes: list[NodeShare]
    stayers_severity: float | None = None
    """After a change of members: how far those who stayed have moved."""


class BaselinePinned(Event, tag="baseline", frozen=True, eq=False):
    watch: str
    source: Literal["file", "model"]
    rows: int
    columns: list[str]
    transforms: list[Transform]
    mean: Vector
    covariance: Matrix
    level: float
    clearing_level: float

    @property
    def moments(self) -> Moments:
        return Moments(float(self.rows), self.mean, self.rows * self.covariance)


class Drifted(Event, tag="drifted", frozen=True):
    watch: str
    severity: float
    level: float
    columns: list[ColumnShare]
    correlations: list[MovedCorrelation]


class Recovered(Event, tag="recovered", frozen=True):
    watch: str
    severity: float
    level: float
