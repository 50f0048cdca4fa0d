"""Whether a version still works: outcomes, drift, live metrics and challenges."""
