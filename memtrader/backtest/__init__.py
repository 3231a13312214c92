"""Scores decisions with Backtrader, and compares the result with buy-and-hold and a benchmark."""
