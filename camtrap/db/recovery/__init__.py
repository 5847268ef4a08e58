"""Detects damage to the database file, and rebuilds a database from what is intact."""
