"""`eigenwatch.compare`: two tables, judged as a drift watch would judge them, with no daemon."""
