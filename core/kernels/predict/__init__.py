"""Tree traversal and Shapley values."""
