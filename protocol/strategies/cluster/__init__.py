"""Cluster: the adaptive clustering paper's strategy for thresholds."""

from eigenwatch.protocol.strategies.cluster.guards import Cluster

__all__ = ["Cluster"]
