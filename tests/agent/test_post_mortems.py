"""What the model writes after an outcome that surprised it."""

import pytest

from memtrader import Reply, replay_run
from tests.datasets import DAYS, news, write_dataset
from tests.models import Scripted, decision

CRASH = 25
REVIEW = "I took a routine order for a sign of strength, and the stock fell 12.0%."


class Reviewer(Scripted):
    def __init__(self, *reviews, action="buy"):
        super().__init__(lambda _: decision(action))
        self.reviews, self.asked = list(reviews), []

    def generate(self, requests):
        for request in requests:
            if "misjudge" in request.text:
                self.asked.append(request.prompt[-1].content)
                yield Reply(self.reviews.pop(0))
            else:
                yield from super().generate([request])


@pytest.fixture
def crash(tmp_path, backtest):
    """The stock moves 1% a day, and falls 12% once."""
    rows, price = [], 100.0
    for n, day in enumerate(DAYS[: CRASH + 6]):
        close = price * (0.88 if n == CRASH else 1.01 if n % 2 else 0.99)
        rows.append((day, round(price, 4), round(close, 4)))
        price = close
    orders = [news(f"{DAYS[n]}T12:{n}Z", f"Acme wins an order for {n} pumps") for n in (CRASH, CRASH + 4)]
    data = write_dataset(tmp_path / "data", {"ACME": rows}, {"ACME": orders})
    return lambda model, **settings: backtest("ACME", data, backend=model, start=DAYS[22], settings=settings)


def test_only_the_surprise_gets_a_post_mortem_which_is_recalled_beside_its_facts(crash, cli):
    run = crash(model := Reviewer(f"{REVIEW} I will wait for figures. This third sentence is cut."))
    (asked,) = model.asked
    assert "Acme wins an order for 25 pumps" in asked
    day = run.decision("ACME", DAYS[CRASH])
    assert day["post_mortem"]["text"] == f"{REVIEW} I will wait for figures."
    assert "fell 12.0%" in day["reflection"]
    (line,) = (line for line in run.decision("ACME", DAYS[CRASH + 4])["prompt"].splitlines() if REVIEW in line)
    assert line.startswith(
        f'[{day["post_mortem"]["id"]}] After "Acme wins an order for 25 pumps", the stock fell 12.0%'
    )
    assert "Post-mortem" in cli("show", run.path, "ACME", DAYS[CRASH]).out
    assert replay_run(run.path).same


def test_an_invented_number_is_asked_about_once_and_never_remembered(crash):
    mended = crash(model := Reviewer("Sales fell 40%, which I missed.", REVIEW))
    assert "Your first review had 40%" in model.asked[1]
    assert mended.decision("ACME", DAYS[CRASH])["post_mortem"]["text"] == REVIEW
    stubborn = crash(Reviewer("Sales fell 40%.", "The stock rose 12.0%."))
    assert stubborn.decision("ACME", DAYS[CRASH])["post_mortem"] is None
    assert "post_mortem" not in {memory["kind"] for memory in stubborn.memories()}


def test_the_compact_preset_writes_none(crash):
    crash(model := Reviewer(), **{"agent.preset": "compact"})
    assert model.asked == []
