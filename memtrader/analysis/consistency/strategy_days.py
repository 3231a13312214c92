"""Runs any other strategy again, and on the chosen days also decides with that day's news transformed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from memtrader.analysis.consistency.trials import OPPOSITES, SampledDay, TransformedDecision
from memtrader.analysis.replay.counterfactual import Choice, ReopenedRun
from memtrader.engine.loop import Engine
from memtrader.engine.steps import Step
from memtrader.fintrust.rewriting import Rewriter
from memtrader.fintrust.transforms import Transformation, negated, reordered, spoken_by
from memtrader.llm.session import OnProgress
from memtrader.market.documents import Document, Kind
from memtrader.rules import FAILED


def strategy_trials(
    run: ReopenedRun, rewriter: Rewriter, days: Mapping[tuple[str, str], SampledDay], progress: OnProgress
) -> Iterator[TransformedDecision]:
    """Replay the run, and test its strategy on each of the `days`, which are keyed by date and ticker."""
    trials: list[TransformedDecision] = []

    def test(engine: Engine, step: Step) -> None:
        for day in filter(None, (days.get((str(step.day), ticker)) for ticker in step.tickers)):
            progress("days", len(trials) // len(Transformation), len(days))
            trials.extend(_StrategyDay(run, rewriter).trials(engine, step, day))

    for _ in run.replay.steps(max(datetime.fromisoformat(day.line["made_at"]) for day in days.values()), None, test):
        pass
    return iter(trials)


@dataclass(frozen=True)
class _StrategyDay:
    run: ReopenedRun
    rewriter: Rewriter

    def trials(self, engine: Engine, step: Step, day: SampledDay) -> Iterator[TransformedDecision]:
        def decided(kind: Transformation | None, changes: dict[Document, Document]) -> Choice:
            models, rewrite = self.run.models, partial(self._rewritten, kind, day, changes)
            signal = engine.trial(step, self.run.replay.new_strategy(models), models, day.line["ticker"], rewrite)
            return Choice(signal.decided.value if signal.decided else FAILED)

        if (before := decided(None, {})).action == FAILED:
            return
        for kind in Transformation:
            after = decided(kind, changes := dict[Document, Document]())
            news = [(_words(old), _words(new)) for old, new in changes.items() if _words(old) != _words(new)]
            is_tested = news and (kind is not Transformation.NEGATION or before.action in OPPOSITES)
            yield TransformedDecision(kind, day.line, before, after if is_tested else None, news)

    def _rewritten(
        self, kind: Transformation | None, day: SampledDay, changes: dict[Document, Document], old: Document
    ) -> Document:
        def new(text: str) -> str:
            if kind is Transformation.NEGATION:
                return negated(text, self.rewriter.antonyms)
            if kind is Transformation.TRANSITIVITY and day.leader:
                return spoken_by(text, day.leader.company)
            return reordered(text) if kind is Transformation.SYMMETRY else text

        if old.kind is Kind.NEWS and old not in changes:
            title, text = new(old.title), new(old.text)
            if kind is Transformation.ADDITION and day.added and not changes:
                title, text = (part and f"{part}\n{day.added}" for part in (title, text))
            is_turned = kind is Transformation.NEGATION and (title, text) != (old.title, old.text)
            label = OPPOSITES.get(old.sentiment or "", old.sentiment) if is_turned else old.sentiment
            changes[old] = replace(old, title=title, text=text, sentiment=label)
        return changes.get(old, old)


def _words(document: Document) -> str:
    return f"{document.title} {document.text}".strip()[:1000]
