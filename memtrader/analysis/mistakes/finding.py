"""Finds the mistakes of a stored run, or of a file of another tool's decisions."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from memtrader.analysis.mistakes.grouping import measured_groups
from memtrader.analysis.mistakes.news import Company, read_news
from memtrader.analysis.mistakes.result import Mistakes
from memtrader.backtest.scoring import ScoringInput
from memtrader.backtest.sessions import converted, fill_day
from memtrader.engine.plan import make_plan
from memtrader.engine.steps import timelines_of
from memtrader.errors import ConfigError, DataError, NothingScoredError
from memtrader.journal.database import Journal
from memtrader.journal.decisions import prices_of
from memtrader.journal.judged import JudgedDecision, headlines, judged_decisions, latest_opens, reflections
from memtrader.journal.run import Run
from memtrader.market.view import Timeline
from memtrader.results import Notice
from memtrader.rules import Protocol, Rules

NO_OUTCOME = "has no decision whose outcome is known. An outcome needs the prices at which the decision ends."
NO_NEWS_GROUPS = (
    "The decisions are not grouped by their news, since the strategy read none and its dataset is unusable."
)


def mistakes_of_run(run: Run, reads_dataset: bool = True) -> Mistakes:
    """Judge a run's decisions. If its strategy read no document, the news comes from the dataset, or is left out."""
    with run.reading() as journal:
        prices, origin = prices_of(journal), journal.manifest().origin
        tickers, notices = prices.config.run.tickers, []
        if not (decisions := [each for ticker in tickers for each in judged_decisions(journal, prices, ticker)]):
            raise NothingScoredError(f"{run.path} {NO_OUTCOME}")
        timelines = {}
        if not journal.lists_documents():
            try:
                timelines = _timelines(journal, run) if reads_dataset else {}
            except (DataError, ConfigError) as error:
                notices.append(Notice("dataset", f"{NO_NEWS_GROUPS} {error}"))
        companies = (Company(t, origin.names[t], origin.aliases.get(t, ())) for t in tickers)
        news = {c.ticker: read_news(c, headlines(journal, c.ticker, timelines.get(c.ticker))) for c in companies}
        bars = {ticker: prices.bars(ticker) for ticker in tickers}
        news = news if any(own.kinds for own in news.values()) else {}
        found = measured_groups(
            decisions, bars, latest_opens(journal), prices.rules, news, partial(reflections, journal)
        )
    return Mistakes(*found, notices=notices)


def _timelines(journal: Journal, run: Run) -> dict[str, Timeline]:
    config = run.config.with_settings({"run.data": run.path / (run.config.run.data or "")})
    return timelines_of(make_plan(config, stored=journal.manifest()), config.run, {})


def mistakes_of_file(evidence: ScoringInput, rules: Rules) -> Mistakes:
    """Judge a file's decisions as a run's are judged, in each ticker's own currency."""
    market = evidence.market
    rates = {ticker: {day: 1 / rate for day, rate in market.rates.get(ticker, {}).items()} for ticker in market.bars}
    bars = {ticker: converted(own, rates[ticker]) for ticker, own in market.within.items()}
    if not (decisions := [each for ticker in bars for each in _judged_rows(evidence, rules, ticker)]):
        raise DataError(f"The file {NO_OUTCOME}")
    opens = [hours[max(hours)][0] for hours in market.hours.values() if hours]
    return Mistakes(*measured_groups(decisions, bars, opens, rules, {}), notices=list(evidence.notices))


def _judged_rows(evidence: ScoringInput, rules: Rules, ticker: str) -> Iterator[JudgedDecision]:
    """Yield a ticker's rows, each of which stands until the next row fills or the window ends."""
    market, position, filled = evidence.market, 0, {}
    places = {bar.day: n for n, bar in enumerate(market.within[ticker])}
    for row in evidence.decisions[ticker]:
        position = rules.position_after(position, row.action, row.weight)
        if (day := fill_day(market.bars[ticker], row.day, evidence.made_at, rules.protocol)) in places:
            filled[places[day]] = (row, position, market.universe.has(ticker, day))
    lapses = evidence.is_daily and rules.protocol is Protocol.FINLLM
    for fill, following in pairwise([*filled, len(places) - 1]):
        (row, position, is_tradable), days = filled[fill], 1 if lapses else following - fill
        if row.action and is_tradable and following > fill:
            yield JudgedDecision(ticker, row.day, row.action, position, fill, days, row.conviction, reason=row.reason)
