"""FinTrust: does a forecaster answer as logic demands when a text is transformed?"""
