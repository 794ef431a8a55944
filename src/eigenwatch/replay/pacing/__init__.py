"""Pacing: feed every node one step of its rows, wait for quiet, and feed the next."""
