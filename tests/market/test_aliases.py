from datetime import date

import pytest

from memtrader import audit_run, check_data, resume_run
from memtrader.agent.masking import anonymous
from memtrader.market.aliases import NamesInNews
from memtrader.market.dataset import Dataset
from memtrader.market.documents import Document, Kind
from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import Scripted

NAMED = '[names]\nBRKW = "Brackwater Holdings Inc."\n'
TIES = ["Zuvo parent Brackwater names a chief", "Brackwater's Zuvo launches a map"]
PLAIN = ["Brackwater opens a shop", "Is Brackwater a buy?", "Brackwater pays a dividend"]


def in_news(*titles):
    documents = [Document(date(2025, 3, 3), Kind.NEWS, title, "") for title in titles]
    return NamesInNews("BRKW", "Brackwater Holdings Inc.", documents)


def dataset(folder, by_day, settings=NAMED):
    items = [news(f"{DAYS[day]}T12:00Z", title) for day, titles in by_day.items() for title in titles]
    return write_dataset(folder, {"BRKW": walk(DAYS[:6])}, {"BRKW": items}, settings)


def prompt(run, day):
    return run.decision("BRKW", DAYS[day])["prompt"].rpartition("[user]")[2]


@pytest.mark.parametrize(
    ("settings", "is_known"),
    [
        ("", True),
        ('[names]\nGOOG = "ALPHABET INC-CL C"', True),
        ('[names]\nGOOG = "Google Inc."\n[aliases]\nGOOG = ["Waymo"]', True),
        ('[names]\nGOOG = "Alphabet Soup Corp."', False),
        ("[aliases]\nGOOG = []", False),
        ("fictional = true", False),
    ],
)
def test_well_known_names_need_the_ticker_and_the_name_to_agree(tmp_path, settings, is_known):
    data = Dataset(write_dataset(tmp_path, {"GOOG": walk(DAYS[:2])}, settings=settings))
    assert ("Google" in data.history("GOOG").aliases) == is_known


@pytest.mark.parametrize(
    ("titles", "name"),
    [
        (TIES, "Zuvo"),
        (["Why Zuvo-Parent Brackwater Fell", "Brackwater Holdings (BRKW), the owner of Zuvo, rises"], "Zuvo"),
        (["Brackwater\u2019s Zuvo unit grows", "Zuvo (NYSE: BRKW) slips"], "Zuvo"),
        (["Taco Barn owner Brackwater gains", "Taco Barn, a subsidiary of Brackwater, hires"], "Taco Barn"),
    ],
)
def test_a_name_that_the_news_ties_to_the_company_is_learned(titles, name):
    assert in_news(*titles).learned() == (name,)


@pytest.mark.parametrize(
    "titles",
    [
        [TIES[0], TIES[0]],
        ["Brackwater and Norvik sign a deal", "Brackwater's Norvik stake grows", "Brackwater's Norvik deal closes"],
        ["Brackwater's Okafor announces cuts", "Brackwater's Okafor buys shares"],
        ["Brackwater's China unit grows", "Brackwater's China unit shrinks"],
        ["Brackwater's Freight Unit Grows", "Brackwater's Freight Unit Shrinks", "Why freight is slow"],
        ["Zuvo parent Norvik sues Brackwater", "Brackwater beats Zuvo owner Norvik"],
    ],
)
def test_copies_partners_people_places_words_and_rivals_are_not_learned(titles):
    assert in_news(*titles).learned() == ()


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("ZUVO and Zuvo Inc. win", "the company and the company win"),
        ("Zuvo parent Brackwater wins", "the company wins"),
        ("Pippa\u2019s opens", "the company opens"),
        ("zuvo_sales", "the company_sales"),
        ("Zuvonia wins", "Zuvonia wins"),
    ],
)
def test_the_mask_hides_an_alias_however_it_is_written(text, hidden):
    assert anonymous(text, "BRKW", "Brackwater", ("Zuvo", "Pippa's")) == hidden


@pytest.mark.slow
def test_a_learned_name_is_ranked_and_masked_and_survives_extension_and_audit(tmp_path, backtest):
    later = ["Quill parent Brackwater gains", "Brackwater's Quill unit grows"]
    data = dataset(tmp_path / "data", {0: TIES, 2: ["Zuvo wins an order", PLAIN[0]], 3: later, 5: ["Quill hires"]})
    options = {"start": DAYS[2], "settings": {"agent.mask": True}}
    whole = backtest("BRKW", data, **options)
    assert [word for word in ("Zuvo", "about others") if word in prompt(whole, 2)] == []
    assert "Quill hires" in prompt(whole, 5)
    backtest("BRKW", data, end=DAYS[3], out=tmp_path / "part", **options)
    extended = resume_run(tmp_path / "part", end=DAYS[5], backend=Scripted())
    assert [prompt(extended, day) for day in range(2, 6)] == [prompt(whole, day) for day in range(2, 6)]
    assert audit_run(tmp_path / "part").passed


@pytest.mark.parametrize(
    "titles",
    [
        [*TIES, "Zuvo is down"],
        [*PLAIN, "Zuvo agrees to buy Norvik"],
        [*PLAIN, "Zuvo is down", "Zuvo is back", "Zuvo and its critics"],
    ],
)
def test_a_name_that_could_not_be_learned_in_time_is_asked_for(tmp_path, backtest, titles):
    data, line = dataset(tmp_path / "data", {2: titles}), 'BRKW = ["Zuvo"]'
    run = backtest("BRKW", data, settings={"agent.mask": True})
    assert "Zuvo" in prompt(run, 2)
    assert any(line in warning for warning in run.results().to_dict()["warnings"])
    assert [line in finding.message for finding in check_data(data).findings] == [True]
    for answer in (line, "BRKW = []"):
        (data / "dataset.toml").write_text(f"{NAMED}[aliases]\n{answer}")
        assert check_data(data).findings == []
