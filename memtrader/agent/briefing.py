"""What the model is shown about one ticker on one day, and how that is fitted to the templates and the token budget."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from memtrader.agent.config import AgentConfig, Mode, Stance
from memtrader.agent.context import Context
from memtrader.agent.decision import Shown
from memtrader.errors import ConfigError
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import PATTERN, Layer
from memtrader.prompts import Prompt, Templates, as_text, estimate_tokens
from memtrader.rules import Rules

SIDES = {"positive": 1, "negative": -1}


@dataclass(frozen=True, eq=False)
class Briefing:
    ticker: str
    name: str
    stance: Stance
    position: int
    returns: dict[int, float]
    """The stock's return, by number of days. Prompts never show a price: adjusted prices give away later splits."""
    recalled: tuple[Recalled, ...]
    context: Context = field(default_factory=Context)
    has_top_story: bool = True
    """Whether the first of today's documents is presented as the top story, if there is no pattern."""

    @property
    def in_order(self) -> list[Recalled]:
        """The recalled memories by precedence: the patterns, today's documents by rank, and then the rest by score."""
        first = [*(pattern.id for pattern in self.context.patterns), *self.context.today]
        places = {id_: place for place, id_ in enumerate(first)}
        return sorted(self.recalled, key=lambda recalled: places.get(recalled.id, len(places)))

    @property
    def shown(self) -> Shown:
        """The ids that a decision may cite, by layer."""
        return {layer: [r.id for r in self.recalled if r.memory.layer is layer] for layer in Layer}

    def keeping(self, recalled: Iterable[Recalled]) -> "Briefing":
        """Return the briefing with only these memories, and with each pattern worded from today's evidence."""
        kept = {r.id: r for r in recalled}
        patterns = [pattern for pattern in self.context.patterns if pattern.id in kept]
        for pattern in patterns:
            memory = replace(kept[pattern.id].memory, text=pattern.text, outcome=pattern.expected_return)
            kept[pattern.id] = replace(kept[pattern.id], memory=memory)
        return replace(self.with_context(patterns=patterns), recalled=tuple(kept.values()))

    def with_only(self, recalled: Recalled) -> "Briefing":
        """Return the briefing with just one of its memories, presented as it is among the others."""
        return replace(self.keeping([recalled]), has_top_story=recalled is self.in_order[0])

    def with_context(self, **changes: object) -> "Briefing":
        return replace(self, context=self.context.model_copy(update=changes))

    def trimmed(self) -> "Briefing | None":
        """Return the briefing without its least needed part, or None if there is nothing left to drop.

        Earlier memories go first, by score. Then go the market's news, the filing, today's documents and the patterns.
        """
        context = self.context
        earlier = [r for r in self.recalled if not r.reserved and r.memory.kind != PATTERN and r.id != context.filing]
        if not earlier and context.market_news:
            return self.with_context(market_news=context.market_news[:-1])
        weakest = next(reversed(earlier or self.in_order), None)
        return self.keeping(r for r in self.recalled if r is not weakest) if weakest else None


@dataclass(frozen=True)
class Prompter:
    config: AgentConfig
    mode: Mode
    rules: Rules
    fee: float
    templates: Templates
    _written: WeakKeyDictionary[Briefing, Prompt] = field(default_factory=WeakKeyDictionary, init=False)
    """The prompts that were written while fitting their briefings, kept for the decision that follows."""

    @property
    def is_short(self) -> bool:
        """Whether the decision prompt is the short one, which teaches by examples."""
        return self.config.prompt == "short" or (self.config.prompt, self.mode) == ("auto", "calibrated")

    def prompt(self, briefing: Briefing) -> Prompt:
        if briefing not in self._written:
            self._written[briefing] = self.templates.prompt("decision", **self.variables(briefing))
        return self._written[briefing]

    def fit(self, briefing: Briefing) -> tuple[Briefing, int]:
        """Drop the least needed parts until the prompt is within its budget, and count the memories that went."""
        fitted = briefing
        while (size := estimate_tokens(as_text(self.prompt(fitted)))) > self.config.prompt_tokens:
            if not (smaller := fitted.trimmed()):
                raise ConfigError(
                    f"agent.prompt_tokens is {self.config.prompt_tokens}, but the prompt takes {size} with no "
                    "memories at all. Raise it."
                )
            fitted = smaller
        return fitted, len(briefing.recalled) - len(fitted.recalled)

    def variables(self, briefing: Briefing) -> dict[str, Any]:
        context = briefing.context
        views = {r.id: memory_variables(r, context) for r in briefing.recalled}
        today = [r.id for r in briefing.in_order if r.reserved]
        filing = context.filing if context.filing in views and context.filing not in today else None
        placed = {*today, filing, *(pattern.id for pattern in context.patterns)}
        return {
            "ticker": briefing.ticker,
            "name": briefing.name,
            "persona": self.config.persona,
            "stance": briefing.stance,
            "position": briefing.position,
            "returns": briefing.returns,
            "memories": list(views.values()),
            "today": [views[id_] for id_ in today],
            "patterns": [views[each.id] | each.model_dump(exclude={"text", "evidence"}) for each in context.patterns],
            "filing": filing and views[filing],
            "earlier": [view for id_, view in views.items() if id_ not in placed],
            "balance": _balance(briefing),
            "volatility": context.volatility,
            "market_returns": context.market_returns,
            "market_news": context.market_news,
            "features": [feature.model_dump() for feature in context.features],
            "gain": context.gain,
            "schedule": context.schedule,
            "cost": self.fee,
            "horizon": self.config.horizon,
            "feedback": "earned",
            "protocol": self.rules.protocol.value,
            "allow_short": self.rules.allow_short,
            "mode": self.mode,
            "has_top_story": briefing.has_top_story,
            "is_short": self.is_short,
        }


def memory_variables(recalled: Recalled, context: Context) -> dict[str, object]:
    """Return what a template may use of one memory."""
    memory, published = recalled.memory, context.today.get(recalled.id)
    return {
        "id": memory.id,
        "layer": memory.layer.value,
        "kind": memory.kind,
        "text": memory.text,
        "moral": memory.moral,
        "outcome": memory.outcome,
        "sentiment": memory.sentiment,
        "age": recalled.age,
        "reserved": recalled.reserved,
        "hour": published and published.hour,
        "hours_ago": published and published.hours_ago,
        "about_others": memory.id in context.about_others,
    }


def _balance(briefing: Briefing) -> str | None:
    """Sum up the labels of today's documents, each by its weight. Only users' own templates show this."""
    context, today = briefing.context, [recalled.memory for recalled in briefing.recalled if recalled.reserved]
    if today and not any(memory.sentiment for memory in today):
        return None
    own = (memory for memory in today if memory.id not in context.about_others)
    total = sum(SIDES.get(memory.sentiment or "", 0) * context.weights.get(memory.id, 1) for memory in own)
    return "positive" if total > 0 else "negative" if total < 0 else "neutral"
