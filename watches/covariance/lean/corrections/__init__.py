"""Rough copies of moments, which both ends of a link correct to the same bits."""
