"""The training report. `types` is its data, and `assessing` measures it."""
