"""Reads prices and documents from files in many formats, both for imports and for loading a dataset."""
