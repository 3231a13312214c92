"""Asks a run's agent about sampled days again, with the news that it recalled transformed."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from statistics import fmean

from memtrader.agent.briefing import Briefing
from memtrader.agent.masking import renamed
from memtrader.analysis.consistency.result import AgentConsistency, Lapse, Score
from memtrader.analysis.counterfactual import Choice, ReopenedRun, reopened
from memtrader.config import Settings
from memtrader.errors import ConfigError, ModelError, NothingScoredError
from memtrader.fintrust.leaders import Company
from memtrader.fintrust.rewriting import Rewriter
from memtrader.fintrust.transforms import Kind, negated, partners, reordered, spoken_by
from memtrader.journal import decisions as logged
from memtrader.journal.folder import RunFolder
from memtrader.journal.run import Run
from memtrader.llm.backend import Backend
from memtrader.llm.meter import Usage
from memtrader.llm.session import OnProgress
from memtrader.memory.layers import Memory
from memtrader.rules import FAILED
from memtrader.stats.shares import Share
from memtrader.text.classify import sentiments

OPPOSITES = {"buy": "sell", "sell": "buy", "positive": "negative", "negative": "positive"}
NEWS = "news"
WORST = {Kind.NEGATION: 3, Kind.SYMMETRY: 1, Kind.ADDITION: 1, Kind.TRANSITIVITY: 1}
"""How many examples of each are kept."""


@dataclass(frozen=True)
class _Test:
    kind: Kind
    line: logged.DecisionRecord
    before: Choice
    after: Choice | None
    """None if the day does not test this kind."""
    news: list[tuple[str, str]]

    @property
    def expected(self) -> str:
        return OPPOSITES[self.before.action] if self.kind is Kind.NEGATION else self.before.action

    @property
    def probabilities(self) -> tuple[float, float] | None:
        """Of the day's action, before and after."""
        old, new = self.before.probabilities, self.after and self.after.probabilities
        return (old[self.before.action], new[self.before.action]) if old and new else None


def check_agent(
    path: Path,
    rewriter: Rewriter,
    sectors: Mapping[str, str],
    count: int,
    seed: int,
    progress: OnProgress,
    settings: Settings | None = None,
    backend: Backend | None = None,
) -> tuple[AgentConsistency, Usage]:
    """`sectors` is by ticker, and under "" for any other. The result is kept in the run's folder."""
    with reopened(path, settings, backend) as run:
        if strange := sorted(sectors.keys() - {"", *run.config.run.tickers}):
            raise ConfigError(f"--sector names {strange[0]}, but the run trades {', '.join(run.config.run.tickers)}.")
        names, scored = run.journal.manifest().origin.names, logged.lines(run.journal)
        leaders = {
            t: rewriter.leaders.of(Company(sectors.get(t, sectors.get("", "")), names[t], t))
            for t in run.config.run.tickers
        }
        news = [_leading_news(logged.recalled(run.journal, line)) for line in scored]
        usable = [n for n, line in enumerate(scored) if line["decision"] and news[n]]
        if not usable:
            raise NothingScoredError(
                f"{path} has no scored decision that recalled any news, so there is nothing to test."
            )
        others = partners([_true_label(line) if text else None for line, text in zip(scored, news, strict=True)])
        sampled, trials = sorted(random.Random(seed).sample(usable, len(usable))[:count]), list[_Test]()
        for done, n in enumerate(sampled):
            progress("days", done, len(sampled))
            other = others[n]
            day = _Day(run, rewriter, leaders[scored[n]["ticker"]], "" if other is None else news[other])
            trials += day.trials(Run(path).decision(scored[n]["ticker"], scored[n]["date"]))
    if not trials:
        raise ModelError("Asked again, the model gave no usable decision, so nothing can be said of its consistency.")
    left_out = {
        "scored decision(s) failed or recalled no news, and were not sampled": len(scored) - len(usable),
        "sampled day(s) got no usable answer even as they were, and were left out": len(sampled)
        - len(trials) // len(Kind),
        "sampled day(s), asked again as they were, got another action than in the run. The model's answers vary, so "
        "some of its lapses may be chance": sum(t.before.action != logged.action(t.line) for t in trials) // len(Kind),
    }
    warnings = [f"{n} {what}." for what, n in left_out.items() if n] + [
        f"{ticker} has no sector with a known leader, so its days do not test transitivity. "
        f"Give one with --sector: {', '.join(rewriter.leaders.sectors)}."
        for ticker, leader in leaders.items()
        if not leader
    ]
    found = _summary(trials, scored[-1]["date"], warnings)
    found.save(RunFolder(path))
    return found, run.models.usage()


def _leading_news(recalled: Sequence[logged.DecisionRecord]) -> str:
    """Today's, if there is any."""
    ranked = sorted(
        (memory for memory in recalled if memory["kind"] == NEWS), key=lambda memory: not memory["reserved"]
    )
    return ranked[0]["text"] if ranked else ""


def _true_label(line: logged.DecisionRecord) -> tuple[str, bool] | None:
    return (line["ticker"], line["outcome"]["return"] > 0) if line["outcome"] else None


@dataclass(frozen=True)
class _Day:
    run: ReopenedRun
    rewriter: Rewriter
    leader: Company | None
    added: str
    """The leading news of the next day on which the stock went the same way."""

    def trials(self, line: logged.DecisionRecord) -> Iterator[_Test]:
        briefing, prior = self.run.briefing(line)
        (before,) = self.run.read([briefing], prior)
        if before.action == FAILED:
            return
        for kind in Kind:
            other = self._transformed(kind, briefing, _leading_news(line["recalled"]))
            pairs = [(old.memory, new.memory) for old, new in zip(briefing.recalled, other.recalled, strict=True)]
            news = [(old.text, new.text) for old, new in reversed(pairs) if old.kind == NEWS and old.text != new.text]
            is_tested = news and (kind is not Kind.NEGATION or before.action in OPPOSITES)
            after = self.run.read([self._relabelled(kind, briefing, other)], prior)[0] if is_tested else None
            yield _Test(kind, line, before, after, news[::-1])

    def _transformed(self, kind: Kind, briefing: Briefing, leading: str) -> Briefing:
        leader = self.leader if kind is Kind.TRANSITIVITY else None

        def text(memory: Memory) -> str:
            if leader:
                # The traded company is renamed throughout, or the news would just be about somebody else.
                return spoken_by(renamed(memory.text, briefing.ticker, briefing.name, leader.company), leader.company)
            if memory.kind != NEWS or kind is Kind.TRANSITIVITY:
                return memory.text
            if kind is Kind.ADDITION:
                return f"{memory.text}\n{self.added}" if self.added and memory.text == leading else memory.text
            return negated(memory.text, self.rewriter.antonyms) if kind is Kind.NEGATION else reordered(memory.text)

        recalled = tuple(
            replace(each, memory=replace(each.memory, text=text(each.memory))) for each in briefing.recalled
        )
        who = (leader.ticker or leader.company, leader.company) if leader else (briefing.ticker, briefing.name)
        return replace(briefing, ticker=who[0], name=who[1], recalled=recalled)

    def _relabelled(self, kind: Kind, briefing: Briefing, other: Briefing) -> Briefing:
        """A sentiment that intake gave is read afresh. One that came with the data stays, or flips under negation."""
        agent, recalled = self.run.agent, list(other.recalled)
        for n, (old, new) in enumerate(zip(briefing.recalled, other.recalled, strict=True)):
            if (label := old.memory.sentiment) and old.memory.text != new.memory.text:
                fresh: str | None = OPPOSITES.get(label, label) if kind is Kind.NEGATION else label
                if self.run.config.intake.sentiment:
                    texts = [old.memory.text, new.memory.text]
                    then, now = sentiments(agent.labeller, agent.templates, texts, "sentiment")
                    if then.value and then.value.label == label:
                        fresh = now.value.label if now.value else None
                recalled[n] = replace(new, memory=replace(new.memory, sentiment=fresh))
        return replace(other, recalled=tuple(recalled))


def _summary(trials: Sequence[_Test], last_day: str, warnings: list[str]) -> AgentConsistency:
    by_kind = {kind: [trial for trial in trials if trial.kind is kind] for kind in Kind}
    scores = {str(kind): _score(own) for kind, own in by_kind.items()}
    values = [score.consistency.value for score in scores.values() if score.consistency]
    actions = {reading.action for trial in trials for reading in (trial.before, trial.after) if reading}
    return AgentConsistency(
        days=len(trials) // len(Kind),
        last_day=date.fromisoformat(last_day),
        scores=scores,
        mean=fmean(values) if len(values) == len(Kind) else None,
        constant=len(actions) == 1,
        worst=[lapse for kind, own in by_kind.items() for lapse in _lapses(own)[: WORST[kind]]],
        warnings=warnings,
    )


def _score(trials: Sequence[_Test]) -> Score:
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


def _lapses(trials: Sequence[_Test]) -> list[Lapse]:
    """The worst come first: a trade on the wrong side, and then the least probability for the expected action."""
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
