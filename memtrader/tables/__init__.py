"""Tolerant reading of files as people save them. What is ambiguous is refused, never guessed."""
