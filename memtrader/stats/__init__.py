"""Computes confidence intervals and related statistics."""
