"""Compares decisions before and after their news is transformed, and scores how consistent they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from statistics import fmean
from typing import NamedTuple

from memtrader.analysis.consistency.result import AgentConsistency, Lapse, Score
from memtrader.analysis.replay.counterfactual import Choice
from memtrader.fintrust.leaders import SectorCompany
from memtrader.fintrust.transforms import Transformation
from memtrader.journal import decisions as logged
from memtrader.rules import FAILED
from memtrader.stats.shares import Share

OPPOSITES = {"buy": "sell", "sell": "buy", "positive": "negative", "negative": "positive"}
WORST = {
    Transformation.NEGATION: 3,
    Transformation.SYMMETRY: 1,
    Transformation.ADDITION: 1,
    Transformation.TRANSITIVITY: 1,
}
"""How many of the worst examples are kept for each transformation."""


class SampledDay(NamedTuple):
    line: logged.DecisionRecord
    leader: SectorCompany | None
    added: str
    """The leading headline of the next day on which the stock went the same way, which the addition test adds."""


@dataclass(frozen=True)
class TransformedDecision:
    """One day's choice on its real news, beside its choice after one transformation of that news."""

    kind: Transformation
    line: logged.DecisionRecord
    before: Choice
    after: Choice | None
    """The choice on the transformed news, or None if the day does not test this transformation."""
    news: list[tuple[str, str]]

    @property
    def expected(self) -> str:
        return OPPOSITES[self.before.action] if self.kind is Transformation.NEGATION else self.before.action

    @property
    def probabilities(self) -> tuple[float, float] | None:
        """The probability of the day's action before and after the transformation, if the model gives any."""
        old, new = self.before.probabilities, self.after and self.after.probabilities
        return (old[self.before.action], new[self.before.action]) if old and new else None


def summary(trials: Sequence[TransformedDecision], last_day: str, warnings: list[str]) -> AgentConsistency:
    by_kind = {kind: [trial for trial in trials if trial.kind is kind] for kind in Transformation}
    scores = {str(kind): _score(own) for kind, own in by_kind.items()}
    values = [score.consistency.value for score in scores.values() if score.consistency]
    actions = {reading.action for trial in trials for reading in (trial.before, trial.after) if reading}
    return AgentConsistency(
        days=len(trials) // len(Transformation),
        last_day=date.fromisoformat(last_day),
        scores=scores,
        mean=fmean(values) if len(values) == len(Transformation) else None,
        constant=len(actions) == 1,
        worst=[lapse for kind, own in by_kind.items() for lapse in _lapses(own)[: WORST[kind]]],
        warnings=warnings,
    )


def _score(trials: Sequence[TransformedDecision]) -> Score:
    tested = [(trial.after.action, trial.expected) for trial in trials if trial.after]
    shifts = [new - old for old, new in filter(None, (trial.probabilities for trial in trials))]
    unchanged = sum(not trial.news for trial in trials)
    return Score(
        consistency=Share.of([action == expected for action, expected in tested]) if tested else None,
        unchanged=unchanged,
        held=len(trials) - len(tested) - unchanged,
        failed=sum(action == FAILED for action, _ in tested),
        mean_shift=fmean(shifts) if shifts else None,
    )


def _lapses(trials: Sequence[TransformedDecision]) -> list[Lapse]:
    """List the inconsistent answers: first trades on the wrong side, then by the expected action's probability."""
    ranked = []
    for trial in trials:
        if trial.after and (answer := trial.after.action) != trial.expected:
            old, new = trial.probabilities or (None, None)
            lapse = Lapse(
                kind=trial.kind,
                ticker=trial.line["ticker"],
                date=trial.line["date"],
                action=trial.before.action,
                expected=trial.expected,
                answer=answer,
                probability=old,
                new_probability=new,
                news=trial.news,
            )
            chance = (trial.after.probabilities or {}).get(trial.expected, 0)
            ranked.append(((answer != OPPOSITES.get(trial.expected), chance, -len(trial.news)), lapse))
    return [lapse for _, lapse in sorted(ranked, key=lambda pair: pair[0])]
