"""Outcomes, drift, live quality and challengers: whether a version still works."""
