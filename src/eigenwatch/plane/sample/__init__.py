"""Which galaxies are fitted, where they lie, and how dense their surroundings are."""
