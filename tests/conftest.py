import gc
import itertools
import os
from contextlib import closing
from dataclasses import dataclass
from unittest.mock import patch

import pytest
from hypothesis import settings

from memtrader import run_backtest, trust
from memtrader.cli import main
from memtrader.garbage import NEW_OBJECTS
from memtrader.llm.cache import Cache
from memtrader.llm.client import Client
from memtrader.llm.embeddings import OnnxEncoder
from memtrader.market.synth import synthesize
from memtrader.prompts import Templates
from tests.models import Scripted
from tests.servers import Server

pytest_plugins = ["tests.browser", "tests.publishers", "tests.speech"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection scans all of torch, LangChain and pandas again.
    gc.set_threshold(NEW_OBJECTS // 2)


@pytest.fixture(scope="session", autouse=True)
def _own_word_for_shared_runs(tmp_path_factory):
    """Keep the addresses that a module's shared runs use out of the real user's file."""
    with patch.dict(os.environ, MEMTRADER_CONFIG_DIR=str(tmp_path_factory.mktemp("user-config"))):
        yield


@pytest.fixture(autouse=True)
def _own_cache_and_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMTRADER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("MEMTRADER_CONFIG_DIR", str(tmp_path / "user-config"))
    for name in ("_received", "_named", "_may_run"):
        getattr(trust, name).clear()
    for provider in ("OPENAI", "ANTHROPIC", "OLLAMA", "AZURE_OPENAI", "GEMINI", "DEEPSEEK", "OPENROUTER", "GROQ"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
    monkeypatch.setattr("memtrader.llm.dispatch.FIRST_PAUSE", 0.01)
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ):  # A run adds the keys of .env.
        yield


@pytest.fixture(scope="session")
def vectors():
    return {}


@pytest.fixture(autouse=True)
def _each_text_embedded_once(request, monkeypatch, vectors):
    """Share embeddings between tests, which have empty caches and would spend a tenth of their time on them."""
    encode = OnnxEncoder.encode

    def remembering(encoder, texts):
        known = vectors.setdefault(tuple(encoder.identity().values()), {})
        if new := [text for text in texts if text not in known]:
            known |= zip(new, encode(encoder, new), strict=True)
        return [known[text] for text in texts]

    if not request.node.get_closest_marker("fresh_vectors"):
        monkeypatch.setattr(OnnxEncoder, "encode", remembering)


@pytest.fixture
def classic(monkeypatch):
    """Make `classic` the default preset of the test's runs."""
    monkeypatch.setattr("memtrader.config.presets.DEFAULT_PRESETS", {"calibrated": "classic", "generate": "classic"})


@pytest.fixture
def chroma_queries(monkeypatch):
    """A list that gets the answer to each query that the real Chroma is asked."""
    from chromadb import Collection

    answers, query = [], Collection.query

    def recording(*arguments, **named):
        answers.append(query(*arguments, **named))
        return answers[-1]

    monkeypatch.setattr(Collection, "query", recording)
    return answers


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """A dataset of thirty fictional days of VELQ and ORBZ, from 2024-01-02 to 2024-02-13."""
    folder = tmp_path_factory.mktemp("market")
    synthesize(folder, seed=1, companies=2, days=30)
    return folder


@pytest.fixture
def backtest(tmp_path, monkeypatch):
    """A function that runs a backtest with a scripted model and an empty cache, unless `cache` names a shared one."""
    numbers = itertools.count()

    def run(tickers, data, cache=None, **arguments):
        number = next(numbers)
        monkeypatch.setenv("MEMTRADER_CACHE_DIR", str(tmp_path / f"cache-{cache or number}"))
        defaults = {"backend": Scripted(), "warmup": 0, "out": tmp_path / f"run-{number}"}
        return run_backtest(tickers, data=data, **(defaults | arguments))

    return run


@pytest.fixture
def client_for():
    with closing(Cache()) as cache:
        yield lambda backend: Client(backend, cache, Templates())


@pytest.fixture
def server():
    with closing(Server()) as running:
        yield running


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Finished(exit_.value.code or 0, *capsys.readouterr())

    return run
