"""Runs a backtest for every combination in a grid, on this machine or a cluster, and compares the results."""
