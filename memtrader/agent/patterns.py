"""Establishes patterns from the lessons of many similar days, and retires them when their evidence fails."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from math import copysign
from statistics import fmean
from typing import NamedTuple

from memtrader.agent.context import Forecast, Pattern, SimilarDay
from memtrader.agent.vectors import MemoryVectors
from memtrader.llm.embeddings import Vector
from memtrader.memory.bank import MemoryBank
from memtrader.memory.layers import PATTERN, Case, Layer, Memory
from memtrader.memory.regression import SIMILAR, NewsRegression
from memtrader.prompts import Templates

WINDOW = 210
"""How many of the latest decisions a ticker's patterns are fitted on. By default, lessons last a little longer."""
LONGEST_WAIT = 16
"""The most trading days that pass between two fits of the regression."""
POOLED_WINDOW = 2000
HEADLINES = 8
"""How many of a day's leading headlines describe it to the regression."""
FEWEST_CASES = 10
FEWEST_SIMILAR_DAYS = 4
FEWEST_AGREEING = 3
GATE = 0.5
"""The log Bayes factor by which news must explain past returns better than noise, before any pattern counts."""
LARGE = 0.4
"""An effect of this many daily volatilities needs to be only one standard error from zero to be a pattern."""
SURE = 3.0
"""A small effect must be this many standard errors from zero to be a pattern."""
HOLDS = 0.5
"""An established pattern lasts for as long as its effect is this many standard errors from zero."""
WITHOUT_BEST_DAY = 0.25
"""A pattern's effect must be this many standard errors from zero without the day that adds most to it."""
SAME_DAYS = 0.75
"""Two kinds of news make one pattern if this share of the rarer one's agreeing days are also the other's."""
MOST_SHOWN = 2


class Headline(NamedTuple):
    memory: int
    text: str
    topic: str
    """The headline without the company's name."""


class Experience:
    """A regression of returns on news, fitted on the latest settled days of one ticker or of several."""

    def __init__(self, cases: Sequence[tuple[str, Case]], vectors: MemoryVectors) -> None:
        self._cases = cases
        self.regression = None
        if sum(bool(case.news) for _, case in self._cases) >= FEWEST_CASES:
            topics = iter(vectors.of([topic for _, case in self._cases for topic in case.news]))
            news = [[next(topics) for _ in case.news] for _, case in self._cases]
            self.regression = NewsRegression(news, [case.excess / case.volatility for _, case in self._cases])
            if self.regression.evidence < GATE:
                self.regression.forget_days()

    def established(self, headline: Vector) -> tuple[float, list[SimilarDay]] | None:
        """Return a headline's effect and the days behind it, or None unless they leave little doubt."""
        if not self.regression or self.regression.evidence < GATE:
            return None
        effect = self.regression.effect(headline)
        if abs(effect.mean) < (effect.error if abs(effect.mean) >= LARGE else SURE * effect.error):
            return None
        side = copysign(1, effect.mean)
        if side * self.regression.effect_without_best_day(headline) < WITHOUT_BEST_DAY * effect.error:
            return None
        # The days are what a reader is shown, so they must tell the same story as the regression.
        days = self.days_like(headline)
        gains = sorted(side * day.excess for day in days)
        agreeing = sum(gain > 0 for gain in gains)
        if (
            len(days) < FEWEST_SIMILAR_DAYS
            or agreeing < FEWEST_AGREEING
            or 2 * agreeing <= len(days)
            or min(sum(gains), sum(gains[:-1])) <= 0
        ):
            return None
        return effect.mean, days

    def days_like(self, headline: Vector) -> list[SimilarDay]:
        like = self.regression.similar_days(headline, FEWEST_SIMILAR_DAYS) if self.regression else []
        return [SimilarDay(ticker, case.day, case.excess) for ticker, case in map(self._cases.__getitem__, like)]

    def still_holds(self, pattern: Memory) -> bool:
        """Tell whether to keep a pattern. The bar is lower than for a new one, or noise would make it flicker."""
        if not self.regression or self.regression.evidence <= -GATE:
            return False
        effect = self.regression.effect(pattern.vector)
        return effect.mean * (pattern.outcome or 0) > 0 and abs(effect.mean) >= HOLDS * effect.error


class Experiences:
    """A cache of fitted regressions. A fit depends only on live lessons, so a resumed run gets the same fit."""

    def __init__(self, vectors: MemoryVectors) -> None:
        self._vectors = vectors
        self._kept: dict[tuple[str, ...], tuple[list[tuple[str, Case]], Experience]] = {}
        self._latest: tuple[datetime, tuple[str, ...]] | None = None

    def of(self, banks: Mapping[str, MemoryBank], days_apart: int, now: datetime) -> Experience:
        """Return the fit on these banks' lessons. `days_apart` is the number of trading days between decisions."""
        if self._latest == (now, tuple(banks)):  # With shared memory, each ticker of a step asks for the same fit.
            return self._kept[tuple(banks)][1]
        self._latest = (now, tuple(banks))
        cases = [(ticker, case) for ticker, bank in banks.items() for case in _in_window(bank, days_apart)]
        cases = sorted(cases, key=lambda pair: (pair[1].day, pair[0]))[-POOLED_WINDOW:]
        if (kept := self._kept.get(tuple(banks))) is None or kept[0] != cases:
            kept = self._kept[tuple(banks)] = (cases, Experience(cases, self._vectors))
        return kept[1]


def _in_window(bank: MemoryBank, days_apart: int) -> list[Case]:
    """Return the days of the last `WINDOW` decisions, on which the regression is fitted.

    As a run grows, the window's end moves in steps of up to `LONGEST_WAIT` days, so that fewer fits are needed.
    """
    lessons = [(m.born, m.lesson.case) for m in bank.live if m.lesson and m.lesson.case]
    latest = max((born for born, _ in lessons), default=0)
    end = latest - latest % min(LONGEST_WAIT, 1 << max(0, (max(latest, 0) // 12).bit_length() - 1))
    return [case for born, case in lessons if end - WINDOW * days_apart < born <= end]


def consult(
    experience: Experience,
    bank: MemoryBank,
    headlines: Sequence[Headline],
    volatility: float,
    vectors: MemoryVectors,
    templates: Templates,
) -> tuple[list[Pattern], Forecast | None]:
    """Update the bank's patterns. Return those that match today's news, strongest first, and the day's forecast."""
    for memory in bank.live:
        if memory.kind == PATTERN and not experience.still_holds(memory):
            bank.retire(memory)
    if not (regression := experience.regression):
        return [], None
    topics = vectors.of([headline.topic for headline in headlines])
    (direction, size), usual_size = regression.direction_and_size(topics), round(regression.usual_size, 6)
    forecast = Forecast(direction=direction, volatility=volatility, size=size, usual_size=usual_size)
    matches = [(h, v, *found) for h, v in zip(headlines, topics, strict=True) if (found := experience.established(v))]
    shown: dict[int, Pattern] = {}
    for headline, vector, effect, days in sorted(matches, key=lambda match: -abs(match[2])):
        if len(shown) == MOST_SHOWN:
            break
        if any(
            _are_same_days(pattern.evidence, days, effect) and pattern.expected_return * effect > 0
            for pattern in shown.values()
        ):
            continue
        agreeing, mean = sum(day.excess * effect > 0 for day in days), fmean(day.excess for day in days)
        expected = round(copysign(min(abs(effect) * volatility, abs(mean)), effect), 6)
        facts = {
            "news": headline.text,
            "days": len(days),
            "expected_return": expected,
            "expected_size": round(max(abs(expected), forecast.size * volatility), 6),
        }
        text = " ".join(templates.text("pattern", **facts, agreeing=agreeing, mean=mean).split())
        alike = {
            memory: regression.similarity(memory.vector, vector)
            for memory in bank.live
            if memory.kind == PATTERN and (memory.outcome or 0) * effect > 0
        }
        if max(alike.values(), default=0) >= SIMILAR:
            memory = max(alike, key=alike.__getitem__)
        elif twins := [memory for memory in alike if _are_same_days(experience.days_like(memory.vector), days, effect)]:
            memory = twins[0]
        else:
            memory = bank.remember(Layer.REFLECTION, PATTERN, text, vector, outcome=expected)
        shown.setdefault(memory.id, Pattern(id=memory.id, text=text, source=headline.memory, evidence=days, **facts))
    return list(shown.values()), forecast


def _are_same_days(one: Sequence[SimilarDay], other: Sequence[SimilarDay], effect: float) -> bool:
    first, second = ({day for day in days if day.excess * effect > 0} for days in (one, other))
    return len(first & second) >= SAME_DAYS * min(len(first), len(second)) > 0
