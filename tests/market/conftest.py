import json
import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.publishers import Publishers


@pytest.fixture(scope="session", autouse=True)
def _edgar_folder(tmp_path_factory):
    """edgartools fixes its folders when it is first imported."""
    os.environ["EDGAR_LOCAL_DATA_DIR"] = os.environ["EDGAR_CACHE_DIR"] = str(tmp_path_factory.mktemp("edgar"))


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("memtrader.market.fetching.web.pause", taken.append)
    return taken


@pytest.fixture
def publishers(monkeypatch, pauses):
    import yfinance.data
    from edgar import httpclient
    from edgar.entity.submissions import download_entity_submissions_from_sec, get_entity_submissions

    for name in ("APCA_API_KEY_ID", "APCA_API_SECRET_KEY", "FINNHUB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("EDGAR_IDENTITY", "Test Suite tests@example.com")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: False, raising=False)
    # The libraries remember answers, which would pass from one test to the next.
    monkeypatch.setattr(httpclient, "HTTP_MGR", httpclient.get_http_mgr(cache_enabled=False, request_per_sec_limit=999))
    for remembering in (get_entity_submissions, download_entity_submissions_from_sec, yfinance.data.YfData.cache_get):
        getattr(remembering, "cache_clear", lambda: None)()
    with closing(Publishers()) as site:
        site.receive(monkeypatch)
        yield site


@pytest.fixture
def imported(cli):
    """Imports a file into `data`, and returns the outcome."""

    def run(content, *options, name="download.dat", out="data"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("data", "import", name, "--out", out, *options)

    return run
