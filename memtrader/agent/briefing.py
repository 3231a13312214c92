"""What the model is asked on one day, and how it fits into a prompt."""

from dataclasses import dataclass, replace

from memtrader.agent.config import AgentConfig, Mode, Stance
from memtrader.agent.decision import Shown
from memtrader.agent.masking import COMPANY
from memtrader.agent.wording import wording
from memtrader.errors import ConfigError
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import Layer
from memtrader.prompts import Prompt, Templates, as_text, estimate_tokens
from memtrader.rules import Rules


@dataclass(frozen=True)
class Briefing:
    ticker: str
    name: str
    stance: Stance
    position: int
    returns: dict[int, float]
    """The stock's return over so many days. Prompts never show a price: adjusted prices give away later splits."""
    recalled: tuple[Recalled, ...]

    @property
    def shown(self) -> Shown:
        return {layer: [r.memory.id for r in self.recalled if r.memory.layer is layer] for layer in Layer}


def identity_in_prompts(config: AgentConfig, ticker: str, name: str) -> tuple[str, str]:
    return (COMPANY, COMPANY) if config.mask else (ticker, name)


class Prompter:
    def __init__(self, config: AgentConfig, mode: Mode, rules: Rules, templates: Templates) -> None:
        self._config = config
        self._mode = mode
        self._rules = rules
        self._templates = templates

    def prompt(self, briefing: Briefing) -> Prompt:
        return self._templates.prompt(
            "decision",
            ticker=briefing.ticker,
            name=briefing.name,
            persona=self._config.persona,
            stance=briefing.stance,
            position=briefing.position,
            returns=briefing.returns,
            memories=[template_view(recalled) for recalled in briefing.recalled],
            protocol=self._rules.protocol.value,
            allow_short=self._rules.allow_short,
            mode=self._mode,
        )

    def fit(self, briefing: Briefing) -> Briefing:
        """The briefing without its lowest-scored memories, as far as the budget demands. Reserved ones go last."""
        while (size := estimate_tokens(as_text(self.prompt(briefing)))) > self._config.prompt_tokens:
            if not briefing.recalled:
                raise ConfigError(
                    f"agent.prompt_tokens is {self._config.prompt_tokens}, but the prompt takes {size} with no "
                    "memories at all. Raise it."
                )
            weakest = min(briefing.recalled, key=lambda r: (r.reserved, r.score, -r.memory.id))
            briefing = replace(briefing, recalled=tuple(r for r in briefing.recalled if r is not weakest))
        return briefing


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
