"""Watch your own function of the fleet's average. docs/guides/thresholds.md has an example."""

from eigenwatch.watches.threshold.function import Function
from eigenwatch.watches.threshold.plugins import register

__all__ = ["Function", "register"]
