"""The training report. `assessment` makes it, and `types` is its data."""
