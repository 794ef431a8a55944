"""A mean and a covariance: their moments, their zones, and how far one is from another."""
