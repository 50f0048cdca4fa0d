"""The predictor of a scorecard."""
