"""The hash-chained audit log: appending to it, and reading it."""
