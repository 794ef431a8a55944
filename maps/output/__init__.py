"""A map's tiles as they come back from the queue: where they wait, and the files they become."""
