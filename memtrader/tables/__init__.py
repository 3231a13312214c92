"""Reads tables in the many forms in which people save them. Ambiguous input is refused, never guessed at."""
