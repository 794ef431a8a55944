"""Zones about a covariance, and how far one covariance is from another."""
