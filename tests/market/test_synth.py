import json
import math
from statistics import mean

import pytest

from memtrader import DataError
from memtrader.market.dataset import Dataset
from memtrader.market.synth import planted_effects, synthesize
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
