"""Samples a run's days, and has its strategy decide them again with their news transformed."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from pathlib import Path

from memtrader.agent.agent import MemoryAgent
from memtrader.agent.briefing import Briefing
from memtrader.agent.masking import renamed
from memtrader.agent.trader import AgentSignal
from memtrader.analysis.consistency.result import AgentConsistency
from memtrader.analysis.consistency.trials import OPPOSITES, SampledDay, TransformedDecision, summary
from memtrader.analysis.replay.counterfactual import Choice, ReopenedRun, choose, reopened
from memtrader.config import AGENT, Settings
from memtrader.config.strategies import GivenStrategy, open_agent
from memtrader.engine.loop import Engine
from memtrader.engine.steps import Step
from memtrader.errors import ConfigError, ModelError, NothingScoredError
from memtrader.fintrust.leaders import SectorCompany
from memtrader.fintrust.negation import negated
from memtrader.fintrust.rewriting import Rewriter
from memtrader.fintrust.transforms import Transformation, partners, reordered, spoken_by
from memtrader.journal import decisions as logged
from memtrader.journal.database import Journal, day_of
from memtrader.journal.folder import RunFolder
from memtrader.journal.run import Run
from memtrader.journal.sittings import changes_before
from memtrader.llm.backend import Backend
from memtrader.llm.meter import Usage
from memtrader.llm.session import OnProgress
from memtrader.market.documents import Document, Kind
from memtrader.memory.layers import Memory
from memtrader.rules import FAILED
from memtrader.text.classify import sentiments

NEWS = "news"


def leading_news(recalled: Sequence[logged.DecisionRecord]) -> str:
    """Return the text of the first recalled news item, preferring today's, or an empty string if there is none."""
    ranked = sorted(
        (memory for memory in recalled if memory["kind"] == NEWS), key=lambda memory: not memory["reserved"]
    )
    return ranked[0]["text"] if ranked else ""


def _last_instant(run: ReopenedRun, days: Iterable[tuple[str, str]]) -> datetime:
    return max(run.replay.clock[ticker, date.fromisoformat(day)] for day, ticker in days)


def agent_trials(
    run: ReopenedRun, rewriter: Rewriter, days: Mapping[tuple[str, str], SampledDay], progress: OnProgress
) -> Iterator[TransformedDecision]:
    """Replay the run, and test the agent on each of the `days`, which are keyed by date and ticker."""
    agent, done = open_agent(run.config, run.models), 0
    for step in run.replay.steps(until=_last_instant(run, days)):
        for ticker, made in step.decisions.items():
            if (day := days.get((str(step.day), ticker))) and isinstance(made.signal, AgentSignal):
                progress("days", done, len(days))
                done += 1
                yield from _AgentDay(agent, rewriter, day.leader, day.added).trials(day.line, made.signal)


@dataclass(frozen=True)
class _AgentDay:
    agent: MemoryAgent
    rewriter: Rewriter
    leader: SectorCompany | None
    added: str

    def trials(self, line: logged.DecisionRecord, signal: AgentSignal) -> Iterator[TransformedDecision]:
        briefing, prior = signal.briefing, signal.result.prior
        (before,) = choose(self.agent, [briefing], prior)
        if before.action == FAILED:
            return
        leading = leading_news(
            [{"kind": r.memory.kind, "reserved": r.reserved, "text": r.text} for r in briefing.recalled]
        )
        for kind in Transformation:
            other = self._transformed(kind, briefing, leading)
            pairs = [(old.memory, new.memory) for old, new in zip(briefing.recalled, other.recalled, strict=True)]
            news = [(old.text, new.text) for old, new in pairs if old.kind == NEWS and old.text != new.text]
            is_tested = news and (kind is not Transformation.NEGATION or before.action in OPPOSITES)
            after = choose(self.agent, [self._relabelled(kind, briefing, other)], prior)[0] if is_tested else None
            yield TransformedDecision(kind, line, before, after, news)

    def _transformed(self, kind: Transformation, briefing: Briefing, leading: str) -> Briefing:
        leader = self.leader if kind is Transformation.TRANSITIVITY else None

        def text(memory: Memory) -> str:
            if leader:
                # The traded company is renamed throughout, or the news would just be about somebody else.
                return spoken_by(renamed(memory.text, briefing.ticker, briefing.name, leader.company), leader.company)
            if memory.kind != NEWS or kind is Transformation.TRANSITIVITY:
                return memory.text
            if kind is Transformation.ADDITION:
                return f"{memory.text}\n{self.added}" if self.added and memory.text == leading else memory.text
            return (
                negated(memory.text, self.rewriter.antonyms)
                if kind is Transformation.NEGATION
                else reordered(memory.text)
            )

        recalled = tuple(
            replace(each, memory=replace(each.memory, text=text(each.memory))) for each in briefing.recalled
        )
        who = (leader.ticker or leader.company, leader.company) if leader else (briefing.ticker, briefing.name)
        return replace(briefing, ticker=who[0], name=who[1], recalled=recalled)

    def _relabelled(self, kind: Transformation, briefing: Briefing, other: Briefing) -> Briefing:
        """Label the transformed news again. A label that came with the data is kept, or flipped under negation."""
        intake, recalled = self.agent.intake, list(other.recalled)
        for n, (old, new) in enumerate(zip(briefing.recalled, other.recalled, strict=True)):
            if (label := old.memory.sentiment) and old.memory.text != new.memory.text:
                fresh: str | None = OPPOSITES.get(label, label) if kind is Transformation.NEGATION else label
                if intake.config.sentiment and intake.labeller:
                    texts = [old.memory.text, new.memory.text]
                    then, now = sentiments(intake.labeller, intake.templates, texts, "sentiment")
                    if then.value and then.value.label == label:
                        fresh = now.value.label if now.value else None
                recalled[n] = replace(new, memory=replace(new.memory, sentiment=fresh))
        return replace(other, recalled=tuple(recalled))


def strategy_trials(
    run: ReopenedRun, rewriter: Rewriter, days: Mapping[tuple[str, str], SampledDay], progress: OnProgress
) -> Iterator[TransformedDecision]:
    """Replay the run, and test its strategy on each of the `days`, which are keyed by date and ticker."""
    trials: list[TransformedDecision] = []

    def test(engine: Engine, step: Step) -> None:
        for day in filter(None, (days.get((str(step.day), ticker)) for ticker in step.tickers)):
            progress("days", len(trials) // len(Transformation), len(days))
            trials.extend(_StrategyDay(run, rewriter).trials(engine, step, day))

    for _ in run.replay.steps(_last_instant(run, days), test):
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


def check_agent(
    path: Path,
    rewriter: Rewriter,
    sectors: Mapping[str, str],
    count: int,
    seed: int,
    progress: OnProgress,
    settings: Settings | None = None,
    backend: Backend | None = None,
    strategy: GivenStrategy = None,
) -> tuple[AgentConsistency, Usage]:
    """Test a run's strategy on `count` sampled days, and save the result in the run's folder.

    `sectors` gives each ticker's sector. Its key "" holds the sector of any ticker that it does not name.
    """
    tickers = Run(path).config.run.tickers
    with reopened(path, settings, backend, strategy) as run:
        journal, earlier = run.journal, run.journal.manifest().earlier_agent
        if strange := sorted(sectors.keys() - {"", *tickers}):
            raise ConfigError(f"--sector names {strange[0]}, but the run trades {', '.join(tickers)}.")
        names, scored = journal.manifest().origin.names, logged.lines(journal)
        scored = [line for line in scored if not (earlier and earlier.decided(line["ticker"], line["date"]))]
        # Only the days since the last change of the settings can be put to the run's present model.
        era_of, changes = changes_before(journal), journal.manifest().changes
        scored = [e for e in scored if not any(c.settings for c in changes[era_of(e["ticker"], day_of(e["date"])) :])]
        leaders = {
            t: rewriter.leaders.of(SectorCompany(sectors.get(t, sectors.get("", "")), names[t], t)) for t in tickers
        }
        news = [_first_news(journal, line) for line in scored]
        usable = [n for n, line in enumerate(scored) if line["decision"] and news[n]]
        if not usable:
            raise NothingScoredError(f"{path} has no scored decision that had any news, so there is nothing to test.")
        others = partners([_true_label(line) if text else None for line, text in zip(scored, news, strict=True)])
        sampled = sorted(random.Random(seed).sample(usable, len(usable))[:count])
        added = ["" if other is None else news[other] for other in others]
        days = [SampledDay(scored[n], leaders[scored[n]["ticker"]], added[n]) for n in sampled]
        test = agent_trials if run.config.run.strategy == AGENT else strategy_trials
        trials = list(test(run, rewriter, {(day.line["date"], day.line["ticker"]): day for day in days}, progress))
    if not trials:
        raise ModelError("Asked again, the model gave no usable decision, so nothing can be said of its consistency.")
    left_out = {
        "scored decision(s) failed or had no news, and were not sampled": len(scored) - len(usable),
        "sampled day(s) got no usable answer even as they were, and were left out": len(sampled)
        - len(trials) // len(Transformation),
        "sampled day(s), asked again as they were, got another action than in the run. The model's answers vary, so "
        "some of its lapses may be chance": sum(t.before.action != logged.action(t.line) for t in trials)
        // len(Transformation),
    }
    warnings = [f"{n} {what}." for what, n in left_out.items() if n] + [
        f"{ticker} has no sector with a known leader, so its days do not test transitivity. "
        f"Give one with --sector: {', '.join(rewriter.leaders.sectors)}."
        for ticker, leader in leaders.items()
        if not leader
    ]
    found = summary(trials, scored[-1]["date"], warnings)
    found.save(RunFolder(path))
    return found, run.models.usage()


def _true_label(line: logged.DecisionRecord) -> tuple[str, bool] | None:
    return (line["ticker"], line["outcome"]["return"] > 0) if line["outcome"] else None


def _first_news(journal: Journal, line: logged.DecisionRecord) -> str:
    """Return the leading news item that the agent recalled on a day, or the first that another strategy read."""
    if journal.manifest().config.run.strategy == AGENT:
        return leading_news(logged.recalled(journal, line))
    read = (d["title"] for d in logged.documents(journal, line) if d["kind"] == "news" and d["fate"] != "unread")
    return next(read, "")
