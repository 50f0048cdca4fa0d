"""Signed checkpoints of the log's head, by a key that is never in the database."""
