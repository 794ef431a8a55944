"""The Python API: a node inside your own process, and a client of the coordinator."""
