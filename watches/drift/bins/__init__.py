"""From a feature's values to the counts of its bins."""
