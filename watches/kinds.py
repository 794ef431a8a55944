"""Importing this teaches the codec every kind of watch."""

from eigenwatch.watches.covariance import escrow, watch  # noqa: F401
from eigenwatch.watches.covariance.eigen_paper import peer  # noqa: F401
from eigenwatch.watches.drift import survey  # noqa: F401
from eigenwatch.watches.threshold import function, gain, histogram, ratio  # noqa: F401
from eigenwatch.watches.threshold.clustering_paper import guards  # noqa: F401
