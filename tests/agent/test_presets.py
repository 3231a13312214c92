import json
import re
from pathlib import Path

import pytest

from memtrader import Config, audit_run
from memtrader.config.presets import PRESETS, with_preset
from memtrader.prompts import Templates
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
        ({"prompts.folder": "mine"}, None, "compact"),
        ({"agent.preset": "full"}, None, "full"),
    ],
)
def test_the_preset_follows_the_mode_unless_it_is_set(settings, backend, preset):
    assert with_preset(Config().with_settings(settings), backend).agent.preset == preset


def test_a_key_that_is_set_beats_the_preset_even_at_its_default_value():
    settings = {"agent.preset": "full", "intake.long_tokens": Config().intake.long_tokens, "memory.short.decay": 0.5}
    config = with_preset(Config().with_settings(settings))
    assert (config.intake.long_tokens, config.memory.short.decay, config.memory.short.top_k) == (70, 0.5, 4)


def test_the_sections_own_defaults_are_the_compact_preset():
    config = Config().with_settings({"llm.model": "transformers:some/model"})
    assert with_preset(config).settings() == config.settings() | {"agent.preset": "compact"}


def test_smollm3_reads_links_while_the_default_model_labels_and_the_default_model_reads_none():
    large = with_preset(Config().with_settings({"llm.model": "transformers:HuggingFaceTB/SmolLM3-3B"}))
    assert (large.intake_llm.model, large.agent.read_links, large.agent.post_mortems) == (
        Config().llm.model,
        True,
        True,
    )
    assert not with_preset(Config()).agent.read_links
    assert with_preset(Config().with_settings({"agent.read_links": True})).agent.read_links


def test_the_removed_feedback_key_is_refused_with_what_took_its_place(market, cli):
    ran = cli("backtest", "VELQ", "--data", market, "--set", "agent.feedback=earned")
    assert (ran.status, Path("runs").exists()) == (2, False)
    assert re.search(r"agent\.feedback is no longer a setting.*agent\.horizon\. Delete it", " ".join(ran.err.split()))


@pytest.mark.parametrize("model", [Scripted, ScriptedScorer])
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_shows_all_four_layers_through_chroma_and_states_no_balance(
    market, backtest, chroma_queries, preset, model
):
    settings = {"agent.preset": preset, "memory.feedback": 0}  # Random citations could use up a layer's only memory.
    run = backtest("VELQ", market, end="2024-01-12", backend=model(), settings=settings)
    day = run.decision("VELQ", "2024-01-12")
    briefing = " ".join(day["prompt"].rpartition("[user]")[2].replace('"', "'").split())
    shown = [m for m in day["recalled"] if m["text"].replace('"', "'")[:60] in briefing and not m["reserved"]]
    assert {memory["layer"] for memory in shown} == {"short", "middle", "long", "reflection"}
    assert len(chroma_queries) >= len(run.decisions()) == 9
    requests = " ".join(request for (request,) in query(run.path, "SELECT request FROM exchanges"))
    assert re.findall("on balance|bullish|bearish|no reason to trade", requests, re.I) == []


def test_no_built_in_template_uses_the_balance():
    assert [name for name, source in Templates().files().items() if "balance" in source.lower()] == []


def with_balance():
    """Return the settings for a user's decision template that shows only the balance and today's texts."""
    Path("mine").mkdir()
    Path("mine/decision.j2").write_text("{{ today | map(attribute='text') | join('; ') }} On balance: {{ balance }}")
    return {"prompts.folder": "mine"}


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


@pytest.mark.slow
@pytest.mark.parametrize("model", [Scripted(lambda _: decision("buy", middle=1)), ScriptedScorer()])
def test_a_filing_stays_in_the_prompt_for_its_quarter_however_its_citations_fare(data, backtest, model):
    run = backtest("ACME", data, backend=model)
    assert query(run.path, "SELECT count(*) FROM days WHERE prompt LIKE '%$840 million%'") == [(66,)]


@pytest.mark.slow
def test_good_news_of_another_company_tips_no_balance_and_is_gone_the_next_day(tmp_path, backtest):
    items = {"ACME": [news(f"{DAYS[0]}T12:00Z", "Halden Foods wins a large order", sentiment="positive")]}
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:2]), "IDX": walk(DAYS[:2])}, items, NAMES)
    run = backtest("ACME", data, backend=ScriptedScorer())
    first, second = (run.decision("ACME", day)["prompt"].rpartition("[user]")[2] for day in DAYS[:2])
    assert ("Halden" in first + second, first.endswith("Today: no news.")) == (False, True)
    own = backtest("ACME", data, settings=with_balance()).decision("ACME", DAYS[0])["prompt"]
    assert own.endswith("Halden Foods wins a large order On balance: neutral")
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


def test_in_a_users_balance_one_result_outweighs_two_trivial_good_items(tmp_path, backtest):
    titles = {
        "Acme's quarterly profit falls 20% to $90 million, missing estimates": "negative",
        "Acme is praised for its new website": "positive",
        "Acme sponsors a science fair": "positive",
    }
    items = {"ACME": [news(f"{DAYS[0]}T12:00Z", title, sentiment=label) for title, label in titles.items()]}
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:1]), "IDX": walk(DAYS[:1])}, items, NAMES)
    prompt = backtest("ACME", data, backend=ScriptedScorer(), settings=with_balance()).decision("ACME", DAYS[0])[
        "prompt"
    ]
    assert (all(title in prompt for title in titles), prompt.endswith("On balance: negative")) == (True, True)


def test_a_reason_that_the_limit_cut_off_ends_with_its_last_whole_sentence(data, backtest):
    reply = decision("buy", ("Orders rose. " + "And then " * 50)[:400])
    run = backtest("ACME", data, end=DAYS[0], backend=Scripted(lambda _: reply))
    assert run.decisions()[0]["decision"]["summary_reason"] == "Orders rose."
