"""Prometheus metrics: counted in plain integers, and put together when they are asked for."""
