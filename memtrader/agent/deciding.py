"""What a way to decide takes and returns, and the two plain ways: the model writes it all, or patterns decide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from memtrader.agent.briefing import Briefing, Prompter
from memtrader.agent.decision import REASON_CHARACTERS, Decision, decision_schema, parse_decision
from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer, Client
from memtrader.memory.layers import Layer
from memtrader.prompts import Prompt
from memtrader.rules import Action, Rules
from memtrader.text.calibration import Prior
from memtrader.text.sentences import sentences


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
        return [
            DecisionResult(request.prompt, _in_whole_sentences(answer) if briefing.context else answer)
            for request, answer, briefing in zip(requests, answers, briefings, strict=True)
        ]


def _in_whole_sentences(answer: Answer[Decision]) -> Answer[Decision]:
    """Without a last sentence that the schema's limit cut off."""
    if not answer.value or len(reason := answer.value.reason) < REASON_CHARACTERS - 1 or reason[-1] in ".!?":
        return answer
    return replace(answer, value=replace(answer.value, reason=" ".join(sentences(reason)[:-1]) or reason))


@dataclass(frozen=True)
class PatternDecider:
    """Takes the side of an established pattern, and closes the position otherwise."""

    rules: Rules

    def decide(self, briefings: Sequence[Briefing], priors: Sequence[Prior | None]) -> list[DecisionResult]:
        return list(map(self._decide, briefings))

    def _decide(self, briefing: Briefing) -> DecisionResult:
        patterns = briefing.context.patterns if briefing.context else []
        if patterns:
            action = Action.following(patterns[0].expected_return)
            reason = f"{action.value.capitalize()}, because memory has a pattern. {patterns[0].text}"
            return DecisionResult((), Answer(Decision(action, reason, {Layer.REFLECTION: patterns[0].id}), ()))
        # Under finllm, a hold already stays out.
        action = Action.following(-self.rules.position_after(briefing.position, Action.HOLD))
        reason = f"{'Close the position' if briefing.position else 'Stay out'}, because no pattern applies today."
        return DecisionResult((), Answer(Decision(action, reason, {}), ()), weight=0.0)
