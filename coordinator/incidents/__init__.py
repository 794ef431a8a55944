"""The incident table: from the conditions that hold to the few things that a person is told."""
