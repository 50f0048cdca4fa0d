"""The web console: pages rendered on the server, from the same logic as the API."""
