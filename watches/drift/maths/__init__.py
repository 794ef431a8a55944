"""How far counts may be from the reference by chance, and what has moved."""
