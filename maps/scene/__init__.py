"""The rasters to be mapped: their pixels, their tiles, and their place on the ground."""
