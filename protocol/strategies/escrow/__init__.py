"""Escrow: the root lends slack, and a node is silent while its drift fits its loan."""

from eigenwatch.protocol.strategies.escrow.covariance import (
    Escrow,
    Loan,
    Report,
    Stakes,
    stake_of,
    sum_stakes,
)
from eigenwatch.protocol.strategies.escrow.threshold import ThresholdEscrow

__all__ = ["Escrow", "Loan", "Report", "Stakes", "ThresholdEscrow", "stake_of", "sum_stakes"]
