"""Training, retraining and schedules."""
