"""Two coordinators and no consensus: when in doubt, they page twice rather than never."""
