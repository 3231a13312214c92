"""Presents a run as an HTML report, as CSV files and in the terminal."""
