"""A run's folder and its SQLite journal: writing it, migrating it and reading it."""
