"""The tile queue's messages, and the owner of a job."""
