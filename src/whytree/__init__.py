"""Decision trees that explain their answers."""
