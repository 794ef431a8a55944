"""The commands. A function's parameters are its options, and its docstring is its `--help`."""
