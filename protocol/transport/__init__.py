"""ZeroMQ sockets, their keys, and the lossless channels built on them."""
