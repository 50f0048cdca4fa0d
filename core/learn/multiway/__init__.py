"""ID3 and C4.5: trees with a branch per category. docs/algorithms.md states their rules."""
