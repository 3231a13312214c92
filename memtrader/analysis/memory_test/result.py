"""The result of the memory test, and its table."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from memtrader.llm.meter import Usage, usage_in_words
from memtrader.results import Viewable
from memtrader.rules import FAILED, Action
from memtrader.stats.shares import Share, share_in_words
from memtrader.terminal import figures_table, printable

TWINS = 2


@dataclass(frozen=True)
class EpisodeResult:
    """What became of one episode in one of its twin markets."""

    layer: str
    kind: str
    ticker: str
    earlier: str
    today: str
    implied: str
    """The action that the earlier text implies: buy or sell."""
    recalled: bool | None
    action: str | None


@dataclass(frozen=True)
class LayerResult:
    decisions: int
    recalled: Share | None
    """The share of decisions for which the needed text reached the model, together with today's headline."""
    right: Share | None
    """The share of decisions that took the implied side. A hold is not right."""
    held: int | None
    failed: int | None

    @classmethod
    def of(cls, episodes: Sequence[EpisodeResult]) -> "LayerResult":
        seen, actions = [e.recalled for e in episodes if e.recalled is not None], [e.action for e in episodes]
        recalled = Share.of(seen, TWINS) if seen else None
        if None in actions:
            return cls(len(episodes), recalled, None, None, None)
        right = Share.of([episode.action == episode.implied for episode in episodes], TWINS)
        return cls(len(episodes), recalled, right, actions.count(Action.HOLD), actions.count(FAILED))


@dataclass(frozen=True, repr=False)
class MemoryTest(Viewable):
    strategy: str
    model: str
    preset: str
    arm: str
    wording: str
    data: str | None
    dry_run: bool
    layers: dict[str, LayerResult]
    episodes: list[EpisodeResult]
    usage: Usage

    def view(self) -> Iterator[RenderableType]:
        setup = f"{self.strategy}, {self.model}, preset {self.preset}" + f", arm {self.arm}" * (self.arm != "full")
        yield Text(printable(f"Memory test of {setup}"), style="bold")
        yield printable(f"The episodes hide among {f'the news in {self.data}' if self.data else 'fictional news'}.")
        rows = [
            [
                name,
                str(x.decisions),
                share_in_words(x.recalled),
                share_in_words(x.right),
                _count(x.held),
                _count(x.failed),
            ]
            for name, x in self.layers.items()
        ]
        yield figures_table(["Layer", "Decisions", "Recalled", "Right", "Held", "Failed"], rows)
        yield (
            "Recalled: the needed text reached the model. Right: the decision took the side that the text implies. "
            "Without that text, half at most can be right. Brackets hold 95% intervals."
        )
        cost = usage_in_words(self.usage)
        yield f"No model was called. The test would take about {cost}." if self.dry_run else f"The test took {cost}."

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the dictionary that `memory-test --json` prints."""
        fields = asdict(self)
        for layer in fields["layers"].values():
            layer |= {key: layer[key] and layer[key].model_dump() for key in ("recalled", "right")}
        return fields


def _count(number: int | None) -> str:
    return "" if number is None else str(number)
