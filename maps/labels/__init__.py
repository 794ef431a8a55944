"""The examples that a map learns from: their files, and the pixels beneath them."""
