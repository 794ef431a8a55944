"""The page that shows a fleet, and the bounded history behind it."""
