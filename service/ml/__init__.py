"""Learning and scoring: no web, no database, no settings."""
