"""What a value means: features, the schema, and tables as numbers."""
