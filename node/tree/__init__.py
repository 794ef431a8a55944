"""A node's place in the tree."""
