"""Mapping a raster, from labels to the exported map.

`options` become `inputs`: a `scene`, and `labels` on it. `classifiers` fits a model to those, the
`queue` leases tiles to each `worker`, `output` keeps and writes them, and `assessment` says how
good the map is. `headless` does that once, and the `page` does it after every edit.
"""
