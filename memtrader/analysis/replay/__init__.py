"""Decides a run's past days again, with its journal in place of the models."""
