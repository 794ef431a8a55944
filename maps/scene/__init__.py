"""The rasters to be mapped: opening them, and their place on the ground."""
