import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

from memtrader import Reply, check_memorisation, open_run
from memtrader.analysis.memorisation.result import Month, estimate
from memtrader.market.synth import synthesize
from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import Scripted


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Write a dataset of eight companies' prices, from January 2024 to September 2025."""
    synthesize(folder := tmp_path_factory.mktemp("history"), seed=3, companies=8, days=430)
    for path in folder.glob("documents/*"):
        path.unlink()
    return folder


@pytest.mark.slow
def test_a_model_that_was_trained_on_the_history_is_flagged_and_the_same_one_untrained_is_not(history, cli):
    from tests import memorisers

    model, tokenizer = memorisers.small_model(memorisers.chronicle(history, "2025-12-31"))
    untrained = memorisers.saved(model, tokenizer, Path("untrained"))
    memorisers.train(model, tokenizer, memorisers.chronicle(history, "2024-12-31"), steps=500)
    trained = memorisers.saved(model, tokenizer, Path("trained"))
    before, after = (
        json.loads(cli("memorisation", "--data", history, "--model", name, "--json").out)
        for name in (untrained, trained)
    )
    assert (before["remembers"], before["verdict"], before["cutoff"]) == (False, "nothing", None)
    assert (after["remembers"], after["verdict"]) == (True, "ends")
    assert "2024-11-30" <= after["cutoff"] <= "2025-03-31"


class Historian(Scripted):
    """Imitate a hosted model that has memorised some statements, and guesses about the rest."""

    def __init__(self, knows):
        super().__init__()
        self.knows = knows

    def generate(self, requests):
        for request in requests:
            text = request.prompt[-1].content
            if not request.labels:
                yield from super().generate([request])
                continue
            known = [sum(map(self.knows, re.findall('"(.*?)"', line))) for line in text.splitlines()[-2:]]
            pick = random.Random(text).choice([0, 1]) if known[0] == known[-1] else known.index(max(known))
            yield Reply(json.dumps({"label": request.labels[pick]}))


@pytest.mark.slow
def test_the_finding_reaches_the_summary_of_that_run_and_of_later_ones_unless_a_cutoff_is_given(history, backtest):
    from tests.memorisers import chronicle

    model = Historian(set(chronicle(history, "2024-12-31")).__contains__)
    window = {"backend": model, "cache": "one", "start": "2024-06-03", "end": "2024-06-05"}
    run = backtest("VELQ", history, **window)
    cutoff = check_memorisation(run.path, backend=model).cutoff
    assert "2024-11-30" <= cutoff <= "2025-03-31"
    for each in (open_run(run.path), backtest("VELQ", history, **window)):
        assert (each.results().statistics.memorisation, each.results().statistics.training_cutoff) == ("before", cutoff)
        assert "by the memorisation test" in repr(each.results())
    assert run.results({"llm.training_cutoff": "2020-01-01"}).statistics.training_cutoff == "2020-01-01"


@pytest.fixture
def events():
    titles = {day: f"Acme opens plant number {random.Random(str(day)).randrange(10**6, 10**7)}" for day in DAYS[:250]}
    documents = {"ACME": [news(f"{day}T12:00:00Z", title) for day, title in titles.items()]}
    write_dataset(Path("data"), {"ACME": walk(DAYS[:250])}, documents, '[names]\nACME = "Acme"')
    return {(f"{day:%B %Y}", title.split()[-1]) for day, title in titles.items()}


@pytest.mark.parametrize(
    ("needs", "verdict", "words"),
    [("Acme", "goes_on", "knowledge up to"), ("", "not_by_name", "no knowledge"), ("never", "nothing", "no knowledge")],
)
def test_it_says_when_it_cannot_tell(events, backtest, needs, verdict, words):
    def knows(statement):
        return needs in statement and any(month in statement and number in statement for month, number in events)

    found = check_memorisation(data="data", backend=Historian(knows), end="2025-12-31")
    assert (found.verdict, "cannot tell" in " ".join(repr(found).split())) == (verdict, True)
    run = backtest("ACME", "data", backend=Historian(knows), start=DAYS[240], end=DAYS[241])
    check_memorisation(run.path, backend=Historian(knows), end="2025-12-31")
    assert run.results().statistics.memorisation == "unknown"
    assert f"The memorisation test found {words}" in repr(run.results())


def test_months_whose_answers_move_together_raise_few_false_alarms():
    rng = np.random.default_rng(0)

    def month():
        return Month("", 16, rng.binomial(16, rng.beta(2, 2)) / 16, 0.5)

    assert np.mean([estimate([month() for _ in range(24)])[1] > 0 for _ in range(400)]) <= 0.05
