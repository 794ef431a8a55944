"""Conditions: what is wrong now. Watches and the membership report them, and decide no more."""
