"""Watch your own function of the fleet's average. docs/thresholds.md has a worked example."""

from eigenwatch.watches.threshold.maths.function import Function
from eigenwatch.watches.threshold.maths.registry import register

__all__ = ["Function", "register"]
