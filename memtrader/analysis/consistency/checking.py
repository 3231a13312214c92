"""Samples a run's days, and has its strategy decide them again with their news transformed."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from memtrader.analysis.consistency.agent_days import AgentDay, leading_news
from memtrader.analysis.consistency.result import AgentConsistency
from memtrader.analysis.consistency.strategy_days import Chosen, StrategyDays
from memtrader.analysis.consistency.trials import Trial, summary
from memtrader.analysis.counterfactual import reopened
from memtrader.config import AGENT, Config, Settings
from memtrader.config.changes import allowed_changes
from memtrader.config.strategies import GivenStrategy, given_again
from memtrader.errors import ConfigError, ModelError, NothingScoredError
from memtrader.fintrust.leaders import Company
from memtrader.fintrust.rewriting import Rewriter
from memtrader.fintrust.transforms import Kind, partners
from memtrader.journal import decisions as logged
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.journal.recorder import reopen_models
from memtrader.journal.run import Run
from memtrader.llm.backend import Backend
from memtrader.llm.meter import Usage
from memtrader.llm.session import ModelSession, OnProgress

Ask = Callable[[Sequence[Chosen], OnProgress], Iterator[Trial]]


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
    """`sectors` is by ticker, and under "" for any other. The result is kept in the run's folder."""
    tickers = Run(path).config.run.tickers
    with _asking(path, rewriter, settings or {}, backend, strategy) as (journal, models, ask):
        if strange := sorted(sectors.keys() - {"", *tickers}):
            raise ConfigError(f"--sector names {strange[0]}, but the run trades {', '.join(tickers)}.")
        names, scored = journal.manifest().origin.names, logged.lines(journal)
        leaders = {t: rewriter.leaders.of(Company(sectors.get(t, sectors.get("", "")), names[t], t)) for t in tickers}
        news = [_first_news(journal, line) for line in scored]
        usable = [n for n, line in enumerate(scored) if line["decision"] and news[n]]
        if not usable:
            raise NothingScoredError(f"{path} has no scored decision that had any news, so there is nothing to test.")
        others = partners([_true_label(line) if text else None for line, text in zip(scored, news, strict=True)])
        sampled = sorted(random.Random(seed).sample(usable, len(usable))[:count])
        added = ["" if other is None else news[other] for other in others]
        trials = list(ask([Chosen(scored[n], leaders[scored[n]["ticker"]], added[n]) for n in sampled], progress))
    if not trials:
        raise ModelError("Asked again, the model gave no usable decision, so nothing can be said of its consistency.")
    left_out = {
        "scored decision(s) failed or had no news, and were not sampled": len(scored) - len(usable),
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
    found = summary(trials, scored[-1]["date"], warnings)
    found.save(RunFolder(path))
    return found, models.usage()


def _true_label(line: logged.DecisionRecord) -> tuple[str, bool] | None:
    return (line["ticker"], line["outcome"]["return"] > 0) if line["outcome"] else None


def _first_news(journal: Journal, line: logged.DecisionRecord) -> str:
    """The leading one that the agent recalled, or the first that another strategy read."""
    if journal.manifest().config.run.strategy == AGENT:
        return leading_news(logged.recalled(journal, line))
    read = (d["title"] for d in logged.documents(journal, line) if d["kind"] == "news" and d["fate"] != "unread")
    return next(read, "")


@contextmanager
def _asking(
    path: Path, rewriter: Rewriter, settings: Settings, backend: Backend | None, given: GivenStrategy
) -> Iterator[tuple[Journal, ModelSession, Ask]]:
    stored, folder = Run(path).config, RunFolder(path)
    if stored.run.strategy == AGENT:
        with reopened(path, settings, backend) as run:

            def ask(days: Sequence[Chosen], progress: OnProgress) -> Iterator[Trial]:
                for done, (line, leader, added) in enumerate(days):
                    progress("days", done, len(days))
                    yield from AgentDay(run, rewriter, leader, added).trials(
                        Run(path).decision(line["ticker"], line["date"])
                    )

            yield run.journal, run.models, ask
        return
    config = Config.load(folder.config).with_settings(settings)
    allowed_changes(path, stored, config)
    with folder.journal() as journal, reopen_models(config, journal, backend) as models:
        again = StrategyDays(journal, config, models, given_again(stored.run.strategy, given), rewriter)
        yield (
            journal,
            models,
            lambda days, progress: again.trials({(d.line["date"], d.line["ticker"]): d for d in days}, progress),
        )
