"""Checks a run for look-ahead."""
