"""A run: its config, its folder, its journal and the loop over its days."""
