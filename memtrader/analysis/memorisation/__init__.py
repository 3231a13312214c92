"""Tests how much of a market's history a model has memorised, to estimate its training cutoff."""
