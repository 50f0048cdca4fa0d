"""Tables that users upload: reading them from files, and keeping them in the database."""
