"""The `escrow` strategy for a threshold."""
