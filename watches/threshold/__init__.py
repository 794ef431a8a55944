"""Is a function of the fleet's average above a threshold?"""
