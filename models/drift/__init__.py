"""Every feature as a histogram on the bins of a reference, and its distance from that."""
