"""Settings, limits, errors, logging and the database: what every feature stands on."""
