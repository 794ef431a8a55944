"""Watch your own function of the fleet's average. docs/guides/thresholds.md has an example."""

from eigenwatch.watches.threshold.plugins import register
from eigenwatch.watches.threshold.watch import Function

__all__ = ["Function", "register"]
