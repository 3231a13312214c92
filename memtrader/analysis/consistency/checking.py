"""Samples a run's days, and has its strategy decide them again with their news transformed."""

import random
from collections.abc import Mapping
from pathlib import Path

from memtrader.analysis.consistency.agent_days import agent_trials, leading_news
from memtrader.analysis.consistency.result import AgentConsistency
from memtrader.analysis.consistency.strategy_days import strategy_trials
from memtrader.analysis.consistency.trials import SampledDay, summary
from memtrader.analysis.replay.counterfactual import reopened
from memtrader.config import AGENT, Settings
from memtrader.config.strategies import GivenStrategy
from memtrader.errors import ConfigError, ModelError, NothingScoredError
from memtrader.fintrust.leaders import SectorCompany
from memtrader.fintrust.rewriting import Rewriter
from memtrader.fintrust.transforms import Transformation, partners
from memtrader.journal import decisions as logged
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.journal.run import Run
from memtrader.llm.backend import Backend
from memtrader.llm.meter import Usage
from memtrader.llm.session import OnProgress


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
