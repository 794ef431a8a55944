"""How good a map is, from a random sample of points whose true class is known."""
