"""Functions of an average, and the zones that keep one on its side of a threshold."""
