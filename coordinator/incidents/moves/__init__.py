"""Moves: what hosts find in their own rows, and what only the pooled model can see."""
