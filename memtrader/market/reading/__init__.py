"""Reads prices and documents from any file that holds them: for an import, or where it lies in a dataset."""
