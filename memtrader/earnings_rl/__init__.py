"""Trades an earnings call sentence by sentence, with reinforcement learning."""
