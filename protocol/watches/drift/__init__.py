"""The watch on a model's features, and the survey that takes its reference from the fleet."""

from eigenwatch.protocol.watches.drift.survey import Survey
from eigenwatch.protocol.watches.drift.watch import DriftWatch

__all__ = ["DriftWatch", "Survey"]
