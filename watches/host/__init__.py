"""Are a host's own rows what it expected of itself?"""
