"""The predictor of a single tree."""
