"""What a way to decide takes and returns, and the two plain ways: the model writes it all, or patterns decide."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from memtrader.agent.briefing import Briefing, Prompter
from memtrader.agent.decision import Decision, decision_schema, parse_decision
from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer, Client
from memtrader.memory.layers import Layer
from memtrader.prompts import Prompt
from memtrader.rules import Action
from memtrader.text.calibration import Prior


@dataclass(frozen=True)
class DecisionResult:
    prompt: Prompt
    answer: Answer[Decision]
    probabilities: dict[Action, float] | None = None
    prior: Prior | None = None
    """The prior that corrected today's scores."""
    next_prior: Prior | None = None
    weight: float | None = None


class Decider(Protocol):
    def decide(self, briefings: Sequence[Briefing], priors: Sequence[Prior | None]) -> list[DecisionResult]:
        """One day's briefings, a ticker each, with the prior that each ticker's last verdict left."""


@dataclass(frozen=True)
class GeneratingDecider:
    client: Client
    prompter: Prompter

    def decide(self, briefings: Sequence[Briefing], priors: Sequence[Prior | None]) -> list[DecisionResult]:
        requests = [Generation(self.prompter.prompt(q), decision_schema(q.shown)) for q in briefings]
        parsers = [partial(parse_decision, shown=briefing.shown) for briefing in briefings]
        answers = self.client.write_json("decision", requests, parsers)
        return [DecisionResult(request.prompt, answer) for request, answer in zip(requests, answers, strict=True)]


class PatternDecider:
    """Takes the side of an established pattern, and closes the position otherwise."""

    def decide(self, briefings: Sequence[Briefing], priors: Sequence[Prior | None]) -> list[DecisionResult]:
        return list(map(self._decide, briefings))

    def _decide(self, briefing: Briefing) -> DecisionResult:
        patterns = briefing.context.patterns if briefing.context else []
        if patterns:
            action = Action.following(patterns[0].expected_return)
            reason = f"{action.value.capitalize()}, because memory has a pattern. {patterns[0].text}"
            return DecisionResult((), Answer(Decision(action, reason, {Layer.REFLECTION: patterns[0].id}), ()))
        action = Action.following(-briefing.position)
        reason = f"{'Close the position' if briefing.position else 'Stay out'}, because no pattern applies today."
        return DecisionResult((), Answer(Decision(action, reason, {}), ()), weight=0.0)
