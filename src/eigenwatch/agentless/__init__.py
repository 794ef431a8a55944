"""`coordinator --prometheus`: a real node for each of a server's hosts, in one child process."""
