"""Asks the memory agent about a day again, with the news that it recalled transformed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from memtrader.agent.agent import MemoryAgent
from memtrader.agent.briefing import Briefing
from memtrader.agent.masking import renamed
from memtrader.agent.trader import AgentSignal
from memtrader.analysis.consistency.trials import OPPOSITES, SampledDay, TransformedDecision
from memtrader.analysis.replay.counterfactual import ReopenedRun, choose
from memtrader.config.strategies import open_agent
from memtrader.fintrust.leaders import SectorCompany
from memtrader.fintrust.rewriting import Rewriter
from memtrader.fintrust.transforms import Transformation, negated, reordered, spoken_by
from memtrader.journal import decisions as logged
from memtrader.llm.session import OnProgress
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


def agent_trials(
    run: ReopenedRun, rewriter: Rewriter, days: Mapping[tuple[str, str], SampledDay], progress: OnProgress
) -> Iterator[TransformedDecision]:
    """Replay the run, and test the agent on each of the `days`, which are keyed by date and ticker."""
    agent, done = open_agent(run.config, run.models), 0
    for step in run.replay.steps(until=max(datetime.fromisoformat(day.line["made_at"]) for day in days.values())):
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
