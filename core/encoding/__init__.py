"""From the tables that users hold to the numbers that kernels read."""
