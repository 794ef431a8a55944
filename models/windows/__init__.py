"""Sliding windows of rows, by count and by time."""
