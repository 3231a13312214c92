"""Generates a fictional market from a seed, with hidden effects that only an agent with memory can learn."""

import json
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import tomlkit

from memtrader.errors import ConfigError, DataError
from memtrader.market import synth_other_texts as other_texts
from memtrader.market import synth_texts as texts
from memtrader.market.calendar import Calendar
from memtrader.market.documents import Kind
from memtrader.market.episodes import Episode
from memtrader.market.layout import SETTINGS_FILE

FIRST_DAY = date(2024, 1, 2)
MAX_DAYS = 10_000
EVENT_CHANCE = 0.6
EVENT_EFFECT = 0.025
NEWS_CHANCE = 0.4
NEWS_EFFECT = 0.008
EPISODE_EFFECT = 0.03
EPISODE_MINUTES = 200
"""How long before the open an episode's documents are published."""
QUARTER = 63
TRUTH_FILE = "truth.json"
TWINS = {None: 1, "mirrored": -1, "no-effect": 0}
"""The factor by which each kind of twin market multiplies the hidden effects. News and noise stay the same."""


@dataclass(frozen=True)
class _Wording:
    events: Mapping[str, tuple[str, ...]]
    good_news: tuple[str, ...]
    bad_news: tuple[str, ...]
    filler: tuple[str, ...]


WORDINGS = {
    "usual": _Wording(texts.EVENTS, texts.GOOD_NEWS, texts.BAD_NEWS, texts.FILLER),
    "other": _Wording(other_texts.EVENTS, other_texts.GOOD_NEWS, other_texts.BAD_NEWS, other_texts.FILLER),
}


@dataclass
class _Series:
    close: float
    rows: list[str] = field(default_factory=lambda: ["date,open,high,low,close,volume"])

    def add(self, day: date, gap: float, session: float, rng: random.Random) -> None:
        opening = self.close * math.exp(gap)
        self.close = opening * math.exp(session)
        high = max(opening, self.close) * (1 + rng.uniform(0, 0.005))
        low = min(opening, self.close) * (1 - rng.uniform(0, 0.005))
        prices = ",".join(f"{price:.7g}" for price in (opening, high, low, self.close))
        self.rows.append(f"{day},{prices},{rng.randrange(200_000, 900_000)}")


class Company:
    """One company's prices and documents, which grow by a day with each call of `trade`."""

    def __init__(self, ticker: str, seed: object, twin: str | None, wording_name: str, name: str = "") -> None:
        """A ticker that is not one of the fictional market's needs a `name`."""
        wording = self._wording = WORDINGS[wording_name]
        self._rng = random.Random(f"{seed} {ticker}")
        self.name, self._product = (name, "its products") if name else texts.COMPANIES[ticker]
        signs = self._rng.sample([1, -1] * (len(wording.events) // 2), len(wording.events))
        self.effects = {
            event: sign * TWINS[twin] * EVENT_EFFECT for event, sign in zip(wording.events, signs, strict=True)
        }
        self.planted: list[dict[str, str | float]] = []
        self.news: list[dict[str, str | int]] = []
        self.documents: list[dict[str, str]] = []
        self.events: list[dict[str, str]] = []
        """The documents that tell of the events with hidden effects."""
        self.series = _Series(self._rng.uniform(30, 150))
        self._revenue = self._rng.randrange(200, 900)
        self._last_event: str | None = None

    def report(self, published: datetime, kind: Kind) -> None:
        change = self._rng.choice((1, -1)) * self._rng.uniform(0.02, 0.14)
        direction, is_annual = "up" if change > 0 else "down", kind is Kind.ANNUAL_REPORT
        text = texts.REPORT.format(
            name=self.name,
            revenue=round(self._revenue * (1 + change) * (4 if is_annual else 1)),
            period="year" if is_annual else "quarter",
            direction=direction,
            change=abs(change),
            margin=self._rng.uniform(0.06, 0.22),
            outlook=self._word(texts.OUTLOOKS[direction]),
        )
        self._publish(published, kind, text=text)

    def plant(self, episode: Episode, openings: Sequence[datetime]) -> None:
        """Publish an episode's documents overnight. The last of the sessions' `openings` is that of its headline."""
        for days_before, kind, text in episode.documents:
            published = openings[-1 - days_before] - timedelta(minutes=EPISODE_MINUTES)
            self._publish(published, kind, **{"title" if kind is Kind.NEWS else "text": text})

    def trade(
        self,
        day: date,
        opening: datetime,
        drift: tuple[float, float] = (0, 0),
        news_chance: float = NEWS_CHANCE,
        event_chance: float = EVENT_CHANCE,
    ) -> None:
        """Add a day. `drift` is what the market, or an episode, adds to its opening gap and to its session."""
        rng, wording = self._rng, self._wording
        gap, session = drift[0] + rng.gauss(0, 0.003), drift[1] + rng.gauss(0, 0.009)
        for template in rng.sample(wording.filler, rng.choice((0, 1, 1, 2))):
            self._publish(opening - timedelta(minutes=rng.randrange(60, 600)), title=self._word((template,)))
        # Plainly good or bad news comes overnight and is in the price by the open, as in a real market.
        if rng.random() < news_chance:
            sign = rng.choice((1, -1))
            title = self._word(wording.good_news if sign > 0 else wording.bad_news)
            self._publish(opening - timedelta(minutes=rng.randrange(60, 600)), title=title)
            self.news.append({"date": str(day), "title": title, "sign": sign})
            gap += sign * NEWS_EFFECT
        if self._last_event and self.effects[self._last_event]:
            session += self.effects[self._last_event]
            self.planted.append({"date": str(day), "event": self._last_event, "effect": self.effects[self._last_event]})
        # An event comes during one session and moves the next, which is the next decision's outcome in both protocols.
        self._last_event = rng.choice(list(wording.events)) if rng.random() < event_chance else None
        if self._last_event:
            title = self._word(wording.events[self._last_event])
            self._publish(opening + timedelta(minutes=rng.randrange(10, 180)), title=title)
            self.events.append(self.documents[-1])
        self.series.add(day, gap, session, rng)

    def _word(self, templates: tuple[str, ...]) -> str:
        rng = self._rng
        numbers = {"amount": rng.randrange(12, 95), "percent": rng.randrange(3, 15), "count": rng.randrange(3, 10)}
        return rng.choice(templates).format(
            name=self.name, product=self._product, region=rng.choice(texts.REGIONS), **numbers
        )

    def _publish(self, published: datetime, kind: Kind = Kind.NEWS, **content: str) -> None:
        stamp = published.strftime("%Y-%m-%dT%H:%M:%SZ")
        self.documents.append({"published_at": stamp, "kind": kind, **content, "source": "fictional"})


def synthesize(
    folder: Path,
    seed: int = 0,
    companies: int = 3,
    days: int = 250,
    twin: str | None = None,
    wording: str = "usual",
    episodes: Mapping[int, Episode] | None = None,
) -> list[str]:
    """Write the dataset, and return its companies' tickers. A longer or wider market extends a smaller one.

    The first company gets the `episodes`, which are keyed by the number of the day on which each one's headline comes.
    """
    if not 1 <= companies <= len(texts.COMPANIES):
        raise ConfigError(f"The fictional market has from 1 to {len(texts.COMPANIES)} companies, not {companies}.")
    if not 2 <= days <= MAX_DAYS:
        raise ConfigError(f"The fictional market has from 2 to {MAX_DAYS} trading days, not {days}.")
    if twin not in TWINS:
        raise ConfigError(f"A twin is {' or '.join(filter(None, TWINS))}, not {twin!r}.")
    if wording not in WORDINGS:
        raise ConfigError(f"The wording is {' or '.join(WORDINGS)}, not {wording!r}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DataError(f"{folder} already exists and is never overwritten. Choose another --out.")
    calendar = Calendar("XNYS", FIRST_DAY - timedelta(days=200), FIRST_DAY + timedelta(days=days * 1.5 + 10))
    members = {ticker: Company(ticker, seed, twin, wording) for ticker in list(texts.COMPANIES)[:companies]}
    first, offset = next(iter(members.values())), calendar.number(FIRST_DAY)
    rng, index = random.Random(f"{seed} market"), _Series(1000.0)
    for company in members.values():
        company.report(calendar.hours(FIRST_DAY)[1] - timedelta(days=110), Kind.ANNUAL_REPORT)
        company.report(calendar.hours(FIRST_DAY)[1] - timedelta(days=20), Kind.QUARTERLY_REPORT)
    for n, day in enumerate(calendar.days[offset:][:days]):
        opening, closing = calendar.hours(day)
        gap, session = rng.gauss(0, 0.002), rng.gauss(0, 0.005)
        index.add(day, gap, session, rng)
        for company in members.values():
            if company is first and (episode := (episodes or {}).get(n)):
                company.plant(episode, [calendar.hours(each)[0] for each in calendar.days[: offset + n + 1]])
                company.trade(day, opening, (gap, session + episode.side * EPISODE_EFFECT), news_chance=0)
            else:
                company.trade(day, opening, (gap, session))
            if n % QUARTER == 50:
                kind = Kind.ANNUAL_REPORT if n // QUARTER % 4 == 2 else Kind.QUARTERLY_REPORT
                company.report(closing + timedelta(minutes=15), kind)
    try:
        settings = {"calendar": "XNYS", "benchmark": texts.BENCHMARK}
        truths = {t: {"effects": c.effects, "planted": c.planted, "news": c.news} for t, c in members.items()}
        truth = {"format": 1, "seed": seed, "twin": twin, "wording": wording, "tickers": truths}
        others = {TRUTH_FILE: [json.dumps(truth, indent=1)], f"prices/{texts.BENCHMARK}.csv": index.rows}
        write_market(folder, members, settings, others)
    except OSError as error:
        raise DataError(f"The dataset {folder} cannot be written: {error.strerror}.") from error
    return list(members)


def planted_effects(folder: Path) -> dict[tuple[str, str], float]:
    """Return the hidden effect on each (ticker, date), or nothing if `synthesize` did not write the dataset."""
    return _read_truth(folder, "planted", "effect")


def plain_news(folder: Path) -> dict[tuple[str, str], int]:
    """Return 1 for good and -1 for bad overnight news by (ticker, date), or nothing if the dataset lists none."""
    return _read_truth(folder, "news", "sign")


def _read_truth(folder: Path, listing: str, value: str) -> dict[tuple[str, str], Any]:
    try:
        tickers = json.loads((folder / TRUTH_FILE).read_bytes())["tickers"]
        return {(ticker, day["date"]): day[value] for ticker, truth in tickers.items() for day in truth[listing]}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def write_market(
    folder: Path, members: Mapping[str, Company], settings: Mapping[str, object], others: Mapping[str, list[str]]
) -> None:
    """Write the companies as a dataset, with further `settings`, and the lines of any `others` files by their paths."""
    names = {ticker: company.name for ticker, company in members.items()}
    whole = {"format": 1, **settings, "fictional": True, "names": names}
    files = {SETTINGS_FILE: [tomlkit.dumps(whole).rstrip()], **others}
    for ticker, company in members.items():
        files[f"prices/{ticker}.csv"] = company.series.rows
        in_order = sorted(company.documents, key=lambda document: document["published_at"])
        files[f"documents/{ticker}.jsonl"] = [json.dumps(document) for document in in_order]
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
