"""What the model is asked on one day, and how it fits into a prompt."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import inf
from weakref import WeakKeyDictionary

from memtrader.agent.config import AgentConfig, Mode, Stance
from memtrader.agent.context import Context
from memtrader.agent.decision import Shown
from memtrader.agent.masking import COMPANY
from memtrader.agent.wording import wording
from memtrader.errors import ConfigError
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import PATTERN, Layer
from memtrader.prompts import Prompt, Templates, as_text, estimate_tokens
from memtrader.rules import Action, Rules

SIDES = {"positive": 1, "negative": -1}


@dataclass(frozen=True, eq=False)
class Briefing:
    ticker: str
    name: str
    stance: Stance
    position: int
    returns: dict[int, float]
    """The stock's return over so many days. Prompts never show a price: adjusted prices give away later splits."""
    recalled: tuple[Recalled, ...]
    context: Context | None = None
    """The classic agent has none."""

    @property
    def in_order(self) -> list[Recalled]:
        """Patterns, the strongest first, then today's documents by rank, and then the others by score."""
        context = self.context or Context()
        places = {id_: n for n, id_ in enumerate([*(pattern.id for pattern in context.patterns), *context.today])}
        return sorted(self.recalled, key=lambda recalled: places.get(recalled.id, len(places)))

    @property
    def balance(self) -> str | None:
        """Of the labels of today's documents, each by its weight. None without any."""
        today = [recalled for recalled in self.in_order if recalled.reserved]
        if today and not any(recalled.memory.sentiment for recalled in today):
            return None
        total = sum(self.side_of(recalled) * self.weight_of(recalled) for recalled in today)
        return "positive" if total > 0 else "negative" if total < 0 else "neutral"

    def weight_of(self, recalled: Recalled) -> float:
        """A pattern outweighs any news."""
        weights = self.context.weights if self.context else {}
        return inf if recalled.memory.kind == PATTERN else weights.get(recalled.id, 1.0)

    def side_of(self, recalled: Recalled) -> int:
        """Which way a pattern or today's news of the company points. The rest is background, and points nowhere."""
        memory = recalled.memory
        if memory.kind == PATTERN:
            return Action.following(memory.outcome or 0).direction
        counts = recalled.reserved and not (self.context and memory.id in self.context.about_others)
        return SIDES.get(memory.sentiment or "", 0) if counts else 0

    def keeping(self, recalled: Iterable[Recalled]) -> "Briefing":
        """With these memories alone, and each pattern as today's evidence has it."""
        if not self.context:
            return replace(self, recalled=tuple(recalled))
        kept = {r.id: r for r in recalled}
        patterns = [pattern for pattern in self.context.patterns if pattern.id in kept]
        for pattern in patterns:
            memory = replace(kept[pattern.id].memory, text=pattern.text, outcome=pattern.expected_return)
            kept[pattern.id] = replace(kept[pattern.id], memory=memory)
        return replace(
            self, recalled=tuple(kept.values()), context=self.context.model_copy(update={"patterns": patterns})
        )

    @property
    def shown(self) -> Shown:
        return {layer: [r.memory.id for r in self.recalled if r.memory.layer is layer] for layer in Layer}


def identity_in_prompts(config: AgentConfig, ticker: str, name: str) -> tuple[str, str]:
    return (COMPANY, COMPANY) if config.mask else (ticker, name)


@dataclass(frozen=True)
class Prompter:
    config: AgentConfig
    mode: Mode
    rules: Rules
    fee: float
    templates: Templates
    _written: WeakKeyDictionary[Briefing, Prompt] = field(default_factory=WeakKeyDictionary, init=False)
    """Fitting a briefing writes the prompt that the decision then needs."""

    def prompt(self, briefing: Briefing) -> Prompt:
        if briefing not in self._written:
            self._written[briefing] = self._write(briefing)
        return self._written[briefing]

    def _write(self, briefing: Briefing) -> Prompt:
        context, order = briefing.context or Context(), briefing.in_order
        views = {r.id: template_view(r) | _of_today(context, r.id) for r in briefing.recalled}
        today = [r.id for r in order if r.reserved]
        patterns = [
            views[pattern.id] | pattern.model_dump(exclude={"text", "evidence"}) for pattern in context.patterns
        ]
        filing = context.filing if context.filing in views and context.filing not in today else None
        placed = {*today, filing, *(pattern.id for pattern in context.patterns)}
        return self.templates.prompt(
            "decision",
            ticker=briefing.ticker,
            name=briefing.name,
            persona=self.config.persona,
            stance=briefing.stance,
            position=briefing.position,
            returns=briefing.returns,
            memories=list(views.values()),
            today=[views[id_] for id_ in today],
            balance=briefing.balance,
            patterns=patterns,
            filing=filing and views[filing],
            earlier=[view for id_, view in views.items() if id_ not in placed],
            volatility=context.volatility,
            market_returns=context.market_returns,
            market_news=context.market_news,
            features=[feature.model_dump() for feature in context.features],
            gain=context.gain,
            schedule=context.schedule,
            cost=self.fee,
            horizon=self.config.horizon,
            feedback=self.config.feedback,
            protocol=self.rules.protocol.value,
            allow_short=self.rules.allow_short,
            mode=self.mode,
        )

    def fit(self, briefing: Briefing) -> Briefing:
        """The briefing without its least needed parts, as far as the budget demands."""
        while (size := estimate_tokens(as_text(self.prompt(briefing)))) > self.config.prompt_tokens:
            if not (smaller := _trimmed(briefing)):
                raise ConfigError(
                    f"agent.prompt_tokens is {self.config.prompt_tokens}, but the prompt takes {size} with no "
                    "memories at all. Raise it."
                )
            briefing = smaller
        return briefing


def _trimmed(briefing: Briefing) -> Briefing | None:
    """Earlier memories go first, by score. Then the market's news, the filing, today's documents and the patterns."""
    context, recalled = briefing.context, briefing.recalled
    if context is None:
        weakest = min(recalled, key=lambda r: (r.reserved, r.score, -r.id), default=None)
    else:
        earlier = [r for r in recalled if not r.reserved and r.memory.kind != PATTERN and r.id != context.filing]
        if not earlier and context.market_news:
            return replace(briefing, context=context.model_copy(update={"market_news": context.market_news[:-1]}))
        weakest = next(reversed(earlier or briefing.in_order), None)
    return briefing.keeping(r for r in recalled if r is not weakest) if weakest else None


def _of_today(context: Context, id_: int) -> dict[str, object]:
    published = context.today.get(id_)
    when = {"hour": published and published.hour, "hours_ago": published and published.hours_ago}
    return {**when, "about_others": id_ in context.about_others}


def template_view(recalled: Recalled) -> dict[str, object]:
    memory = recalled.memory
    return {
        "id": memory.id,
        "layer": memory.layer.value,
        "kind": memory.kind,
        "text": memory.text,
        "moral": wording(memory).moral,
        "outcome": memory.outcome,
        "sentiment": memory.sentiment,
        "age": recalled.age,
        "reserved": recalled.reserved,
    }
