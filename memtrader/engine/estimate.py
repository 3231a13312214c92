"""What a run would take: its own loop on its own data, with stand-ins for the models and nothing written."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from memtrader.agent.services import mode_of
from memtrader.config import Config
from memtrader.config.strategies import agent_services
from memtrader.engine.inheritance import begin
from memtrader.engine.steps import Engine
from memtrader.llm.backend import Backend, Generation, Reply, Scoring, ScoringBackend, former_identity
from memtrader.llm.cache import TrialCache
from memtrader.llm.embeddings import Encoder, Vector, known_dimensions
from memtrader.llm.meter import Meter, Spending, Usage
from memtrader.llm.providers import is_served
from memtrader.llm.session import ModelSession

WORDS_IN_A_REASON = 40
WORDS_IN_A_SUMMARY = 50
TOKENS_READ_A_SECOND = 300
TOKENS_WRITTEN_A_SECOND = 30
SECONDS_TO_LABEL = 0.3
SECONDS_TO_ANSWER = 1.0
SERVED_TOKENS_A_SECOND = 60


@dataclass(frozen=True)
class Estimate:
    tickers: tuple[str, ...]
    start: date
    end: date
    days: int
    warmup_days: int
    usage: Usage
    cost_at_limit: float | None
    """If every reply ran to `llm.max_output_tokens`, as a reasoning model's may."""
    seconds: int
    """A rough figure, from the usual speeds of a small model on two cores, or of a server."""
    steps: list[Spending]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `--dry-run --json` prints."""
        return asdict(self) | {"start": str(self.start), "end": str(self.end)}


def estimate(config: Config, backend: Backend | None = None, cache: TrialCache | None = None) -> Estimate:
    """Estimates that share a `cache` count each request once."""
    plan, inheritance = begin(config)
    config = config.with_settings({"run.tickers": list(plan.histories)})
    models = _StandIns(config.without_caps().models(), backend, cache or TrialCache(), will_call=False)
    with nullcontext() if cache else models:
        mode = mode_of(config.agent, ModelSession.backend(models))
        agent = agent_services(config.with_settings({"agent.mode": mode}), models)
        data, embedder = Path(config.run.data or ""), models.identities["embeddings"]
        standings = inheritance.standings(plan, data, embedder) if inheritance else {}
        for memory in (memory for standing in standings.values() for memory in standing.memories):
            models.stand_in.dimensions = len(memory.vector)
        days = Engine(config, plan, agent, standings).live()
        cached = sum(e.cached for _, records in days for record in records.values() for e in record.exchanges)
    steps = models.meter.spending()
    usage, scored = Usage.of(steps, cached, bool(config.prices)), sum(day >= plan.start for day in plan.days)
    limit = config.llm.max_output_tokens
    longest = [step if step.job == "embeddings" else replace(step, output_tokens=step.calls * limit) for step in steps]
    at_limit = Usage.of(Meter(config.prices, earlier=longest).spending(), cached, bool(config.prices)).cost
    warnings = [*plan.warnings, *_caps_in_the_way(config, usage)]
    window = (config.run.tickers, plan.start, plan.days[-1], scored, len(plan.days) - scored)
    return Estimate(*window, usage, at_limit, _seconds(config, steps), steps, warnings)


def sum_of(estimates: Sequence[Estimate]) -> Estimate:
    """Of runs over the same days."""
    steps: dict[tuple[str, str], Spending] = {}
    for step in (step for each in estimates for step in each.steps):
        own = steps.get((step.job, step.purpose), Spending(step.job, step.purpose))
        counts = {
            name: getattr(own, name) + getattr(step, name) for name in ("calls", "prompt_tokens", "output_tokens")
        }
        cost = None if step.cost is None else (own.cost or 0) + step.cost
        steps[step.job, step.purpose] = replace(step, **counts, cost=cost)
    first, cached = estimates[0], sum(each.usage.cached_calls for each in estimates)
    return replace(
        first,
        usage=Usage.of(list(steps.values()), cached, first.usage.cost is not None),
        cost_at_limit=first.cost_at_limit and sum(each.cost_at_limit or 0 for each in estimates),
        seconds=sum(each.seconds for each in estimates),
        steps=list(steps.values()),
    )


def _seconds(config: Config, steps: Sequence[Spending]) -> int:
    total = 0.0
    for step in (step for step in steps if step.job in ("decisions", "intake")):
        is_label = step.purpose in ("sentiment", "evidence")
        if is_served(config.intake_llm.model if step.job == "intake" else config.llm.model):
            together = config.llm.concurrency if step.job == "intake" or is_label else len(config.run.tickers)
            alone = step.calls * SECONDS_TO_ANSWER + step.output_tokens / SERVED_TOKENS_A_SECOND
            total += alone / min(together, config.llm.concurrency)
        elif is_label:  # Its examples, which are most of its prompt, are read only once.
            total += step.calls * SECONDS_TO_LABEL
        else:
            total += step.prompt_tokens / TOKENS_READ_A_SECOND + step.output_tokens / TOKENS_WRITTEN_A_SECOND
    return round(total)


def _caps_in_the_way(config: Config, usage: Usage) -> Iterator[str]:
    for name, cap, needed in (("calls", config.llm.max_calls, usage.calls), ("cost", config.llm.max_cost, usage.cost)):
        if cap is not None and needed and needed > cap:
            yield f"llm.max_{name} is {cap:g}, so the run will probably stop before its end."
    if config.llm.offline and usage.calls:
        yield "llm.offline is on and the cache lacks replies, so the run will stop before its end."


class _StandIn:
    """It has the model's identity, so whatever the cache holds for the model is found, and not counted."""

    def __init__(self, model: Backend) -> None:
        self._model = model

    def identity(self) -> Mapping[str, str]:
        return self._model.identity()

    def former_identity(self) -> Mapping[str, str]:
        return former_identity(self._model)

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        for request in requests:
            # The prompt's own words, so that replies differ as real ones do, and take as many tokens.
            words = max((message.content for message in request.prompt), key=len).split()
            text = " ".join(words[:WORDS_IN_A_SUMMARY])
            if request.schema:
                parts, reason = request.schema["properties"].items(), " ".join(words[:WORDS_IN_A_REASON])
                text = json.dumps({key: part.get("enum", [reason])[0] for key, part in parts})
            yield Reply(text, log_probabilities=(0.0,) * len(request.labels))


class _ScoringStandIn(_StandIn):
    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        for request in requests:
            scores = -_noise(request.text).random(len(request.continuations))
            yield Reply(log_probabilities=tuple(scores.tolist()), output_tokens=len(scores))


@dataclass
class _StandInEncoder:
    model: Encoder
    dimensions: int

    def identity(self) -> Mapping[str, str]:
        return self.model.identity()

    def encode(self, texts: Sequence[str]) -> list[Vector]:
        return [_noise(text).standard_normal(self.dimensions, dtype=np.float32) for text in texts]


class _StandIns(ModelSession):
    def backend(self, job: str = "decisions") -> Backend:
        model = super().backend(job)
        return _ScoringStandIn(model) if isinstance(model, ScoringBackend) else _StandIn(model)

    def encoder(self) -> Encoder:
        self.stand_in = _StandInEncoder(real := super().encoder(), known_dimensions(real, self.cache) or 64)
        return self.stand_in


def _noise(text: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(text.encode()))
