"""A user's instructions, indicators, features, portfolio and notes reach the one briefing, and leak nothing."""

import re
from pathlib import Path

import pytest

from memtrader import Config, ConfigError, DataError, audit_run, estimate_backtest, import_data, replay_run
from memtrader.agent.instructions import NAMED
from memtrader.llm.backend import Reply
from tests.datasets import DAYS, news, ranging, write_dataset
from tests.models import Scripted, ScriptedScorer, decision

RULES = "Buy only when the RSI is under 30.\nNever trade before results."
PRESETS = [("compact", ScriptedScorer), ("full", Scripted), ("classic", Scripted), ("classic", ScriptedScorer)]


def note(day, text, **more):
    return {"published_at": f"{day}T08:00Z", "kind": "note", "text": text, **more}


@pytest.fixture
def data(tmp_path):
    items = [news(f"{day}T12:00Z", f"Zorbex opens store {n}") for n, day in enumerate(DAYS[30:36])]
    items += [note(DAYS[2], "Zorbex depends on cobalt."), note(DAYS[33], "Avoid Zorbex until May 5, 2025.")]
    items[-2]["withdrawn_at"] = f"{DAYS[34]}T08:00Z"
    prices = {"ZRBX": ranging(DAYS[:36]), "BOLT": ranging(DAYS[:36], 1)}
    folder = write_dataset(tmp_path / "data", prices, {"ZRBX": items}, '[names]\nZRBX = "Zorbex"')
    (folder / "features").mkdir()
    (folder / "features/ZRBX.csv").write_text(f"available_at,next_results\n{DAYS[20]},{DAYS[37]}\n")
    (folder / "features/MARKET.csv").write_text(f"available_at,vix\n{DAYS[30]},17.5\n{DAYS[33]},31.25\n")
    return folder


@pytest.fixture
def run(backtest, data):
    def with_settings(tickers="ZRBX", backend=None, **settings):
        settings = {key if "." in key else f"agent.{key}": value for key, value in settings.items()}
        return backtest(tickers, data, start=DAYS[32], backend=backend or Scripted(), settings=settings)

    return with_settings


def prompt(run, n, ticker="ZRBX"):
    return run.decision(ticker, DAYS[n])["prompt"]


@pytest.mark.parametrize(("preset", "model"), PRESETS)
def test_all_that_the_user_supplies_reaches_every_preset_without_a_price_or_a_date(run, preset, model):
    made = run(backend=model(), preset=preset, instructions=RULES, indicators="rsi, sma:20, bollinger, atr")
    first, later = prompt(made, 32), prompt(made, 35)
    wanted = [RULES, "RSI", "20-day", "17.5", "5 trading days ahead", "Zorbex depends on cobalt.", "Text in quotes is"]
    assert [text for text in wanted if text not in first] == []
    assert [text in first for text in ("31.25", "Avoid", "Good news speaks", "hold on routine")] == [False] * 4
    assert [text in later for text in ("31.25", "2 trading days ahead", "Avoid", "cobalt")] == [True] * 3 + [False]
    assert re.findall(r"\b[5-9],?\d{3}\b|202\d", first) == []
    assert "unheeded" not in [notice.code for notice in made.results().notices]
    assert (audit_run(made.path).passed, replay_run(made.path).same) == (True, True)


def test_a_note_is_no_filing_and_is_masked(run):
    made = run(mask=True)
    assert "Avoid the company until [date]" in prompt(made, 35)
    assert re.findall("Zorbex|latest filing", prompt(made, 35)) == []
    assert [(m["kind"], m["pinned"]) for m in made.memories() if "Avoid" in m["text"]] == [("note", True)]


@pytest.mark.slow
def test_the_users_parts_take_no_memorys_place(run):
    def recalled(**settings):
        made = run(backend=ScriptedScorer(), write_reason=False, **settings)
        return [len(made.decision("ZRBX", day)["recalled"]) for day in DAYS[32:36]]

    assert recalled(instructions="Be careful. " * 300, prompt_tokens=950) == recalled(instructions="Be careful.")


@pytest.mark.parametrize("name", NAMED)
def test_named_instructions_replace_ours_in_both_prompts(run, name):
    short, detailed = (prompt(run(instructions=name, prompt=kind), 32) for kind in ("short", "detailed"))
    assert [other for other, each in NAMED.items() if each.short in short] == [name]
    assert [other for other, each in NAMED.items() if all(rule in detailed for rule in each.detailed)] == [name]


def test_the_contrarians_examples_follow_its_rules(run):
    text = prompt(run(instructions="Contrarian", prompt="short"), 32)
    pairs = re.findall(r'is (\w+) news\n[^\n]+\s+\[assistant\]\s+{"investment_decision": "(\w+)', text)
    assert set(pairs) == {("good", "sell"), ("bad", "buy"), ("routine", "hold")}


class Trend(Scripted):
    """It goes by the trend alone, and leans to nothing."""

    def score(self, requests):
        for request in requests:
            word = "".join(re.findall(r"(rose|fell) \S+ over 20 days", request.prompt[-1].content))
            scores = {"rose": (0, -9, -9), "fell": (-9, 0, -9), "": (-9, -9, 0)}[word]
            yield Reply(log_probabilities=scores)


def test_a_trade_that_the_trend_explains_cites_no_memory(run, data):
    backend, closes = Trend(), [row[2] for row in ranging(DAYS[:36])]
    lines = run(backend=backend, instructions="trend_following").decisions()
    sides = ["buy" if closes[n - 1] > closes[n - 21] else "sell" for n in range(32, 36)]
    assert [line["decision"]["investment_decision"] for line in lines] == sides
    assert {value for line in lines for key, value in line["decision"].items() if "index" in key} == {-1}
    grammar = backend.requests[-1].schema["properties"]["summary_reason"]["pattern"]
    assert ("over 20 days" in grammar, "under my rules" in grammar, "good for" in grammar) == (True, True, False)


@pytest.mark.slow
def test_only_a_shared_pot_is_in_the_briefing(run):
    def buying():
        return Scripted(lambda _: decision("buy"))

    both = ["ZRBX", "BOLT"]
    pooled = run(both, buying(), **{"portfolio.sizing": "equal", "portfolio.max_weight": 0.3})
    assert "The account has 100% in cash, and nothing in this stock." in prompt(pooled, 32)
    assert re.search(
        r"has 4\d% in cash, and (29|30|31)% in this stock\. It also holds BOLT \((29|30|31)%", prompt(pooled, 33)
    )
    assert (audit_run(pooled.path).passed, replay_run(pooled.path).same) == (True, True)
    assert prompt(run(both, buying()), 34) == prompt(run("ZRBX", buying()), 34)
    assert "BOLT" not in prompt(run(both, buying(), mask=True, **{"portfolio.sizing": "equal"}), 34)


def said_before(data, **settings):
    found = estimate_backtest(
        settings={"run": {"tickers": "ZRBX", "data": data, "start": DAYS[35], "warmup": 0}} | settings
    )
    return " ".join(notice.message for notice in found.notices if notice.code == "unheeded")


@pytest.mark.slow
def test_what_cannot_steer_the_agent_is_said_before_the_run(data):
    hosted = {"llm.model": "openai"}
    assert said_before(data, **hosted) == ""
    assert "set agent.instructions" in said_before(data, **hosted, **{"agent.persona": "You are a contrarian."})
    assert "volume" in said_before(data, **hosted, **{"agent.indicators": ["volume"]})
    assert "too small to act on these instructions" in said_before(data, **{"agent.instructions": RULES})
    assert "speak of rsi" in said_before(data, **hosted, **{"agent.instructions": RULES, "agent.indicators": []})
    assert "sma:36 is left out" in said_before(data, **hosted, **{"agent.indicators": ["sma:36"]})
    (data / "features/VIX.csv").write_text(f"available_at,vix\n{DAYS[30]},17.5\n")
    assert "features/VIX.csv, are not read" in said_before(data, **hosted)
    Path("own").mkdir()
    Path("own/decision.j2").write_text("{{ indicators }} Buy or sell {{ name }}?")
    lost = "will not show agent.instructions or your features or your notes."
    assert lost in said_before(data, **hosted, **{"prompts.folder": "own", "agent.instructions": RULES})


@pytest.mark.parametrize(
    ("key", "value", "says"),
    [
        ("instructions", "contrarain", "Did you mean contrarian"),
        ("instructions", "rules.txt", "your own rules in sentences"),
        ("instructions", "Buy. " * 1000, "limit is 4,000"),
        ("indicators", ["rsi", "mcad"], "macd"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(key, value, says):
    with pytest.raises(ConfigError, match=says):
        Config().with_settings({f"agent.{key}": value})


@pytest.mark.slow
def test_the_mask_covers_the_users_rules(run):
    for kind in ("short", "detailed"):
        assert "Buy the company on" in prompt(run(mask=True, prompt=kind, instructions="Buy Zorbex on dips."), 32)


def test_the_briefing_tells_of_the_limits_and_of_a_sale_that_waits(run):
    def in_and_out(request):
        return decision("sell" if "You are long" in request.text else "buy")

    limits = {"portfolio.max_positions": 1, "portfolio.min_holding_days": 2}
    made = run(["BOLT", "ZRBX"], Scripted(in_and_out), **limits)
    assert ("too young" in prompt(made, 33, "BOLT"), "no place for" in prompt(made, 33)) == (True, True)
    assert "100% in this stock, which an earlier order is about to close" in prompt(made, 34, "BOLT")
    assert "You are flat. " in prompt(made, 34, "BOLT")


def test_prices_cannot_take_the_markets_features_away(data):
    Path("vix.csv").write_text(f"date,open,close\n{DAYS[0]},17,18\n{DAYS[1]},18,19\n")
    with pytest.raises(DataError, match="available_at"):
        import_data("vix.csv", ticker="MARKET", out=data)
