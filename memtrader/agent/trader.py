"""The agent's work on one ticker in one day: it learns, remembers, recalls, and notes what it decided."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pydantic import BaseModel

from memtrader.agent import character, surroundings
from memtrader.agent.briefing import Briefing, identity_in_prompts
from memtrader.agent.character import Holding
from memtrader.agent.config import AgentConfig, Stance
from memtrader.agent.context import Context
from memtrader.agent.deciding import DecisionResult
from memtrader.agent.intake_records import DocumentBatch, IntakeItem, IntakeResult
from memtrader.agent.masking import anonymous, mask
from memtrader.agent.patterns import HEADLINES, Experience, Headline, consult
from memtrader.agent.placebo import Placebo
from memtrader.agent.reflection import Outcome, Pending, settle
from memtrader.agent.refusals import decide_around_refusal
from memtrader.agent.services import MemoryServices
from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer
from memtrader.llm.embeddings import Vector
from memtrader.market.documents import Kind
from memtrader.market.view import MarketView
from memtrader.memory.layers import Layer, Memory
from memtrader.rules import Schedule
from memtrader.strategy.day import Day
from memtrader.text.calibration import Prior
from memtrader.text.sentences import excerpt
from memtrader.text.summarize import SUMMARY_TOKENS, finished_sentences

LAYER_OF = {
    Kind.NEWS: Layer.SHORT,
    Kind.ANNOUNCEMENT: Layer.MIDDLE,
    Kind.QUARTERLY_REPORT: Layer.MIDDLE,
    Kind.CALL: Layer.MIDDLE,
    Kind.ANNUAL_REPORT: Layer.LONG,
}
SITUATION_HEADLINES = 2
SITUATION_DOCUMENTS = 3
HEADLINE_CHARACTERS = 110
FILINGS = (Kind.QUARTERLY_REPORT, Kind.ANNUAL_REPORT)
FILING_DAYS = 90
"""So long the latest filing keeps its place in the prompt. The fourth quarter's may take that long to come."""
USUAL_VOLATILITY = 0.02
"""Until a stock has enough bars for its own."""


class AgentState(BaseModel):
    """All that the agent carries for a ticker from one day to the next, apart from its memories."""

    holdings: list[Holding] = []
    pending: list[Pending] = []
    unreviewed: list[Outcome] = []
    """The outcomes that no extended reflection has covered yet."""
    prior: Prior | None = None
    placebo: Placebo | None = None


@dataclass(frozen=True)
class Review:
    settled: list[tuple[Outcome, Memory]]
    """The decisions whose outcomes became known today, with their reflections."""
    request: Generation | None
    """For an extended reflection, when one is due."""


@dataclass(frozen=True)
class Observation:
    briefing: Briefing
    situation: str
    leading: tuple[str, ...]
    dropped: int
    """Recalled memories that the prompt had no room for."""
    intake: IntakeResult
    settled: list[tuple[Outcome, Memory]]
    extended_reflection: Answer[str] | None
    remembered: dict[str, int]
    """The id of the memory that each document became, by its fingerprint."""
    topics: tuple[str, ...]
    vectors: dict[str, Vector]
    """Of the day's texts that are no memories."""


def documents_of(market: MarketView, services: MemoryServices) -> DocumentBatch:
    """The day's documents for intake, without those too old to be remembered at all."""
    arrivals = [a for a in market.new_documents() if services.memory.would_last(LAYER_OF[a.document.kind], a.age)]
    hide = _hiding(market, services.config)
    now = market.local(market.now)
    return DocumentBatch(market.ticker, market.name, arrivals, now, hide, market.aliases, market.schedule.days)


def _hiding(market: MarketView, config: AgentConfig) -> Callable[[str], str]:
    if not config.mask:
        return str
    hide = partial(mask, ticker=market.ticker, name=market.name, words=config.mask_words)
    if config.preset == "classic":
        return hide
    return lambda text: anonymous(hide(text), market.ticker, market.name, market.aliases)


class Trader:
    def __init__(self, services: MemoryServices, day: Day, ticker: str) -> None:
        self._services, self._today, self._position = services, day.date, day.account.positions[ticker]
        self._gain = day.account.gains.get(ticker)
        self.market, self.memory = day.market(ticker), day.memory(ticker).bank
        self._index = day.market(day.benchmark) if day.benchmark and day.benchmark != ticker else None
        services.embedder.check_width(memory.vector for memory in self.memory.live[:1])
        self.state = AgentState.model_validate(day.state.get(ticker, {}))
        self._ticker, self._name = identity_in_prompts(services.config, ticker, self.market.name)

    def review(self) -> Review:
        """Begin the day by learning from the decisions that have settled."""
        settled = [(outcome, self._reflect_on(outcome)) for outcome in self._settled_decisions()]
        return Review(settled, self._extended_reflection_request())

    def observe(
        self, review: Review, extended_reflection: Answer[str] | None, intake: IntakeResult, pooled: Experience | None
    ) -> Observation:
        market, config = self.market, self._services.config
        if extended_reflection and extended_reflection.value:
            text = finished_sentences(extended_reflection)
            self.memory.remember(Layer.LONG, "extended_reflection", text, self._services.vectors.of([text])[0])
        made = self._remember(intake.items)
        today = sorted((pair for pair in made if pair[0].is_new), key=lambda pair: pair[0].rank)

        returns = market.recent_returns()
        situation = self._situation([item for item, _ in today], returns)
        leading = tuple(memory.text for _, memory in today[:SITUATION_DOCUMENTS]) or (situation,)
        queries = [memory.vector for _, memory in today] or self._services.vectors.of([situation])
        shown = [memory.id for item, memory in today if not (item.is_about_others and config.preset == "compact")]
        reserved = shown[: config.leading_documents]
        headlines = self._headlines(today)
        context = self._context(today, headlines, pooled) if self._services.has_context else None
        pinned = [*(pattern.id for pattern in context.patterns), context.filing or 0] if context else []
        # The places for earlier memories are not for the rest of today's.
        passed_over = {memory.id for _, memory in today} - {*reserved, *pinned} if context else set()
        recalled = self.memory.recall(
            queries, self._services.vectors.of_situation(leading), reserved, pinned, passed_over
        )

        briefing = Briefing(self._ticker, self._name, self._stance(), self._position, returns, (), context)
        briefing, dropped = self._services.fit(briefing.keeping(recalled))
        remembered = {item.fingerprint: memory.id for item, memory in made}
        topics = tuple(headline.topic for headline in headlines)
        others = [*topics, *([] if today else [situation])]
        vectors = dict(zip(others, self._services.vectors.of(others), strict=True))
        return Observation(
            briefing,
            situation,
            leading,
            dropped,
            intake,
            review.settled,
            extended_reflection,
            remembered,
            topics,
            vectors,
        )

    def get_around_refusal(self, seen: Observation, refused: DecisionResult) -> tuple[Observation, DecisionResult]:
        decider, prior = self._services.decider, self.state.prior
        briefing, result = decide_around_refusal(
            seen.briefing, refused, lambda part: decider.decide([part], [prior])[0]
        )
        for id_ in sorted({r.id for r in seen.briefing.recalled} - {r.id for r in briefing.recalled}):
            self.memory.set_aside(id_)
        return replace(seen, briefing=briefing), result

    def act(self, observation: Observation, result: DecisionResult) -> None:
        """Note the position that follows. A failed decision is never remembered."""
        state, today, decision = self.state, self._today, result.answer.value
        state.prior = result.next_prior
        action = decision.action if decision else None
        position = self._services.rules.position_after(self._position, action, result.weight)
        state.holdings = [*state.holdings[-character.DAYS :], Holding(today, self._position, position)]
        if decision:
            cited = tuple(decision.cited.values())
            seen = (observation.situation, observation.leading, position, observation.topics)
            context, scale = observation.briefing.context, None
            if context:  # A filing keeps its place for its quarter, and a pattern answers to its evidence alone.
                exempt = (context.filing, *(pattern.id for pattern in context.patterns))
                cited = tuple(id_ for id_ in cited if id_ not in exempt)
                scale = self._scale(context) if self._services.memory.patterns else None
            state.pending.append(Pending(today, decision.action, decision.reason, cited, *seen, scale))

    def _headlines(self, today: list[tuple[IntakeItem, Memory]]) -> list[Headline]:
        """Those that patterns go by."""
        if not self._services.memory.patterns:
            return []
        return [
            Headline(memory.id, excerpt(item.headline, HEADLINE_CHARACTERS), item.topic)
            for item, memory in today[:HEADLINES]
        ]

    def _context(
        self, today: list[tuple[IntakeItem, Memory]], headlines: list[Headline], pooled: Experience | None
    ) -> Context:
        services, market, hide = self._services, self.market, _hiding(self.market, self._services.config)
        filings = [m for m in self.memory.live if m.kind in FILINGS and market.day_number - m.born <= FILING_DAYS]
        context = Context(
            today={memory.id: item.published for item, memory in today},
            weights={memory.id: item.weight for item, memory in today},
            about_others=[memory.id for item, memory in today if item.is_about_others],
            filing=max(filings, key=lambda memory: (memory.born, memory.id)).id if filings else None,
            volatility=surroundings.volatility(market),
            **services.surroundings(market, self._index, hide)._asdict(),
            gain=self._gain and round(self._gain, 6),
            schedule=market.schedule.value,
        )
        if services.memory.patterns:
            experience = pooled or services.experiences.of({market.ticker: self.memory}, market.schedule.days)
            scale = self._scale(context)
            context.patterns, context.forecast = consult(
                experience, self.memory, headlines, scale, services.vectors, services.templates
            )
        return context

    def _scale(self, context: Context) -> float:
        """How far the stock usually moves from one decision to the next."""
        return (context.volatility or USUAL_VOLATILITY) * math.sqrt(self.market.schedule.days)

    def _stance(self) -> Stance:
        config, state = self._services.config, self.state
        if config.placebo:
            return character.stance(config, (state.placebo or Placebo()).own_return(state.holdings))
        return character.stance(config, character.own_return(state.holdings, self.market, self._services.rules))

    def _settled_decisions(self) -> list[Outcome]:
        pending, rules, config = self.state.pending, self._services.rules, self._services.config
        if self.market.schedule is not Schedule.DAILY:
            pending = [replace(decision, until=decision.until or self._today) for decision in pending]
        until_next_fill = config.feedback == "earned" or self._services.memory.patterns
        outcomes = [settle(d, self.market, self._index, rules, config.horizon, until_next_fill) for d in pending]
        self.state.pending = [decision for decision, outcome in zip(pending, outcomes, strict=True) if not outcome]
        return [outcome for outcome in outcomes if outcome]

    def _reflect_on(self, outcome: Outcome) -> Memory:
        if self._services.config.placebo:
            self.state.placebo = self.state.placebo or Placebo()
            outcome = self.state.placebo.swap(self.market.ticker, outcome)
        held = outcome.held if self._services.config.feedback == "earned" else None
        if (verdict := outcome.paid if held else outcome.right) is not None:
            self.memory.give_feedback(outcome.decision.cited, verdict)
        if self._services.config.extended_reflection_every:
            self.state.unreviewed.append(outcome)
        templates = self._services.templates
        text = " ".join(templates.text("reflection", **outcome.facts()).split())
        # A lesson is found again by the situation that it was learned in, not by its own words.
        vector = self._services.vectors.of_situation(outcome.decision.leading)
        lesson = outcome.lesson() if templates.is_built_in("reflection") or outcome.held else None
        change = held.stock if held else outcome.change
        return self.memory.remember(Layer.REFLECTION, "reflection", text, vector, outcome=change, lesson=lesson)

    def _extended_reflection_request(self) -> Generation | None:
        if not 0 < self._services.config.extended_reflection_every <= len(self.state.unreviewed):
            return None
        lessons, self.state.unreviewed = [outcome.facts() for outcome in self.state.unreviewed], []
        prompt = self._services.templates.prompt("extended_reflection", name=self._name, lessons=lessons)
        return Generation(prompt, brief_tokens=SUMMARY_TOKENS)

    def _remember(self, items: list[IntakeItem]) -> list[tuple[IntakeItem, Memory]]:
        vectors = self._services.vectors.of([item.text for item in items])
        made = []
        for d, vector in zip(items, vectors, strict=True):
            content = (LAYER_OF[d.kind], d.kind.value, d.text, vector, d.sentiment, d.age)
            made.append((d, self.memory.remember(*content, is_fleeting=d.is_fleeting and not d.age)))
        return made

    def _situation(self, today: list[IntakeItem], returns: dict[int, float]) -> str:
        headlines = [excerpt(item.headline, HEADLINE_CHARACTERS) for item in today[:SITUATION_HEADLINES]]
        return self._services.templates.text("situation", name=self._name, headlines=headlines, returns=returns)
