"""Who is in the fleet, where each sits in the tree, and how each is doing."""
