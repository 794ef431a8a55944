"""Running one watch over the tree: collections, epochs, and what watches and strategies must do."""
