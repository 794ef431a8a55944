"""Columns from Prometheus metrics: scraped from an exporter, or replayed from a server."""
