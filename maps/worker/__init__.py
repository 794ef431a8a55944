"""The processes that pull leases and make tiles, and the pool that starts them for a map."""
