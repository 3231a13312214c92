"""The test of what a model remembers of a market's history."""
