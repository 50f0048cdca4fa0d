"""The predictor of a forest or of boosting. Importing its modules loads numba."""
