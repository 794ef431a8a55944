"""From the bands of a pixel to its class."""
