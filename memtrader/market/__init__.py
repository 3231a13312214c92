"""Datasets, the rules of time, and the view through which an agent sees the market."""
