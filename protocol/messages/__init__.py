"""What processes say to each other, apart from watches and tiles."""
