"""A node's state on disk, so that a restart resumes it."""
