"""The worker process, which runs jobs and periodic tasks."""
