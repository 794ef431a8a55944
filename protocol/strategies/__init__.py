"""The strategies. Importing this package teaches the codec all of them."""

from eigenwatch.protocol.strategies.cluster import Cluster
from eigenwatch.protocol.strategies.escrow import Escrow, ThresholdEscrow
from eigenwatch.protocol.strategies.lean import Lean
from eigenwatch.protocol.strategies.peer import Peer

__all__ = ["Cluster", "Escrow", "Lean", "Peer", "ThresholdEscrow"]
