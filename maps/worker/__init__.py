"""The worker daemon: pulls tile leases, reads rasters and classifies them."""
