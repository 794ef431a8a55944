"""Typed records, and the frames that carry them."""
