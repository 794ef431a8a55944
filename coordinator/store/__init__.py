"""What a coordinator keeps: events, models and members."""
