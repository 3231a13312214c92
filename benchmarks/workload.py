"""An invented market with a busy stock's news."""

import json
import random
from datetime import date, timedelta
from pathlib import Path

from memtrader.market import synth_texts as texts
from memtrader.market.calendar import Calendar

NEWS_A_DAY = 12
SENTENCES = 8
"""A title and seven more make about 400 bytes, the mean of the real news that we measure on."""
FIRST_DAY = date(2010, 1, 4)
WORDINGS = (*texts.GOOD_NEWS, *texts.BAD_NEWS, *texts.FILLER, *(t for each in texts.EVENTS.values() for t in each))


def write_market(folder: Path, tickers: int, days: int, news_a_day: int = NEWS_A_DAY) -> Path:
    calendar = Calendar("XNYS", FIRST_DAY, FIRST_DAY + timedelta(days=days * 1.5 + 10))
    names = {f"T{n}": f"Velquorin {n}" for n in range(tickers)}
    for part in ("prices", "documents"):
        (folder / part).mkdir(parents=True)
    for ticker, name in names.items():
        rng, close, bars, news = random.Random(ticker), 100.0, ["date,open,close"], []
        for day in calendar.days[calendar.number(FIRST_DAY) :][:days]:
            opening = close * rng.lognormvariate(0, 0.005)
            close = opening * rng.lognormvariate(0, 0.015)
            bars.append(f"{day},{opening:.4f},{close:.4f}")
            for _ in range(news_a_day):
                title, *body = (_sentence(wording, name, rng) for wording in rng.sample(WORDINGS, SENTENCES))
                published = calendar.hours(day)[0] - timedelta(minutes=rng.randrange(60, 600))
                news.append(
                    json.dumps({"published_at": published.isoformat(), "title": title, "text": ". ".join(body)})
                )
        (folder / "prices" / f"{ticker}.csv").write_text("\n".join(bars))
        (folder / "documents" / f"{ticker}.jsonl").write_text("\n".join(news))
    (folder / "dataset.toml").write_text("[names]\n" + "\n".join(f'{t} = "{name}"' for t, name in names.items()))
    return folder


def _sentence(wording: str, name: str, rng: random.Random) -> str:
    numbers = {key: rng.randrange(3, 99) for key in ("amount", "percent", "count")}
    return wording.format(name=name, product="industrial sensors", region=rng.choice(texts.REGIONS), **numbers)
