"""Learning a scorecard. Read `learner` first."""
