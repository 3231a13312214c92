"""The model client, its backends, the embedder and their cache."""
