"""What a host expects of each column, and how far its rows are from that."""
