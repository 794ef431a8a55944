"""What is wrong with the pooled model: a sharp move, or a drift from its baseline."""
