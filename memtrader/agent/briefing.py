"""What the model is shown about one ticker on one day."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from memtrader.agent.config import Stance
from memtrader.agent.context import Context
from memtrader.agent.decision import Shown
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import PATTERN, Layer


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
