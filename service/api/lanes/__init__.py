"""The API's two processes: a fast lane for scores and decisions, and a slow one for the rest."""
