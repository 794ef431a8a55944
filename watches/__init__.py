"""The kinds of watch, each in a package of its own."""
