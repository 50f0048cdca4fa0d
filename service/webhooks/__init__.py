"""Webhooks: news of what happens, fed from the log and delivered by workers."""
