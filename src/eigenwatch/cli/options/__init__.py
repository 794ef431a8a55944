"""The options that several commands share, from flags, variables and TOML."""
