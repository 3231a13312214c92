"""Runs any other strategy again, and on the chosen days also decides with that day's news transformed."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from memtrader.analysis.consistency.trials import OPPOSITES, Trial
from memtrader.analysis.counterfactual import Choice
from memtrader.config import Config
from memtrader.config.strategies import GivenStrategy, open_strategy
from memtrader.engine.loop import Engine
from memtrader.engine.plan import make_plan
from memtrader.engine.steps import Step
from memtrader.fintrust.leaders import Company
from memtrader.fintrust.rewriting import Rewriter
from memtrader.fintrust.transforms import Kind, negated, reordered, spoken_by
from memtrader.journal import decisions as logged
from memtrader.journal.database import Journal
from memtrader.journal.recorder import first_start
from memtrader.llm.session import ModelSession, OnProgress
from memtrader.market import documents
from memtrader.market.documents import Document
from memtrader.rules import FAILED


class Chosen(NamedTuple):
    line: logged.DecisionRecord
    leader: Company | None
    added: str
    """The first headline of the next day on which the stock went the same way."""


@dataclass(frozen=True)
class StrategyDays:
    journal: Journal
    config: Config
    models: ModelSession
    strategy: GivenStrategy
    rewriter: Rewriter

    def trials(self, chosen: Mapping[tuple[str, str], Chosen], progress: OnProgress) -> Iterator[Trial]:
        """`chosen` is by date and ticker."""
        manifest, last = self.journal.manifest(), max(day for day, _ in chosen)
        plan = make_plan(self.config.run, origin=manifest.origin, decide_ahead=manifest.is_forward)
        strategy = open_strategy(self.config, self.models, deepcopy(self.strategy))
        engine = Engine(plan, self.config, strategy, self.models, first_start(self.journal, self.config))
        steps = [step for step in engine.steps if str(step.day) <= last]
        for done, step in enumerate(steps):
            progress("days", done, len(steps))
            for day in filter(None, (chosen.get((str(step.day), ticker)) for ticker in step.tickers)):
                yield from self._of_day(engine, step, day)
            engine.run(step)

    def _of_day(self, engine: Engine, step: Step, day: Chosen) -> Iterator[Trial]:
        def decided(kind: Kind | None, changes: dict[Document, Document]) -> Choice:
            strategy = open_strategy(self.config, self.models, deepcopy(self.strategy))
            signal = engine.trial(step, strategy, day.line["ticker"], partial(self._rewritten, kind, day, changes))
            return Choice(signal.decided.value if signal.decided else FAILED)

        if (before := decided(None, {})).action == FAILED:
            return
        for kind in Kind:
            after = decided(kind, changes := dict[Document, Document]())
            news = [(_words(old), _words(new)) for old, new in changes.items() if _words(old) != _words(new)]
            is_tested = news and (kind is not Kind.NEGATION or before.action in OPPOSITES)
            yield Trial(kind, day.line, before, after if is_tested else None, news)

    def _rewritten(self, kind: Kind | None, day: Chosen, changes: dict[Document, Document], old: Document) -> Document:
        def new(text: str) -> str:
            if kind is Kind.NEGATION:
                return negated(text, self.rewriter.antonyms)
            if kind is Kind.TRANSITIVITY and day.leader:
                return spoken_by(text, day.leader.company)
            return reordered(text) if kind is Kind.SYMMETRY else text

        if old.kind is documents.Kind.NEWS and old not in changes:
            title, text = new(old.title), new(old.text)
            if kind is Kind.ADDITION and day.added and not changes:
                title, text = (part and f"{part}\n{day.added}" for part in (title, text))
            is_turned = kind is Kind.NEGATION and (title, text) != (old.title, old.text)
            label = OPPOSITES.get(old.sentiment or "", old.sentiment) if is_turned else old.sentiment
            changes[old] = replace(old, title=title, text=text, sentiment=label)
        return changes.get(old, old)


def _words(document: Document) -> str:
    return f"{document.title} {document.text}".strip()[:1000]
