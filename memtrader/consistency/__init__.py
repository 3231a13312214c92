"""FinTrust: does a forecaster, or the agent, answer as logic demands when a text is transformed?"""
