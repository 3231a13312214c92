"""An invented market with a busy stock's news, and models that take no time."""

import json
import os
import random
import zlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from memtrader import run_backtest
from memtrader.journal.run import Run
from memtrader.llm.backend import Generation, Reply, Scoring
from memtrader.llm.embeddings import Vector
from memtrader.market import synth_texts as texts
from memtrader.market.calendar import Calendar
from memtrader.market.dataset import Dataset

NEWS_A_DAY = 12
SENTENCES = 8
"""A title and seven more make about 400 bytes, the mean of the real news that we measure on."""
FIRST_DAY = date(2010, 1, 4)
WORDINGS = (*texts.GOOD_NEWS, *texts.BAD_NEWS, *texts.FILLER, *(t for each in texts.EVENTS.values() for t in each))


def write_market(folder: Path, tickers: int, days: int) -> Path:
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
            for _ in range(NEWS_A_DAY):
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


def run_instantly(data: Path, out: Path, **arguments: Any) -> Run:
    """A backtest of the whole market by the classic agent, with its cache beside `out`."""
    arguments["settings"] = {"agent.preset": "classic", **arguments.get("settings", {})}
    os.environ["MEMTRADER_CACHE_DIR"] = str(out.parent / "cache")
    with patch("memtrader.llm.session.open_encoder", lambda *_: InstantEncoder()):
        return run_backtest(Dataset(data).companies, data=data, warmup=0, out=out, **arguments)


class InstantModel:
    """Like the default model, it reports tokens and has probabilities, so a run takes the `calibrated` path."""

    def identity(self) -> Mapping[str, str]:
        return {"model": "instant"}

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        for request in requests:
            rng = _seeded(request)
            yield Reply(json.dumps(_filled(request.schema, rng)) if request.schema else _prose(rng), prompt_tokens=1)

    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        for request in requests:
            rng = _seeded(request)
            yield Reply(log_probabilities=tuple(-1 - 3 * rng.random() for _ in request.continuations), prompt_tokens=1)


class InstantEncoder:
    def identity(self) -> Mapping[str, str]:
        return {"model": "instant"}

    def prepare(self) -> None:
        pass

    def encode(self, texts: Sequence[str]) -> list[Vector]:
        return [np.random.default_rng(zlib.crc32(text.encode())).standard_normal(384, np.float32) for text in texts]


def _seeded(request: Generation | Scoring) -> random.Random:
    return random.Random(zlib.crc32(request.prompt[-1].content.encode()))


def _filled(schema: Mapping[str, Any], rng: random.Random) -> object:
    if schema["type"] == "object":
        return {key: _filled(part, rng) for key, part in schema["properties"].items()}
    return rng.choice(schema["enum"]) if "enum" in schema else _prose(rng)


def _prose(rng: random.Random) -> str:
    return " ".join(f"{_sentence(wording, 'Velquorin', rng)}." for wording in rng.sample(WORDINGS, 3))
