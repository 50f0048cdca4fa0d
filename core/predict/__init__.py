"""From a row or a table to answers."""
