import json
from pathlib import Path

import pytest

from memtrader import Config, Reply, audit_run
from memtrader.config.presets import with_preset
from memtrader.journal.decisions import action, cited
from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import PROMPT, query
from tests.models import Scripted, ScriptedScorer, decision

NAMES = 'benchmark = "IDX"\n[names]\nACME = "Acme"\n'
FILING = {"published_at": "2025-02-20T21:00Z", "kind": "quarterly_report", "text": "Revenue rose 12% to $840 million."}


@pytest.mark.parametrize(
    ("settings", "backend", "preset"),
    [
        ({}, None, "compact"),
        ({"llm.model": "openai:any"}, None, "full"),
        ({"llm.model": "openai:any", "agent.mode": "calibrated"}, None, "compact"),
        ({"agent.mode": "generate"}, None, "full"),
        ({}, Scripted(), "full"),
        ({}, ScriptedScorer(), "compact"),
        ({"prompts.folder": "mine"}, None, "classic"),
        ({"prompts.folder": "mine", "agent.preset": "full"}, None, "full"),
    ],
)
def test_the_preset_follows_the_mode_unless_it_is_set(settings, backend, preset):
    assert with_preset(Config().with_settings(settings), backend).agent.preset == preset


def test_a_key_that_is_set_beats_the_preset_even_at_the_classic_value():
    config = with_preset(Config().with_settings({"intake.max_news": 8, "memory.short.decay": 0.5}))
    assert (config.intake.max_news, config.memory.short.decay, config.memory.short.top_k) == (8, 0.5, 1)
    assert "granite" in config.llm.model
    assert "SmolLM2-360M" in with_preset(Config().with_settings({"agent.preset": "classic"})).llm.model


def test_own_templates_get_the_classic_agent_with_a_notice_and_the_run_names_it(market, backtest):
    Path("mine").mkdir()
    Path("mine/situation.j2").write_text("{{ headlines }}")
    run = backtest("VELQ", market, end="2024-01-03", settings={"prompts.folder": "mine"})
    assert 'preset = "classic"' in (run.path / "config.toml").read_text()
    assert "preset" in [notice.code for notice in run.results().notices]


@pytest.fixture
def data(tmp_path):
    items = [FILING, news(f"{DAYS[2]}T12:05Z", "Acme wins a large order", sentiment="positive")]
    items += [news(f"{DAYS[3]}T12:05Z", "Acme loses a lawsuit", sentiment="negative")]
    documents = {"ACME": items, "MARKET": [news(f"{DAYS[2]}T11:00Z", "Rates are cut")]}
    folder = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:66]), "IDX": walk(DAYS[:66], 1)}, documents, NAMES)
    (folder / "features").mkdir()
    (folder / "features/ACME.csv").write_text(f"available_at,pe\n{DAYS[0]},41.5\n{DAYS[2]},39.25\n")
    return folder


def test_the_full_briefing_has_rules_hours_the_market_features_and_the_gain(data, backtest):
    run = backtest("ACME", data, end=DAYS[4], backend=Scripted(lambda _: decision("buy")))
    prompt, bars = run.decision("ACME", DAYS[2])["prompt"], walk(DAYS[:2])
    for part in ("A trade costs 0.05%", "07:05, 2 h ago, positive", "Rates are cut", '"pe": 41.5', "The market "):
        assert part in prompt
    assert f"long, with {bars[1][2] / bars[0][1] - 1:+.1%} since entry" in prompt
    assert ("39.25" in prompt, "[assistant]" in prompt) == (False, False)
    assert len({json.loads(text)[0]["content"] for (text,) in query(run.path, f"SELECT {PROMPT} FROM days")}) == 1
    assert audit_run(run.path, days=3).passed


@pytest.mark.parametrize("model", [Scripted, ScriptedScorer])
def test_a_filing_stays_in_the_prompt_for_its_quarter_however_its_citations_fare(data, backtest, model):
    run = backtest("ACME", data, backend=model(lambda _: decision("buy", middle=1)))
    assert query(run.path, "SELECT count(*) FROM days WHERE prompt LIKE '%$840 million%'") == [(66,)]


@pytest.mark.parametrize(("first", "then", "change"), [("buy", "hold", 1), ("sell", "hold", 0), ("buy", "sell", -1)])
def test_feedback_follows_what_the_position_earned_up_to_the_next_fill(tmp_path, backtest, first, then, change):
    # On the second day the stock falls by the close, and has risen by the next open.
    bars = [(DAYS[0], 100, 100), (DAYS[1], 100, 95), (DAYS[2], 110, 110), (DAYS[3], 110, 110)]
    index = [(DAYS[0], 50, 50), (DAYS[1], 50, 50), (DAYS[2], 51, 51), (DAYS[3], 51, 51)]
    items = {"ACME": [news(f"{DAYS[1]}T12:00Z", "Acme moves")]}
    data = write_dataset(tmp_path / "data", {"ACME": bars, "IDX": index}, items, NAMES)
    replies = iter([decision(first), decision(then, short=1), decision("hold"), decision("hold")])
    run = backtest("ACME", data, backend=Scripted(lambda _: next(replies)))
    outcome = run.decision("ACME", DAYS[1])["outcome"]
    assert [outcome[key] for key in ("return", "earned", "market")] == pytest.approx([-0.05, 0.1 * (change > 0), 0.02])
    assert (outcome["right"], outcome["settled_on"]) == (True if then == "sell" else None, str(DAYS[3]))
    feedback = query(run.path, "SELECT change FROM memory_events WHERE change IN ('rewarded', 'penalized')")
    assert feedback == {1: [("rewarded",)], 0: [], -1: [("penalized",)]}[change]


def test_good_news_of_another_company_tips_no_balance_and_is_gone_the_next_day(tmp_path, backtest):
    items = {"ACME": [news(f"{DAYS[0]}T12:00Z", "Halden Foods wins a large order", sentiment="positive")]}
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:2]), "IDX": walk(DAYS[:2])}, items, NAMES)
    run = backtest("ACME", data, backend=ScriptedScorer())
    first, second = (run.decision("ACME", day)["prompt"].rpartition("[user]")[2] for day in DAYS[:2])
    assert ("Halden" in first + second, first.endswith("On balance: neutral")) == (False, True)
    full = backtest("ACME", data)
    assert "about others:\n[1]" in full.decision("ACME", DAYS[0])["prompt"]
    assert "Halden" not in full.decision("ACME", DAYS[1])["prompt"]


def test_the_mask_hides_other_spellings_aliases_and_a_features_heading(tmp_path, backtest):
    titles = ["BriskHalden wins an order", "Zephyr opens a shop", "Halden names a chief"]
    items = {"ACME": [news(f"{DAYS[1]}T12:00Z", title) for title in titles]}
    settings = '[names]\nACME = "Brisk Halden Corp."\n[aliases]\nACME = ["Zephyr"]'
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:2])}, items, settings)
    (data / "features").mkdir()
    (data / "features/ACME.csv").write_text(f"available_at,acme_units,net_debt\n{DAYS[0]},7,812345678900\n")
    assert "about others" not in backtest("ACME", data).decision("ACME", DAYS[1])["prompt"].partition("[user]")[2]
    prompt = backtest("ACME", data, settings={"agent.mask": True}).decision("ACME", DAYS[1])["prompt"]
    assert [word for word in ("brisk", "halden", "zephyr", "acme") if word in prompt.lower()] == []
    assert '"net_debt": 812345678900' in prompt


def test_one_result_outweighs_two_kind_words_about_nothing_much(tmp_path, backtest):
    titles = {
        "Acme's quarterly profit falls 20% to $90 million, missing estimates": "negative",
        "Acme is praised for its new website": "positive",
        "Acme sponsors a science fair": "positive",
    }
    items = {"ACME": [news(f"{DAYS[0]}T12:00Z", title, sentiment=label) for title, label in titles.items()]}
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:1]), "IDX": walk(DAYS[:1])}, items, NAMES)
    prompt = backtest("ACME", data, backend=ScriptedScorer()).decision("ACME", DAYS[0])["prompt"]
    assert (all(title in prompt for title in titles), prompt.endswith("On balance: bearish")) == (True, True)


def test_a_reason_that_the_limit_cut_off_ends_with_its_last_whole_sentence(data, backtest):
    reply = decision("buy", ("Orders rose. " + "And then " * 50)[:400])
    run = backtest("ACME", data, end=DAYS[0], backend=Scripted(lambda _: reply))
    assert run.decisions()[0]["decision"]["summary_reason"] == "Orders rose."


class Bull(ScriptedScorer):
    """Buys whatever it is shown about this stock's first days."""

    def score(self, requests):
        for request in requests:
            is_real = "$840" in request.prompt[-1].content
            yield Reply(log_probabilities=(-0.1 if is_real else -3, -3, -3))


def test_a_reason_by_code_cites_only_what_speaks_for_the_action_and_admits_the_rest(data, backtest, cli):
    run = backtest("ACME", data, end=DAYS[3], backend=Bull())
    _, quiet, good, bad = lines = run.decisions()
    assert {(action(line), line["reason_by"]) for line in lines} == {("buy", "code")}
    reasons = [line["decision"]["summary_reason"] for line in (good, bad)]
    assert reasons[0] == """Buy, because today's news reads as positive: "Acme wins a large order"."""
    assert reasons[1].startswith("Buy, by the model's own reading")
    assert reasons[1].endswith("""Against it, today's news reads as negative: "Acme loses a lawsuit".""")
    assert (cited(quiet), len(cited(good)), cited(bad)) == ([], 1, [])
    assert "put together by code" in cli("log", run.path).out
