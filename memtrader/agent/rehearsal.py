"""Fixed briefings: some that start the prior, and a trial of every template before a model loads."""

from dataclasses import replace
from datetime import date

import numpy as np

from memtrader.agent.briefing import Briefing, Prompter, template_view
from memtrader.agent.context import Context
from memtrader.agent.reflection import Outcome, Pending
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import Layer, Memory
from memtrader.prompts import Templates
from memtrader.rules import Action

BACKGROUND = (
    (Layer.LONG, "annual_report", "Revenue and profit for the year were about the same as the year before.", 60),
    (Layer.MIDDLE, "quarterly_report", "Results for the quarter were in line with expectations.", 20),
    (Layer.SHORT, "news", "{name} confirms the date of its annual meeting", 2),
)
NEUTRAL_NEWS = (
    "{name} will publish its next results on the usual date",
    "{name} files a routine form with the regulator",
    "An executive of {name} will speak at a conference",
)
BALANCED_NEWS = (
    ("Acme renews a contract with a retailer", "positive"),
    ("Acme's costs come in higher than planned", "negative"),
    ("Acme confirms the date of its annual meeting", "neutral"),
)


def balanced_briefings() -> list[Briefing]:
    """An ordinary day that speaks for each action. They are the same for every ticker."""

    def recalled(id_: int, layer: Layer, kind: str, text: str, sentiment: str | None, age: int) -> Recalled:
        memory = Memory(id_, layer, kind, text, sentiment, -age, 50, -age, np.zeros(0, np.float32))
        return Recalled(memory, age, 0, 0, 0, 0, reserved=age == 0)

    usual = (
        recalled(1, *BACKGROUND[1][:3], None, 20),
        recalled(3, Layer.SHORT, "news", "An executive of Acme will speak at a conference", "neutral", 0),
    )
    context = Context(today={2: None, 3: None}, filing=1)
    return [
        Briefing(
            "ACME",
            "Acme",
            "seeking",
            0,
            {1: 0.0, 5: 0.0},
            (*usual, recalled(2, Layer.SHORT, "news", *news, 0)),
            context,
        )
        for news in BALANCED_NEWS
    ]


def neutral_briefings(ticker: str, name: str) -> list[Briefing]:
    """Days on which nothing speaks for or against the stock. They hold nothing from the market but its name."""
    briefings = []
    for news in NEUTRAL_NEWS:
        recalled = []
        for id_, (layer, kind, text, age) in enumerate((*BACKGROUND, (Layer.SHORT, "news", news, 0)), start=1):
            sentiment = "neutral" if kind == "news" else None
            memory = Memory(
                id_, layer, kind, text.format(name=name), sentiment, -age, 50, -age, np.zeros(0, np.float32)
            )
            recalled.append(Recalled(memory, age, 0, 0, 0, 0, reserved=age == 0))
        briefings.append(Briefing(ticker, name, "seeking", 0, {1: 0.0, 5: 0.0}, tuple(recalled)))
    return briefings


def rehearse(prompter: Prompter, templates: Templates) -> None:
    """Raise now the ConfigError that a broken template or too small a budget would raise in the middle of a run."""
    briefing = neutral_briefings("ACME", "Acme")[0]
    prompter.fit(briefing)
    prompter.fit(replace(briefing, returns={}, recalled=()))
    templates.prompt("reason", name="Acme", action="buy", memories=[template_view(briefing.recalled[0])])
    templates.prompt("repair", problem="it is empty", schema="{}")
    templates.prompt("sentiment", text="News.")
    templates.prompt("summary", text="Report.", subject="annual report on Acme")
    templates.text("situation", name="Acme", headlines=["News"], returns={1: 0.01})
    templates.text("situation", name="Acme", headlines=[], returns={})
    facts = Outcome(Pending(date.min, Action.HOLD, "Reason.", (), "News"), change=0.01, at_open=True, gap=None).facts()
    templates.text("reflection", **facts)
    templates.prompt("sentiments", name="Acme", texts=["News."])
    numbers = dict.fromkeys(("mean", "expected_return", "expected_size"), 0.01)
    templates.text("pattern", news="News", days=4, agreeing=3, **numbers)
    templates.prompt("extended_reflection", name="Acme", lessons=[facts])
