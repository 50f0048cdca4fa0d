"""The tree library. It knows nothing of the web or of databases."""
