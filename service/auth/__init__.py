"""Who may do what: named keys, their scopes, and the check on every route."""
