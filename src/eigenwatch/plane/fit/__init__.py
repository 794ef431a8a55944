"""The plane in each bin, with its errors and trends."""
