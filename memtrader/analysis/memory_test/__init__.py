"""The memory test, which hides episodes among ordinary news and counts those that are recalled and judged rightly."""
