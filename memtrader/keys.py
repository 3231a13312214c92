"""Keys come from the environment or `.env`, and are kept out of everything that is stored or shown."""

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
# Anything shorter is a placeholder such as "EMPTY", and may be a word of an honest reply.
SHORTEST_KEY = 12
_loaded: dict[str, str] = {}


def load_keys(names: Iterable[str | None] = ()) -> None:
    """Put the keys of `.env` into the environment, where providers look for them. What is set there already wins.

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
    # An HTTP library would refuse it with an error that quotes it.
    if not re.fullmatch(r"[!-~]*", key):
        raise ConfigError(f"The key in {name} holds a space, a curly quote or the like. Paste it again.")
    return key


def without_keys(text: str, *own: str) -> str:
    """`own` are keys, of any length, to hide besides those in the environment."""
    keys = [value.strip() for name, value in list(os.environ.items()) if _KEY_NAME.search(name)]
    for key in sorted({*filter(None, own), *(key for key in keys if len(key) >= SHORTEST_KEY)}, key=len, reverse=True):
        # A short one, such as a local server's "x" or "none", counts only as a word of its own.
        pattern = re.escape(key) if len(key) >= SHORTEST_KEY else rf"(?<!\w){re.escape(key)}(?!\w)"
        text = re.sub(pattern, "[key]", text)
    return text
