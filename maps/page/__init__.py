"""`eigenwatch map --serve`: the page, and the session behind it."""
