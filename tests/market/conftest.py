import json
from pathlib import Path

import pytest
import yfinance.data


@pytest.fixture
def imported(cli):
    """Return a function that writes content to a file, imports it into `data`, and returns the command's result."""

    def run(content, *options, name="download.dat", out="data"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("data", "import", name, "--out", out, *options)

    return run


@pytest.fixture
def fetch(cli, publishers):
    def run(*arguments):
        yfinance.data.YfData.cache_get.cache_clear()
        return cli("data", "fetch", *arguments, "--out", "data")

    return run
