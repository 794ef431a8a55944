"""Mapping a raster, from labels to the exported map."""
