"""Scores decisions with Backtrader, beside buy-and-hold and the benchmark."""
