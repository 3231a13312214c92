"""A config's models, ready to be asked about a file's rows. Each is opened when it is first used."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from memtrader.config import Config
from memtrader.errors import ConfigError
from memtrader.keys import load_keys
from memtrader.llm.backends import open_backend
from memtrader.llm.backends.in_process import InProcessBackend
from memtrader.llm.backends.served import ServedBackend
from memtrader.llm.cache import Cache
from memtrader.llm.channel import Line
from memtrader.llm.client import Client, Exchange
from memtrader.llm.config import ENCODER, is_served, split_model
from memtrader.llm.dispatch import Dispatcher
from memtrader.llm.embeddings import Embedder, Vector
from memtrader.llm.encoders import open_encoder
from memtrader.llm.meter import Meter, Usage
from memtrader.prompts import Templates

T = TypeVar("T")
OnProgress = Callable[[str, int, int], None]
"""What is being done, how much of it is done, and how much there is."""


def model_named(model: str, folder: Path = Path()) -> str:
    """A folder needs no provider: its files say whether it is a language model or an encoder."""
    path = folder / Path(model).expanduser()
    if path.is_dir():
        with suppress(OSError, ValueError, AttributeError):
            if "Classification" not in str(json.loads((path / "config.json").read_bytes()).get("architectures")):
                return f"transformers:{path}"
        return f"{ENCODER}:{path}"
    if ":" not in model:
        raise ConfigError(
            f"The model {path} is no folder. Write any other as provider:name, as in openai:gpt-4.1-mini."
        )
    return model


class Workbench:
    def __init__(self, config: Config, cache: Cache, progress: OnProgress) -> None:
        llm = config.llm
        self.config = config
        self.templates = Templates(config.prompts.folder)
        self.progress = progress
        load_keys([llm.api_key_env, config.embeddings.api_key_env])
        self.dispatcher = Dispatcher(llm)
        self._cache = cache
        self._meter = Meter(config.prices, llm.max_calls, llm.max_cost)
        self._cached: dict[int, bool] = {}

    @cached_property
    def client(self) -> Client:
        llm, backend = self.config.llm, open_backend(self.config.llm)
        if isinstance(backend, ServedBackend | InProcessBackend) and not llm.offline:
            backend.prepare()
        return Client(backend, self._cache, self.templates, self._line("decisions", llm.model), llm.repeat)

    def in_batches(self, what: str, rows: Sequence[T]) -> Iterator[Sequence[T]]:
        """Large enough to keep a server or an encoder busy, and small enough for progress to show."""
        size = 4 * self.config.llm.concurrency if is_served(self.config.llm.model) else 4
        size = 128 if split_model(self.config.llm.model)[0] in (ENCODER, "vllm") else size
        for start in range(0, len(rows), size):
            self.progress(what, start, len(rows))
            yield rows[start : start + size]
        self.progress(what, len(rows), len(rows))

    @cached_property
    def embed(self) -> Callable[[Sequence[str]], list[Vector]]:
        settings = self.config.embeddings
        line = self._line("embeddings", settings.model) if is_served(settings.model) else None
        return Embedder(open_encoder(settings, self.config.llm), self._cache, line).embed

    def count(self, exchanges: Iterable[Exchange]) -> None:
        """A request that every batch repeats, as an anchor's is, counts once."""
        for exchange in exchanges:
            self._cached.setdefault(hash(repr(exchange.request)), exchange.cached)

    def usage(self) -> Usage:
        return Usage.of(self._meter.spending(), sum(self._cached.values()), bool(self.config.prices))

    def _line(self, job: str, model: str) -> Line:
        llm = self.config.llm
        limit = 0 if job == "embeddings" else llm.max_output_tokens
        return Line(job, self._meter, self.dispatcher if is_served(model) else None, limit, llm.offline)


@contextmanager
def open_workbench(config: Config, progress: OnProgress) -> Iterator[Workbench]:
    with closing(Cache()) as cache:
        bench = Workbench(config, cache, progress)
        try:
            yield bench
        finally:
            bench.dispatcher.stop()
