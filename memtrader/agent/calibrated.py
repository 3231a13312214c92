"""The `calibrated` way to decide, for models too small to be asked outright.

Such a model names the same action nearly every day, and cites whichever memory it is shown first. So it is asked
three narrow questions instead: how likely each action is, how each memory reads, and why the cited ones matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from memtrader.agent.deciding import Verdict
from memtrader.agent.decision import ACTION_KEY, INDEX_KEYS, NONE, REASON_KEY, Shown, parse_decision
from memtrader.agent.question import Prompter, Question, template_view
from memtrader.agent.reason_grammar import reason_pattern
from memtrader.agent.reflection import gist
from memtrader.agent.rehearsal import neutral_questions
from memtrader.llm.backend import Generation, Scoring
from memtrader.llm.client import Client, Exchange
from memtrader.llm.replies import object_schema
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import Layer, Memory
from memtrader.prompts import Templates
from memtrader.rules import Action
from memtrader.text.calibration import Prior, likeliest
from memtrader.text.classify import SENTIMENT, read_labels

OPENING = f'{{"{ACTION_KEY}": "'
SUPPORTED_BY = {Action.BUY: "positive", Action.SELL: "negative", Action.HOLD: "neutral"}
# The reason speaks of each cited memory, so that none earns feedback for a part that nobody can read.
MOST_CITED = 2


@dataclass(frozen=True)
class _Choice:
    """A decision that lacks only its reason."""

    prior: Prior
    probabilities: dict[Action, float]
    action: Action
    cited: Shown
    reason_request: Generation
    exchanges: tuple[Exchange, ...]


class CalibratedDecider:
    def __init__(self, client: Client, prompter: Prompter, templates: Templates, prior_days: int) -> None:
        self._client = client
        self._prompter = prompter
        self._templates = templates
        self._prior_days = prior_days

    def decide(self, questions: Sequence[Question], priors: Sequence[Prior | None]) -> list[Verdict]:
        scored = self.score_actions("action", questions)
        choices = [self._choose(*each) for each in zip(questions, priors, scored, strict=True)]
        parsers = [partial(parse_decision, shown=choice.cited, actions=[choice.action]) for choice in choices]
        answers = self._client.write_json("reason", [choice.reason_request for choice in choices], parsers)
        return [
            Verdict(
                exchange.request.prompt,
                replace(answer, exchanges=(*choice.exchanges, *answer.exchanges)),
                choice.probabilities,
                choice.prior,
                next_prior=choice.prior.learn(exchange.reply.log_probabilities, self._prior_days),
            )
            for exchange, choice, answer in zip(scored, choices, answers, strict=True)
        ]

    def score_actions(self, purpose: str, questions: Sequence[Question]) -> list[Exchange]:
        actions = tuple(action.value for action in Action)
        return self._client.score(purpose, [Scoring(self._prompter.prompt(q), actions, OPENING) for q in questions])

    def _choose(self, question: Question, prior: Prior | None, scored: Exchange) -> _Choice:
        neutral = []
        if prior is None:
            neutral = self.score_actions("prior", neutral_questions(question.ticker, question.name))
            prior = Prior.from_scores([exchange.reply.log_probabilities for exchange in neutral])
        probabilities = dict(zip(Action, prior.correct(scored.reply.log_probabilities), strict=True))
        action = likeliest(probabilities)
        evidence, readings = self._evidence(question, action)
        cited = replace(question, recalled=tuple(evidence)).shown
        memories = [template_view(recalled) | {"text": gist(recalled.memory)} for recalled in evidence]
        prompt = self._templates.prompt("reason", name=question.name, action=action.value, memories=memories)
        request = Generation(prompt, _schema(action, cited, reason_pattern(action, [r.memory for r in evidence])))
        return _Choice(prior, probabilities, action, cited, request, (*neutral, scored, *readings))

    def _evidence(self, question: Question, action: Action) -> tuple[list[Recalled], list[Exchange]]:
        """The memories that best support the action, one a layer at most: by the model's reading, times relevance."""
        texts = [_to_read(recalled.memory) for recalled in question.recalled]
        readings = read_labels(self._client, self._templates, SENTIMENT, texts, "evidence")
        label = SUPPORTED_BY[action]
        support = [
            (reading.probabilities[label] * recalled.relevance, recalled)
            for recalled, reading in zip(question.recalled, readings, strict=True)
            if likeliest(reading.probabilities) == label
        ]
        best: dict[Layer, Recalled] = {}
        for _, recalled in sorted(support, key=lambda pair: (-pair[0], pair[1].memory.id)):
            best.setdefault(recalled.memory.layer, recalled)
        return list(best.values())[:MOST_CITED], [exchange for reading in readings for exchange in reading.exchanges]


def _to_read(memory: Memory) -> str:
    """Relevance already weighs a lesson's situation, so only its outcome is read."""
    return gist(memory).rpartition(". Then ")[2] if memory.layer is Layer.REFLECTION else memory.text


def _schema(action: Action, cited: Shown, pattern: str) -> dict[str, Any]:
    """The six keys, with only the reason left open."""
    indexes = {key: {"type": "integer", "enum": list(cited[layer]) or [NONE]} for layer, key in INDEX_KEYS.items()}
    reason = {"type": "string", "pattern": pattern}
    return object_schema({ACTION_KEY: {"type": "string", "enum": [action.value]}, REASON_KEY: reason, **indexes})
