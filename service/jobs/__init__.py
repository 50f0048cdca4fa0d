"""Work that runs off the request path. Only this package knows the job engine."""
