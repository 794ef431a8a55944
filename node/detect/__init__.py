"""Each host's judgement of its own rows."""
