"""What a way to decide takes and returns, and the `generate` way, in which the model writes the whole object."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from memtrader.agent.decision import Decision, decision_schema, parse_decision
from memtrader.agent.question import Prompter, Question
from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer, Client
from memtrader.prompts import Prompt
from memtrader.rules import Action
from memtrader.text.calibration import Prior


@dataclass(frozen=True)
class Verdict:
    prompt: Prompt
    answer: Answer[Decision]
    probabilities: dict[Action, float] | None = None
    prior: Prior | None = None
    """The prior that corrected today's scores."""
    next_prior: Prior | None = None


class Decider(Protocol):
    def decide(self, questions: Sequence[Question], priors: Sequence[Prior | None]) -> list[Verdict]:
        """One day's questions, a ticker each, with the prior that each ticker's last verdict left."""


@dataclass(frozen=True)
class GeneratingDecider:
    client: Client
    prompter: Prompter

    def decide(self, questions: Sequence[Question], priors: Sequence[Prior | None]) -> list[Verdict]:
        requests = [Generation(self.prompter.prompt(q), decision_schema(q.shown)) for q in questions]
        parsers = [partial(parse_decision, shown=question.shown) for question in questions]
        answers = self.client.write_json("decision", requests, parsers)
        return [Verdict(request.prompt, answer) for request, answer in zip(requests, answers, strict=True)]
