"""The queue that leases tiles to workers, with the analyst's view first."""
