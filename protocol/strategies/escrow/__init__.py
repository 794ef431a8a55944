"""Escrow: the root lends slack, and a node is silent while its drift fits its loan."""

from eigenwatch.protocol.strategies.escrow.covariance import (
    Escrow,
    Loan,
    Report,
    Stakeholder,
    Stakes,
    sum_stakes,
)
from eigenwatch.protocol.strategies.escrow.threshold import ThresholdEscrow

__all__ = ["Escrow", "Loan", "Report", "Stakeholder", "Stakes", "ThresholdEscrow", "sum_stakes"]
