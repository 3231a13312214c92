"""This package calls language models and embedding models, caches their replies and counts their cost."""
