"""The interface between a run and its strategy, and the built-in rule-based strategies."""
