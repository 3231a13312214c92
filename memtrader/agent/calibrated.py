"""The `calibrated` way to decide, for models too small to be asked outright.

Such a model names the same action nearly every day, and cites whichever memory it is shown first. So it is asked
three narrow questions instead: how likely each action is, how each memory reads, and why the cited ones matter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from memtrader.agent.briefing import Briefing, Prompter, template_view
from memtrader.agent.config import AgentConfig
from memtrader.agent.deciding import DecisionResult
from memtrader.agent.decision import ACTION_KEY, INDEX_KEYS, NONE, REASON_KEY, Decision, Shown, parse_decision
from memtrader.agent.reason_grammar import reason_pattern
from memtrader.agent.reasons import explained, supporting
from memtrader.agent.rehearsal import balanced_briefings, neutral_briefings
from memtrader.agent.wording import wording
from memtrader.errors import ModelError
from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer, Client, Exchange, Pick
from memtrader.llm.replies import object_schema
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import Layer
from memtrader.prompts import Templates
from memtrader.rules import Action
from memtrader.text.calibration import Prior, likeliest
from memtrader.text.classify import Reading, sentiments

T = TypeVar("T")
U = TypeVar("U")
SUPPORTED_BY = {Action.BUY: "positive", Action.SELL: "negative", Action.HOLD: "neutral"}
# The reason speaks of each cited memory, so that none earns feedback for a part that nobody can read.
MOST_CITED = 2
NO_REASON = "No reason was asked for."


@dataclass(frozen=True)
class _Choice:
    """A decision that lacks only its reason."""

    prior: Prior
    scores: tuple[float, ...]
    probabilities: dict[Action, float]
    action: Action
    supported: Briefing
    """With only the memories that it cites."""
    unworded: Decision
    """As it stands if the model is not asked for its reason."""
    exchanges: tuple[Exchange, ...]


class CalibratedDecider:
    def __init__(self, client: Client, prompter: Prompter, templates: Templates, config: AgentConfig) -> None:
        self._client = client
        self._prompter = prompter
        self._templates = templates
        self._config = config

    def decide(self, briefings: Sequence[Briefing], priors: Sequence[Prior | None]) -> list[DecisionResult]:
        scored = self.score_actions("action", briefings)
        starts = self._priors(briefings, priors)
        # A server's model may fail even to name an action.
        answered = [n for n, answer in enumerate(scored) if answer.value]
        readings = self._readings([briefings[n] for n in answered])
        choices = [
            self._choose(briefings[n], *starts[n], scored[n], r) for n, r in zip(answered, readings, strict=True)
        ]
        answers = self._reasons(choices)
        results = [
            DecisionResult(
                a.exchanges[0].request.prompt, Answer(None, (*neutral, *a.exchanges), a.problem), next_prior=prior
            )
            for a, (prior, neutral) in zip(scored, starts, strict=True)
        ]
        for n, choice, answer in zip(answered, choices, answers, strict=True):
            answer = replace(answer, exchanges=(*choice.exchanges, *answer.exchanges))
            span = self._config.prior_days
            learned = choice.prior.learn(choice.scores, span) if span else choice.prior
            results[n] = DecisionResult(results[n].prompt, answer, choice.probabilities, choice.prior, learned)
        return results

    def score_actions(self, purpose: str, briefings: Sequence[Briefing]) -> list[Answer[Pick]]:
        prompts, actions = [self._prompter.prompt(q) for q in briefings], [action.value for action in Action]
        return self._client.choose(purpose, prompts, actions, ACTION_KEY, need_scores=True)

    def _reasons(self, choices: Sequence[_Choice]) -> list[Answer[Decision]]:
        if not self._config.write_reason:
            return [Answer(choice.unworded, ()) for choice in choices]
        parsers = [partial(parse_decision, shown=choice.supported.shown, actions=[choice.action]) for choice in choices]
        return self._client.write_json("reason", list(map(self._reason_request, choices)), parsers)

    def _reason_request(self, choice: _Choice) -> Generation:
        action, briefing = choice.action, choice.supported
        memories = [template_view(r) | {"text": wording(r.memory).gist} for r in briefing.recalled]
        prompt = self._templates.prompt("reason", name=briefing.name, action=action.value, memories=memories)
        pattern = reason_pattern(action, [recalled.memory for recalled in briefing.recalled])
        return Generation(prompt, _schema(action, briefing.shown, pattern))

    def _priors(
        self, briefings: Sequence[Briefing], priors: Sequence[Prior | None]
    ) -> list[tuple[Prior, tuple[Exchange, ...]]]:
        """Each ticker's prior. On its first day that comes from fixed briefings, whose exchanges come with it."""
        groups = [
            [] if prior else balanced_briefings() if q.context else neutral_briefings(q.ticker, q.name)
            for q, prior in zip(briefings, priors, strict=True)
        ]
        found = []
        for prior, answers in zip(priors, _by_group(partial(self.score_actions, "prior"), groups), strict=True):
            if problem := next((answer.problem for answer in answers if answer.problem), None):
                raise ModelError(f"The model named no action for a neutral day, so it cannot be calibrated: {problem}.")
            prior = prior or Prior.from_scores([answer.value.scores for answer in answers if answer.value])
            found.append((prior, _exchanges(answers)))
        return found

    def _readings(self, briefings: Sequence[Briefing]) -> list[list[Answer[Reading]]]:
        """How the model reads each memory that each classic briefing shows. The others have their labels already."""
        # Relevance already weighs a lesson's situation, so only its outcome is read.
        groups = [[] if q.context else [wording(r.memory).move for r in q.recalled] for q in briefings]
        return _by_group(lambda texts: sentiments(self._client, self._templates, texts, "evidence"), groups)

    def _choose(
        self,
        briefing: Briefing,
        prior: Prior,
        neutral: tuple[Exchange, ...],
        scored: Answer[Pick],
        readings: Sequence[Answer[Reading]],
    ) -> _Choice:
        scores = scored.value.scores if scored.value else ()
        probabilities = dict(zip(Action, prior.correct(scores), strict=True))
        action = likeliest(probabilities)
        if briefing.context:
            evidence, unworded = supporting(briefing, action.direction)[:MOST_CITED], explained(briefing, action)
        else:
            evidence = _evidence(briefing, action, readings)
            unworded = Decision(action, NO_REASON, {recalled.memory.layer: recalled.id for recalled in evidence})
        supported = replace(briefing, recalled=tuple(evidence))
        exchanges = (*neutral, *scored.exchanges, *_exchanges(readings))
        return _Choice(prior, scores, probabilities, action, supported, unworded, exchanges)


def _evidence(briefing: Briefing, action: Action, readings: Sequence[Answer[Reading]]) -> list[Recalled]:
    """The memories that best support the action, one a layer at most: by the model's reading, times relevance."""
    label = SUPPORTED_BY[action]
    support = [
        ((reading.value.probabilities or {label: 1.0})[label] * recalled.relevance, recalled)
        for recalled, reading in zip(briefing.recalled, readings, strict=True)
        if reading.value and reading.value.label == label
    ]
    best: dict[Layer, Recalled] = {}
    for _, recalled in sorted(support, key=lambda pair: (-pair[0], pair[1].memory.id)):
        best.setdefault(recalled.memory.layer, recalled)
    return list(best.values())[:MOST_CITED]


def _by_group(ask: Callable[[list[T]], Sequence[U]], groups: Sequence[Sequence[T]]) -> list[list[U]]:
    """Ask about all the groups in one batch."""
    answers = iter(ask([item for group in groups for item in group]))
    return [list(islice(answers, len(group))) for group in groups]


def _exchanges(answers: Sequence[Answer[T]]) -> tuple[Exchange, ...]:
    return tuple(exchange for answer in answers for exchange in answer.exchanges)


def _schema(action: Action, cited: Shown, pattern: str) -> dict[str, Any]:
    """The six keys, with only the reason left open."""
    indexes = {key: {"type": "integer", "enum": list(cited[layer]) or [NONE]} for layer, key in INDEX_KEYS.items()}
    reason = {"type": "string", "pattern": pattern}
    return object_schema({ACTION_KEY: {"type": "string", "enum": [action.value]}, REASON_KEY: reason, **indexes})
