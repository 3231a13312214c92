"""Classifying and summarizing text, and calibrating a model's labels."""
