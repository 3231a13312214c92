import re

_TOKEN = re.compile(r"[A-Z]?[a-z]{1,6}|[A-Z]{1,2}|\S|\n| (?=\d)")


def estimate_tokens(text: str) -> int:
    """Estimate the number of tokens without a tokenizer, so that all models get one prompt and a replay loads none."""
    return len(_TOKEN.findall(text)) + len(text.encode()) - len(text)
