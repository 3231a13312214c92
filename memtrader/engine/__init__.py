"""Plans a run, steps a strategy through its days, and resumes it."""
