"""Answers from forests and boosting. Unlike a single tree's, they need the kernels."""
