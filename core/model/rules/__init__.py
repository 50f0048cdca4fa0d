"""A policy's rules and valid ranges, bound to one model's inputs."""
