"""How a host judges its own rows: buckets, a forecast, a scale, and evidence."""
