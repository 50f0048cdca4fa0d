"""Making decisions, and finding, explaining, replaying and overriding them later."""
