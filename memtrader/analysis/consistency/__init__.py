"""Tests a run's agent on transformed news."""
