"""Rows on their way from a source into the windows."""
