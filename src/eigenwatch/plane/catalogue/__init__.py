"""A catalogue's columns as numbers and angles, and conditions on them."""
