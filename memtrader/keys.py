"""Loads API keys from the environment or `.env`, and removes them from any text that is stored or shown."""

import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from dotenv import dotenv_values

from memtrader.errors import ConfigError
from memtrader.tables.files import read_text

KEY_FILE = Path(".env")
_KEY_NAME = re.compile(r"(?:KEY|KEY_ID|TOKEN|SECRET|PASSWORD)$")
# A shorter value is a placeholder such as "EMPTY", which may also be an ordinary word in a reply.
SHORTEST_KEY = 12
_loaded: dict[str, str] = {}


def load_keys(names: Iterable[str | None] = ()) -> None:
    """Copy the API keys in `.env` into the environment, without overriding variables that are already set.

    Only `names` and variables named like keys are taken, so the file can neither reroute calls nor switch tracing on.
    """
    for name, value in _loaded.items():
        if os.environ.get(name) == value:
            del os.environ[name]
    _loaded.clear()
    if not KEY_FILE.is_file():
        return
    wanted = set(names)
    for name, given in dotenv_values(stream=io.StringIO(read_text(KEY_FILE)), interpolate=False).items():
        if given and (name in wanted or _KEY_NAME.search(name)) and not os.environ.get(name):
            os.environ[name] = _loaded[name] = given


def read_key(name: str) -> str:
    key = os.environ.get(name, "").strip()
    # An HTTP library would reject such a key with an error that quotes it.
    if not re.fullmatch(r"[!-~]*", key):
        raise ConfigError(f"The key in {name} holds a space, a curly quote or the like. Paste it again.")
    return key


def without_keys(text: str, *own: str) -> str:
    """Replace the environment's API keys, and any further keys in `own`, with "[key]" in the text."""
    keys = [value.strip() for name, value in list(os.environ.items()) if _KEY_NAME.search(name)]
    for key in sorted({*filter(None, own), *(key for key in keys if len(key) >= SHORTEST_KEY)}, key=len, reverse=True):
        # A short key, such as a local server's "x" or "none", is hidden only where it is a whole word.
        pattern = re.escape(key) if len(key) >= SHORTEST_KEY else rf"(?<!\w){re.escape(key)}(?!\w)"
        text = re.sub(pattern, "[key]", text)
    return text
