"""From labelled pixels to a model, and from the bands of a pixel to its class."""
