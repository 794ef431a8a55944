"""From cells to values: numbers, times and text.

Plain numbers need no pyarrow.compute, which adds 9 MB, and loads pandas too if that is installed.
So whatever uses it is imported when first needed.
"""
