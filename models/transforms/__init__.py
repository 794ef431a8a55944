"""Per-column transforms, and the suggestion of them."""
