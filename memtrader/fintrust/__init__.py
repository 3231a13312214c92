"""The FinTrust tests, which check that a forecaster stays logically consistent when its text is transformed."""
