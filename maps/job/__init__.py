"""A map's tiles: who makes them, where they wait, and the files that they become."""
