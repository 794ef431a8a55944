"""Watch your own function of the fleet's average. docs/guides/thresholds.md has an example."""

from eigenwatch.watches.threshold.maths.function import Function
from eigenwatch.watches.threshold.maths.registry import register

__all__ = ["Function", "register"]
