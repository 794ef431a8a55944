"""The method of Barouti et al.: the `cluster` strategy."""
