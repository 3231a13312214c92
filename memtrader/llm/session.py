"""Opens the models of a config, each on first use, with one shared cache, usage meter and dispatcher."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar, Self, TypeVar, cast

from memtrader.errors import ConfigError, ModelChangedError
from memtrader.llm.backend import Backend
from memtrader.llm.backends import open_backend
from memtrader.llm.backends.in_process import InProcessBackend
from memtrader.llm.backends.served import ServedBackend
from memtrader.llm.batches import BatchBackend, Batches
from memtrader.llm.cache import Cache
from memtrader.llm.channel import Channel
from memtrader.llm.client import Client, Exchange
from memtrader.llm.config import EmbeddingsConfig, LlmConfig, ModelSettings, difference
from memtrader.llm.dispatch import Dispatcher
from memtrader.llm.embeddings import QUICK_WEIGHTS, Embedder, Encoder, HostedEncoder, OnnxEncoder, open_encoder
from memtrader.llm.meter import Meter, Spending, Usage, currency_of_prices
from memtrader.llm.providers import ENCODER, is_served, provider_of, split_model
from memtrader.llm.server import Server, unusual_pairs
from memtrader.llm.serving import SCOPES, Scopes
from memtrader.prompts import Templates
from memtrader.trust import confirm

T = TypeVar("T")
R = TypeVar("R")
UNDER_WAY = "A batch for {} was sent and never collected. It is billed all the same. To use it, set llm.batch = true."
OnProgress = Callable[[str, int, int], None]
"""A progress callback, which receives the name of the step, the number of items done and the total."""
# Ctrl-C waits this many seconds for pending replies. Docker kills a process ten seconds after its SIGTERM.
PATIENCE = 5.0


@dataclass
class ModelSession:
    settings: ModelSettings
    own_backend: Backend | None = None
    """A backend object from the user, which is used instead of `llm.model`."""
    cache: Cache = field(default_factory=Cache)
    spent: Iterable[Spending] = ()
    identities: dict[str, dict[str, str]] = field(default_factory=dict)
    """The identity of each job's model. Opening a model that differs from an identity passed in here is an error."""
    said: set[str] = field(default_factory=set)
    """The warnings about replies that should not be logged, or have been logged already."""
    progress: OnProgress = lambda *_: None
    will_call: bool = True
    """Whether the models will be called. If not, their API keys and packages are not checked."""
    is_stand_in: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.llm = self.settings.jobs["decisions"]
        self.templates = Templates(self.settings.prompts, self.settings.layout)
        self.meter = Meter(self.settings.prices, self.llm.max_calls, self.llm.max_cost, self.spent)
        self._dispatcher = Dispatcher(self.llm)
        self._scopes = Scopes(self.cache, self.llm.offline, self.will_call)
        self._backends: dict[str, Backend] = {}
        self._clients: dict[str, Client] = {}
        self._was_cached: dict[int, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        self.stop(error)
        self.cache.close()

    def stop(self, error: BaseException | None) -> None:
        """Stop sending requests, and wait for the replies to those already sent, because they are paid for."""
        with suppress(KeyboardInterrupt, OSError):  # A second Ctrl-C, or a terminal that is gone.
            self._dispatcher.stop(PATIENCE if isinstance(error, KeyboardInterrupt) else None)

    def backend(self, job: str = "decisions") -> Backend:
        """Return a job's backend. A job with the main model's settings shares it, so a local model loads once."""
        llm = self.settings.jobs[job]
        job = "decisions" if llm == self.llm else job
        if job not in self._backends:
            is_main, section = (True, "llm") if job == "decisions" else (False, "intake")
            self._backends[job] = (is_main and self.own_backend) or open_backend(llm, section)
        return self._backends[job]

    def client(self, job: str = "decisions") -> Client:
        if job not in self._clients:
            backend = self.backend(job)
            if isinstance(backend, ServedBackend | InProcessBackend) and self._may_send(self.settings.jobs[job]):
                backend.prepare()
            channel = self._channel(job, backend, 0 if job == "sentiment" else self.llm.max_output_tokens)
            repeat, model = self.llm.repeat if job == "decisions" else 0, self.settings.jobs[job].model
            scope = self.scope(job, backend)
            if isinstance(backend, ServedBackend) and provider_of(model).has_batches:
                batching = ({**backend.identity(), **scope}, repeat, self.cache, channel, self._dispatcher)
                batches = Batches(cast(BatchBackend, backend), *batching)
                channel = replace(channel, batches=batches if self.llm.batch else None)
                channel.warn_once([UNDER_WAY.format(model)] * (not self.llm.batch and batches.are_under_way))
            client = Client(backend, self.cache, self.templates, channel, repeat, scope)
            self._record(job, client.identity)
            self._clients[job] = client
        return self._clients[job]

    @property
    def labeller(self) -> Client:
        """The client that labels sentiment. It is the main model's if the intake model can only summarize."""
        job = "sentiment" if "sentiment" in self.settings.jobs else "intake"
        return self.client() if self.client(job).is_summarizer else self.client(job)

    @cached_property
    def embedder(self) -> Embedder:
        encoder, is_hosted = self.encoder(), is_served(self.settings.embeddings.model)
        channel = self._channel("embeddings", encoder, 0) if is_hosted else None
        embedder = Embedder(encoder, self.cache, channel, self.scope("embeddings", encoder))
        self._record("embeddings", embedder.identity)
        return embedder

    @cached_property
    def memory_embedder(self) -> Embedder:
        """The embedder for memories, whose vectors the journal stores. An audit overrides it to reuse those."""
        return self.embedder

    def encoder(self) -> Encoder:
        encoder = open_encoder(self.settings.embeddings, self.llm)
        if self._may_send(self.settings.embeddings):
            encoder.prepare()
        return encoder

    def revision(self, job: str) -> str | None:
        """Return the version of the weights that answer for a job, where that can be told. It needs no key."""
        config = self.settings.embeddings if job == "embeddings" else self.settings.jobs[job]
        self._may_send(config)
        model = open_encoder(self.settings.embeddings, self.llm) if job == "embeddings" else self.backend(job)
        return {**model.identity(), **self.scope(job, model)}.get("revision")

    def _may_send(self, config: LlmConfig | EmbeddingsConfig) -> bool:
        """Tell whether requests will be made. If so, their address and key must have the user's word."""
        if will_send := self.will_call and not self.llm.offline:
            confirm(unusual_pairs(config))
        return will_send

    def scope(self, job: str, model: object) -> dict[str, str]:
        """Return what the cache key of a job's model holds besides its own identity, if its server is self-hosted."""
        if (server := server_of(model)) and server.is_self_hosted:
            return self._scopes.of(server, job == "embeddings", self.identities.get(job))
        return {}

    @cached_property
    def quick_embedder(self) -> Embedder:
        """An embedder for the features of a trained model, which need not be exact. It is quicker if it can be."""
        if (config := self.settings.embeddings).model != EmbeddingsConfig().model:
            return self.embedder
        return Embedder(OnnxEncoder(config, self.llm.offline, QUICK_WEIGHTS), self.cache)

    def in_batches(self, what: str, rows: Sequence[T]) -> Iterator[Sequence[T]]:
        """Yield the rows in batches that are large enough to keep the model busy, and report the progress."""
        size = 4 * self.llm.concurrency if is_served(self.llm.model) else 4
        size = {ENCODER: 1024, "vllm": 128}.get(split_model(self.llm.model)[0], size)
        for start in range(0, len(rows), size):
            self.progress(what, start, len(rows))
            yield rows[start : start + size]
        self.progress(what, len(rows), len(rows))

    def ask_all(self, what: str, rows: Sequence[T], ask: Callable[[Sequence[T]], Iterable[R]]) -> list[R]:
        """Apply `ask` to all rows in batches, with progress, using the provider's batch API if `llm.batch` is on."""
        self.send_ahead("decisions", (partial(ask, rows[n : n + 16]) for n in range(0, len(rows), 16)))
        return [answer for batch in self.in_batches(what, rows) for answer in ask(batch)]

    def send_ahead(self, job: str, work: Iterable[Callable[[], object]]) -> None:
        """If `llm.batch` is on, cache all the replies that `work` will need from the job's model beforehand."""
        if self.llm.batch and self.will_call and not self.llm.offline:
            if not (batches := self.client(job).batches):
                model = self.settings.jobs[job].model
                raise ConfigError(f"llm.batch needs a model of openai or anthropic, and {model} has no batch API here.")
            batches.fill(work)

    def count(self, exchanges: Iterable[Exchange]) -> None:
        """Note which requests the cache answered, for `usage`. A request that is repeated counts only once."""
        for exchange in exchanges:
            self._was_cached.setdefault(hash(repr(exchange.request)), exchange.cached)

    def usage(self) -> Usage:
        prices, cached = self.settings.prices, sum(self._was_cached.values())
        return Usage.of(self.meter.spending(), cached, bool(prices), currency_of_prices(prices))

    def _channel(self, job: str, model: object, max_output_tokens: int) -> Channel:
        dispatcher = self._dispatcher if isinstance(model, ServedBackend | HostedEncoder) else None

        def limit() -> int:
            return model.output_limit if isinstance(model, ServedBackend) else max_output_tokens

        return Channel(job, self.meter, dispatcher, limit, self.llm.offline, self.said)

    def _record(self, job: str, identity: dict[str, str]) -> None:
        if change := difference(self.identities.setdefault(job, identity), identity):
            advice = "Start a new run." + " A live run takes it up with: daily --model MODEL" * (job != "embeddings")
            raise ModelChangedError(f"The model for {job} is not the one that the run began with: {change}. {advice}")
        self.identities[job] = self.identities[job] | {key: identity[key] for key in SCOPES if key in identity}


def server_of(model: object) -> Server | None:
    """Return the server of a backend or an encoder, or of a stand-in for one, if it has any."""
    return server if isinstance(server := getattr(model, "server", None), Server) else None
