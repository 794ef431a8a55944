"""Telling webhooks and Alertmanager."""
