"""A scorecard's split search, and the joint fit of its points."""
