"""Invents episodes: a headline that is good news or bad news for a company, depending on one earlier text."""

import random
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from memtrader.market.documents import Kind
from memtrader.market.episodes.filler import call_sentences, report_sentences

DAYS_BEFORE = {"short": (2, 12), "middle": (35, 100), "long": (30, 240)}
"""The range of trading days by which the earlier text comes before today's, in each layer."""
YEAR = 252
WORDINGS = ("held_out", "usual")
_FILLINGS = {
    "other": "Norvale Brantix Quessner Halvorix Tessaly Morvane Calderix Ostrell Vantrey Durnham Pellorin Zeltrix",
    "thing": "Zephra Lumivex Corvexa Altivar Nexolin Trivane Obrexa Solvira Kendrix Marlex",
    "place": "Karsholm Dellmouth Varnesk Tolbury Ansgrove Merrowick Lindara Castrevo Orlbeck Penhaven",
    "country": "Chile Poland Vietnam Mexico Indonesia Turkey Brazil Malaysia Morocco India Thailand Peru",
    "material": "cobalt nickel copper cocoa lithium cotton aluminum rubber helium titanium sugar zinc",
}


class Wording(BaseModel):
    """One table of a file of episodes."""

    kind: str
    earlier: tuple[str, str]
    """The earlier text of each twin."""
    today: tuple[str, ...]
    """A headline that is good news after the first earlier text, and perhaps one that is good after the second."""
    updates: tuple[str, ...] = ()
    """Later news that supersedes the earlier text, by the first twin's fact and by the second's."""
    distractors: tuple[str, ...] = ()
    """Earlier news that looks alike but settles nothing."""
    nearby: tuple[str, ...] = ()
    """Sentences that look alike, for the long document in which the earlier text is buried."""
    source: Literal["news", "announcement", "call"] = "news"


class Planted(NamedTuple):
    days_before: int
    kind: Kind
    text: str


@dataclass(frozen=True)
class Episode:
    """An episode as one of the twin markets has it."""

    kind: str
    today: str
    needed: str
    """The earlier text without which today's headline cannot be judged."""
    side: int
    """1 if today's headline is good news, and -1 if it is bad."""
    documents: list[Planted]


def twins(
    layer: str, wording: Wording, name: str, days_before: int, rng: random.Random, report: list[str] | None = None
) -> list[Episode]:
    """Return an episode's two twins. `report` has the sentences of the company's real annual report, if it has one."""
    drawn = {key: rng.sample(choices.split(), 2) for key, choices in _FILLINGS.items()}
    fillings = {"name": name} | {
        key + n: word for key, two in drawn.items() for n, word in zip(("", "2"), two, strict=True)
    }

    def filled(text: str) -> str:
        text = text.format(**fillings)
        return text if text.startswith(name) else text[0].upper() + text[1:]

    kind = Kind.ANNUAL_REPORT if layer == "long" else Kind(wording.source)
    body = (report or report_sentences(rng)) if layer == "long" else call_sentences(rng) if kind is Kind.CALL else []
    for sentence in wording.nearby if body else ():
        body = _with(body, filled(sentence), rng.random())
    depth, favoured = rng.uniform(0.3, 0.9), rng.randrange(len(wording.today))
    is_superseded = days_before <= 80 and rng.random() < 0.5 if layer == "long" else bool(wording.updates)
    reach = days_before + 3 if layer == "middle" else DAYS_BEFORE["short"][1]
    distractors = [Planted(rng.randint(1, reach), Kind.NEWS, filled(text)) for text in wording.distractors]

    def told(twin: int, days: int) -> Planted:
        return Planted(days, kind, " ".join(_with(body, filled(wording.earlier[twin]), depth)))

    def episode(twin: int) -> Episode:
        needed, documents = filled(wording.earlier[twin]), [told(twin, days_before)]
        if is_superseded and layer == "long":
            documents.append(told(1 - twin, days_before + YEAR))
        elif is_superseded:
            needed = filled(wording.updates[twin])
            documents = [told(1 - twin, days_before), Planted(days_before // 2, Kind.NEWS, needed)]
        today = filled(wording.today[favoured])
        planted = [*documents, *distractors, Planted(0, Kind.NEWS, today)]
        return Episode(wording.kind, today, needed, 1 if twin == favoured else -1, planted)

    return [episode(0), episode(1)]


def demo_episodes(name: str) -> dict[int, Episode]:
    """Return the demo's episodes, one for each layer, by the number of the day on which each one's headline comes."""
    plan = {12: ("long", 82), 21: ("short", 5), 36: ("middle", 28)}
    return {
        day: twins(layer, wordings("usual")[layer][0], name, days_before, random.Random(day))[0]
        for day, (layer, days_before) in plan.items()
    }


@cache
def wordings(name: str) -> dict[str, list[Wording]]:
    """Return one of the `WORDINGS`, by layer."""
    tables = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
    return {layer: list(map(Wording.model_validate, own)) for layer, own in tables.items()}


def _with(body: list[str], sentence: str, depth: float) -> list[str]:
    place = round(depth * len(body))
    return [*body[:place], sentence, *body[place:]]
