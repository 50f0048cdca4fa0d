"""What travels over HTTP: one module of pydantic types for each feature."""
