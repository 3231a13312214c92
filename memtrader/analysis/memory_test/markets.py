"""Builds the twin markets of the memory test. In each, a few companies have one episode apiece, on the last day."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import cycle, islice
from pathlib import Path

from memtrader.errors import DataError
from memtrader.market.calendar import Calendar
from memtrader.market.dataset import Dataset, History
from memtrader.market.documents import Document, Kind
from memtrader.market.episodes import DAYS_BEFORE, YEAR, Episode, twins, wordings
from memtrader.market.exchanges import short_name
from memtrader.market.synth import Company, write_market
from memtrader.market.synth_texts import COMPANIES
from memtrader.memory.layers import Layer
from memtrader.text.cleaning import clean
from memtrader.text.sentences import sentences

MOST_COMPANIES = 4
"""The companies of one market share the days of their episodes, so small markets give more different days."""
FEWEST_DAYS = 25
"""A market runs at least this long, which is time enough for the short layer to fill with ordinary news."""
PATTERN_DAYS = 100
FICTIONAL_END = date(2024, 12, 31)
EVENT_WORDINGS = {"usual": "usual", "held_out": "other"}


@dataclass(frozen=True)
class Background:
    """The companies among whose news the episodes hide. Without `histories`, they are the fictional ones."""

    calendar: str = "XNYS"
    histories: dict[str, History] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Path | None, tickers: Sequence[str]) -> "Background":
        if data is None:
            return cls()
        dataset = Dataset(data)
        histories = map(dataset.history, tickers or dataset.companies)
        with_news = {h.ticker: h for h in histories if any(d.kind is Kind.NEWS for d in h.documents)}
        if not with_news:
            raise DataError(
                f"{data} has no news for {', '.join(tickers) or 'any ticker'}, so no episode can hide in it."
            )
        return cls(dataset.calendar_name(next(iter(with_news))), with_news)

    def last_day(self, tickers: Sequence[str], days: int, rng: random.Random) -> date:
        """Draw a market's last day, so that as many as possible of its `days` have news."""
        if not self.histories:
            return FICTIONAL_END
        # Drawing an item, not a date, keeps clear of the stretches in which a dataset has hardly any news.
        dates = sorted(d.day for t in tickers for d in self.histories[t].documents if d.kind is Kind.NEWS)
        return rng.choice([day for day in dates if (day - dates[0]).days > days * 1.5] or dates[-1:])


@dataclass(frozen=True)
class TwinMarket:
    layer: Layer
    twin: int
    days: list[date]
    planted_days: set[date]
    """The days on which an episode's earlier text arrives."""
    episodes: dict[str, Episode]
    companies: dict[str, Company]
    settings: Mapping[str, object]

    def write(self, folder: Path) -> None:
        write_market(folder, self.companies, self.settings, {})


def twin_markets(layer: Layer, count: int, wording: str, background: Background, seed: int) -> Iterator[TwinMarket]:
    """Yield pairs of twin markets, which have `count` episodes between them."""
    everyone = list(background.histories or COMPANIES)
    rng, size = random.Random(f"{seed} {layer}"), min(MOST_COMPANIES, len(everyone))
    tickers, choices = cycle(rng.sample(everyone, len(everyone))), wordings(wording).get(layer, [])
    to_tell = cycle(rng.sample(choices, len(choices)))
    for first in range(0, count, size):
        members = list(islice(tickers, min(size, count - first)))
        before = rng.randint(*DAYS_BEFORE.get(layer, (0, 0)))
        length = {Layer.MIDDLE: before + 5, Layer.REFLECTION: PATTERN_DAYS}.get(layer, FEWEST_DAYS)
        last = background.last_day(members, length, rng)
        calendar = Calendar(background.calendar, last - timedelta(days=3 * YEAR), last)
        sessions = [day for day in calendar.days if day <= last]
        pairs = {}
        for ticker in members if choices else ():
            history = background.histories.get(ticker)
            name = short_name(history.name) if history else COMPANIES[ticker][0]
            pairs[ticker] = twins(layer, next(to_tell), name, before, rng, _annual_report(history) if history else None)
        for twin in (0, 1):
            episodes = {ticker: pair[twin] for ticker, pair in pairs.items()}
            market = _Builder(layer, twin, calendar, sessions, length, background, episodes)
            yield market.build(members, f"{seed} {layer} {first}", EVENT_WORDINGS[wording])


@dataclass(frozen=True)
class _Builder:
    layer: Layer
    twin: int
    calendar: Calendar
    sessions: list[date]
    length: int
    background: Background
    episodes: dict[str, Episode]

    def build(self, tickers: Sequence[str], seed: str, wording: str) -> TwinMarket:
        days, histories = self.sessions[-self.length :], self.background.histories
        companies = {ticker: self._company(ticker, seed, wording) for ticker in tickers}
        episodes = self.episodes or {ticker: _last_event(company) for ticker, company in companies.items()}
        earlier = {each.days_before for e in self.episodes.values() for each in e.documents if e.needed in each.text}
        aliases = {t: list(histories[t].aliases) for t in tickers if t in histories and histories[t].aliases}
        settings = {"calendar": self.background.calendar, "aliases": aliases}
        planted_days = {max(days[0], self.sessions[-1 - n]) for n in earlier}
        return TwinMarket(self.layer, self.twin, days, planted_days, episodes, companies, settings)

    def _company(self, ticker: str, seed: str, wording: str) -> Company:
        history, episode = self.background.histories.get(ticker), self.episodes.get(ticker)
        effects = "no-effect" if episode else "mirrored" if self.twin else None
        company = Company(ticker, seed, effects, wording, short_name(history.name) if history else "")
        openings = [self.calendar.hours(day)[0] for day in self.sessions]
        # One day's bar comes before the run, since most rules need a price to begin with.
        *ordinary, eve, last = list(zip(self.sessions, openings, strict=True))[-self.length - 1 :]
        for day in ordinary:
            company.trade(*day)
        company.trade(*eve, event_chance=float(not episode))
        company.trade(*last, news_chance=0, event_chance=0)
        if history:
            # A real report would supersede the one in which the episode's fact is buried.
            planted = {each.kind for each in episode.documents} & {Kind.ANNUAL_REPORT, Kind.CALL} if episode else ()
            real = (d for d in history.documents if d.kind not in planted and d.day <= last[0])
            wanted = (d for d in real if d.kind is not Kind.NEWS or d.day >= ordinary[0][0])
            company.documents = [*map(_as_written, wanted), *([] if episode else company.events)]
        if episode:
            company.plant(episode, openings)
        return company


def _last_event(company: Company) -> Episode:
    return Episode(
        "pattern", company.events[-1]["title"], "", 1 if float(company.planted[-1]["effect"]) > 0 else -1, []
    )


def _annual_report(history: History) -> list[str] | None:
    reports = [document for document in history.documents if document.kind is Kind.ANNUAL_REPORT]
    return sentences(clean("", reports[0].text)[1]) if reports else None


def _as_written(document: Document) -> dict[str, str]:
    content = {"title": document.title, "text": document.text, "sentiment": document.sentiment or ""}
    return {"published_at": document.published.isoformat(), "kind": document.kind, **content}
