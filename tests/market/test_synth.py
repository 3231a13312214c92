import hashlib
import json
import math
from statistics import mean

import pytest

from memtrader import DataError, synthesize_data
from memtrader.market.dataset import Dataset
from memtrader.market.synth import plain_news, planted_effects, synthesize
from memtrader.market.synth_texts import EVENTS
from memtrader.market.view import MarketView, Timeline
from memtrader.rules import Moment


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}


def test_the_seed_decides_the_market(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        synthesize(tmp_path / name, seed, days=20)
    assert files(tmp_path / "a") == files(tmp_path / "b") != files(tmp_path / "c")


@pytest.mark.parametrize("moment", list(Moment))
def test_an_event_moves_the_outcome_of_the_next_decision(tmp_path, moment):
    synthesize(tmp_path / "data", seed=3, companies=1, days=500)
    dataset = Dataset(tmp_path / "data")
    history = dataset.history("VELQ")
    effects = json.loads((tmp_path / "data/truth.json").read_text())["tickers"]["VELQ"]["effects"]
    timeline, outcomes = Timeline(history, moment, history.bars[0].day), {event: [] for event in EVENTS}
    for bar, following in zip(history.bars[:-1], history.bars[1:], strict=True):
        market = MarketView(timeline, timeline.decided_at(bar.day))
        titles = " ".join(arrival.document.title for arrival in market.new_documents())
        for event, word in {"office_move": "relocates", "trade_fair": "exhibit", "logo_change": "logo"}.items():
            if word in titles:
                outcomes[event].append(following.close / bar.close if moment is Moment.CLOSE else bar.close / bar.open)
    for event in ("office_move", "trade_fair", "logo_change"):
        assert mean(outcomes[event]) - 1 == pytest.approx(effects[event], abs=0.008)
    assert sum(effects.values()) == 0
    assert {document.kind for document in history.documents} == {"news", "quarterly_report", "annual_report"}
    assert (dataset.settings.fictional, dataset.warnings) == (True, [])


def test_a_folder_with_files_is_never_overwritten(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(DataError, match="never overwritten"):
        synthesize(tmp_path)


def test_twins_have_the_same_news_and_noise_with_the_opposite_effects_or_none(tmp_path):
    sessions, effects = {}, {}
    for twin in (None, "mirrored", "no-effect"):
        synthesize(folder := tmp_path / str(twin), seed=5, companies=1, days=30, twin=twin)
        assert (folder / "documents/VELQ.jsonl").read_bytes() == (tmp_path / "None/documents/VELQ.jsonl").read_bytes()
        sessions[twin] = {str(bar.day): math.log(bar.close / bar.open) for bar in Dataset(folder).bars("VELQ")}
        effects[twin] = planted_effects(folder)
    assert effects["no-effect"] == {}
    assert len(effects[None]) > 10
    for day, noise in sessions["no-effect"].items():
        effect = effects[None].get(("VELQ", day), 0)
        assert (sessions[None][day], sessions["mirrored"][day]) == pytest.approx(
            (noise + effect, noise - effect), abs=1e-5
        )


def test_a_seed_gives_the_prices_and_documents_of_release_0_1(tmp_path):
    synthesize(tmp_path, seed=1)
    content = b"".join(path.read_bytes() for path in sorted(tmp_path.glob("*/*")))
    assert hashlib.sha256(content).hexdigest() == "3b77949f9178387068a0a0e40982cf0fff48cff579966ccc839dcec48686dfb4"


@pytest.mark.parametrize("wording", ["usual", "other"])
def test_the_listed_news_comes_overnight_and_moves_the_opening_gap(tmp_path, wording):
    synthesize(tmp_path, seed=2, companies=1, days=400, wording=wording)
    history, signs = Dataset(tmp_path).history("VELQ"), plain_news(tmp_path)
    gaps = {1: [], 0: [], -1: []}
    for previous, bar in zip(history.bars[:-1], history.bars[1:], strict=True):
        gaps[signs.get(("VELQ", str(bar.day)), 0)].append(math.log(bar.open / previous.close))
    assert [mean(gaps[sign]) for sign in (1, 0, -1)] == pytest.approx([0.008, 0, -0.008], abs=0.0015)
    documents = map(json.loads, (tmp_path / "documents/VELQ.jsonl").read_text().splitlines())
    overnight = {
        (row["published_at"][:10], row.get("title")) for row in documents if row["published_at"][11:] < "13:31"
    }
    listed = json.loads((tmp_path / "truth.json").read_text())["tickers"]["VELQ"]["news"]
    assert {(news["date"], news["title"]) for news in listed} <= overnight


def test_a_dataset_that_lists_no_news_has_no_plain_news(tmp_path):
    assert plain_news(tmp_path) == {}
    (tmp_path / "truth.json").write_text(
        '{"tickers": {"VELQ": {"planted": [{"date": "2024-01-03", "effect": 0.025}]}}}'
    )
    assert (plain_news(tmp_path), planted_effects(tmp_path)) == ({}, {("VELQ", "2024-01-03"): 0.025})


def test_the_other_wording_has_the_same_prices_and_effects_and_no_title_in_common(tmp_path):
    usual, other = (synthesize_data(out=tmp_path / name, seed=4, wording=name) for name in ("usual", "other"))
    assert files(usual / "prices") == files(other / "prices")
    assert (planted_effects(usual), plain_news(usual)) == (planted_effects(other), plain_news(other))
    titles = [{document.title for document in Dataset(folder).history("VELQ").documents} for folder in (usual, other)]
    assert not any(titles[0] & titles[1])


def test_the_command_takes_a_wording_and_names_the_choices(cli):
    assert (
        json.loads(cli("data", "synth", "--out", "a", "--days", 5, "--wording", "other", "--json").out)["wording"]
        == "other"
    )
    refused = cli("data", "synth", "--out", "b", "--wording", "rare")
    assert (refused.status, "usual or other, not 'rare'" in refused.err) == (2, True)
