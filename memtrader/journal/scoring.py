"""Reads a run's decisions and prices from its journal, and scores them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date

from memtrader.backtest.portfolio import Instructions
from memtrader.backtest.results import Results
from memtrader.backtest.scored_run import NewsCoverage
from memtrader.backtest.scoring import ScoringInput, follow, score
from memtrader.backtest.sessions import Market, converted
from memtrader.config import AGENT, MEMORY, Config
from memtrader.errors import ConfigError, NothingScoredError
from memtrader.journal import decisions as logged
from memtrader.journal.caveats import caveats
from memtrader.journal.database import Journal, day_of
from memtrader.journal.folder import RunFolder
from memtrader.journal.portfolio import read_bars, read_instructions, read_market
from memtrader.llm.knowledge import best_known
from memtrader.llm.meter import Usage
from memtrader.results import Notice
from memtrader.rules import MOMENTUM_DAYS, Schedule

OTHER_PORTFOLIO = (
    "The decisions were not made under these portfolio rules. A strategy that goes by its position might have decided "
    "otherwise."
)


@dataclass(frozen=True)
class RunRecord:
    """What a run's journal holds for scoring it."""

    inputs: ScoringInput
    usage: Usage
    unfilled: list[logged.DecisionRecord]
    had_news: list[tuple[date, bool]]

    def score(self, config: Config) -> Results:
        results = score(self.inputs, config.run.protocol, config.backtest, config.portfolio)
        scored = [has_news for day, has_news in self.had_news if day <= results.end]
        coverage = NewsCoverage(len(scored), sum(scored), sum(scored) / len(scored)) if scored else None
        return replace(results, usage=self.usage, unfilled=self.unfilled, news_coverage=coverage)


def read_run(
    journal: Journal,
    folder: RunFolder,
    original: Config,
    config: Config,
    tickers: list[str],
    *,
    settings: Collection[str],
) -> RunRecord:
    """Read a run for scoring under `config`, which may differ from the `original` under which it decided.

    `settings` has the keys that the user gave, which hold for the whole window even if the run changed them midway.
    """
    start, end = max(d for d in (config.run.start, original.run.start) if d), config.run.end or date.max
    window = (str(start), str(end))
    manifest = journal.manifest()
    if config.backtest.currency not in (None, manifest.origin.currency):
        raise ConfigError(
            f"A run keeps only the exchange rates of its own account. To score it in {config.backtest.currency}, "
            f"score {folder.decisions} with --data."
        )
    market, decisions = read_market(journal, tickers, start, end), read_instructions(journal, tickers, end)
    market = market.without_rule_changes([key.removeprefix("portfolio.") for key in settings])
    name, first = manifest.origin.benchmark, manifest.after_changes(0)
    benchmark = (name, converted(read_bars(journal, name), journal.rates().get(name, {}))) if name else None
    baselines = _baselines(journal, tickers, (str(original.run.start), str(end)))
    (cached,) = journal.rows("SELECT count(*) FROM exchanges WHERE cached")[0]
    spending = journal.spending()
    is_priced = bool(manifest.config.own_prices) or any(entry.cost is not None for entry in spending)
    usage = Usage.of(spending, cached, is_priced, None if manifest.config.own_prices else "USD")
    notices = caveats(journal, manifest, tickers)
    reads_documents = original.run.strategy in (AGENT, MEMORY) or journal.checkpoint().reads_documents
    had_news = _had_news(journal, market, decisions, original.run.schedule) if reads_documents else []
    last_bar = "SELECT coalesce(max(date), '') FROM bars WHERE bars.ticker = days.ticker"
    unfilled = logged.lines(journal, f"recorded_at NOT NULL AND date BETWEEN ? AND ? AND date > ({last_bar})", *window)
    is_daily = config.run.schedule is Schedule.DAILY
    if not any(market.within[ticker] and (decisions[ticker] or not is_daily) for ticker in tickers):
        raise NothingScoredError(
            f"{folder.path} has no scored decision{' in that window' if settings else ' yet'}. "
            f"Its window is {original.run.start} to {original.run.end}."
        )
    if config.rules != original.rules:
        notices.append(Notice("other_rules", "The agent decided under other rules than those scored here."))
    if config.portfolio != original.portfolio:
        notices.append(Notice("other_rules", OTHER_PORTFOLIO))
    evidence = ScoringInput(
        decisions,
        original.run.protocol.moment,
        market,
        benchmark,
        manifest.fictional,
        notices,
        baselines,
        # A later model decides only days that had not come yet, so the question is what the first one knew.
        (config if "llm.training_cutoff" in settings else first.config).llm.training_cutoff,
        manifest.has_model,
        is_daily,
        manifest.knowledge if manifest.fictional else best_known(first.models, manifest.knowledge),
        manifest.origin.currency,
        manifest.origin.assumed_markets,
        original.agent.horizon,
    )
    unfilled = [line | {"weight": None} for line in unfilled if line["ticker"] in tickers]
    return RunRecord(evidence, usage, unfilled, had_news)


def _had_news(journal: Journal, market: Market, decisions: Instructions, schedule: Schedule) -> list[tuple[date, bool]]:
    """Return the day of each ticker-day on which the strategy could decide, and whether it brought news."""
    query = "SELECT DISTINCT ticker, date FROM documents WHERE kind = 'news' AND fate != 'too_old'"
    with_news = {(ticker, day_of(day)) for ticker, day in journal.rows(query)}
    decided = {(ticker, each.day) for ticker, own in decisions.items() for each in own}
    days = ((t, bar.day) for t, bars in market.within.items() for bar in bars if market.universe.has(t, bar.day))
    # On the news schedule, a day without a decision is a day without news.
    return [(day, (t, day) in with_news) for t, day in days if schedule is Schedule.NEWS or (t, day) in decided]


def _baselines(journal: Journal, tickers: list[str], window: tuple[str, str]) -> dict[str, Instructions]:
    """Return the momentum and sentiment baselines' decisions, from the run's recorded returns and news labels."""
    signals = {
        "momentum": f"""SELECT date, json_extract(returns, '$."{MOMENTUM_DAYS}"') AS signal FROM days
                        WHERE ticker = ? AND date BETWEEN ? AND ? AND signal NOT NULL""",
        "sentiment": """SELECT date, sum((sentiment = 'positive') - (sentiment = 'negative'))
                        FROM documents AS d JOIN memories AS m ON m.ticker = d.ticker AND m.id = d.memory
                        WHERE d.ticker = ? AND date BETWEEN ? AND ? AND d.kind = 'news' AND sentiment NOT NULL
                        GROUP BY date""",
    }
    return {
        name: {t: follow({day_of(d): s for d, s in journal.each(query, t, *window)}) for t in tickers}
        for name, query in signals.items()
    }
