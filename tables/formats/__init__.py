"""From bytes to batches of cells: a module for each format, and `parser` to tell them apart."""
