"""Rough copies of moments: how far they may be off, and the corrections that mend them."""
