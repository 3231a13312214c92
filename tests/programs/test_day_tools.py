"""What each tool answers, and that none can tell two futures apart."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memtrader import Config
from memtrader.engine.loop import Engine
from memtrader.engine.plan import make_plan
from memtrader.journal.recorder import empty_start
from memtrader.llm.session import ModelSession
from memtrader.programs.day_tools import DayTools
from memtrader.programs.toolbox import ToolRequest, call, schema_of, tools_of
from tests.datasets import DAYS, news, walk, write_dataset

TODAY = 20


def market(folder, future):
    """Write a dataset in which everything from today's decision on depends on `future`, even its length."""
    end, later = TODAY + 3 + future, DAYS[TODAY : TODAY + 2 + future]
    prices = {
        t: walk(DAYS[:TODAY], seed) + walk(DAYS[TODAY:end], 9 * future + seed)
        for seed, t in enumerate(["ACME", "BOLT", "SPY"])
    }
    past = [
        news(f"{day}T11:{n:02}:00Z", f"Acme opens plant {n}", text=f"It said so on {day}.")
        for n, day in enumerate(DAYS[: TODAY + 1])
    ]
    past += [
        news(DAYS[3], "Acme recalls faulty brakes"),
        news(DAYS[1], "Report", kind="10-K", text="Acme makes brakes. " * 400),
    ]
    coming = [
        news(f"{day}T13:0{1 + future}:00Z", f"Future {future}", kind=kind)
        for day in later
        for kind in ("news", "8-K", "note")
    ]
    documents = {"ACME": past + coming, "MARKET": [news(f"{DAYS[TODAY]}T02:00:00Z", "Rates fall"), *coming[::3]]}
    write_dataset(folder, prices, documents, 'benchmark = "SPY"\n[names]\nACME = "Acme"')
    for part, header in (("features", "pe,mood"), ("fundamentals", "quarter_revenue_millions,net_margin")):
        rows = [
            f"{DAYS[2]},30,0.1",
            f"{DAYS[9]},31,0.2",
            *(f"{day},{future + 50},{'glum' if future and part == 'features' else ''}" for day in later),
        ]
        (folder / part).mkdir()
        (folder / part / "ACME.csv").write_text("\n".join([f"available_at,{header}", *rows]))
    return folder


class Asking:
    def __init__(self, config, requests):
        self.config, self.requests = config, requests

    def decide(self, day):
        tools = DayTools(day, self.config.agent, {})
        self.answers = [call(tools, ToolRequest(*request)) for request in self.requests]
        return {}


@pytest.fixture
def ask():
    """A function that makes calls on today's decision, in a run that began three days before."""
    chosen = {"run.tickers": "ACME BOLT", "run.start": DAYS[TODAY - 3], "run.warmup": 0, "run.strategy": "mcp"}
    configs = [Config().with_settings(chosen | {"run.data": market(Path(f"data{n}"), n)}) for n in range(2)]
    plans = list(map(make_plan, configs))

    def answers(requests, future=0, mask=False):
        config = configs[future].with_settings({"agent.mask": mask})
        engine = Engine(plans[future], config, asking := Asking(config, []), models, empty_start(config))
        for step in engine.steps[:4]:
            asking.requests = requests if step.day == DAYS[TODAY] else []
            engine.run(step)
        return asking.answers

    with ModelSession(configs[0].models()) as models:
        yield answers


ANYTHING = (
    st.none()
    | st.booleans()
    | st.integers(-3, 10**6)
    | st.floats()
    | st.text(max_size=5)
    | st.just(str(DAYS[TODAY + 1]))
)
NAMES = st.sampled_from(["ACME", "ACME", "bolt", "SPY", "STOCK1", "STOCK1", "INDEX"])
USUAL = {
    "ticker": NAMES,
    "query": st.sampled_from(["future", "brakes", "plant"]),
    "text": st.sampled_from(["A note", "Another"]),
    "layer": st.sampled_from(["short", "long"]),
    "names": st.lists(st.sampled_from(["rsi", "rsi:3", "sma:5", "macd", "atr"]), max_size=3),
    "ids": st.lists(st.integers(0, 3), max_size=2),
    "right": st.booleans(),
    "decisions": st.dictionaries(NAMES, st.sampled_from(["buy", "sell"])),
}


def arguments_of(tool):
    schema = schema_of(tool)
    values = {name: USUAL.get(name, st.integers(1, 3) | st.integers(1, 4000)) for name in schema["properties"]}
    required = {name: values.pop(name) for name in schema.get("required", ())}
    spoiled = st.dictionaries(st.sampled_from([*schema["properties"], "date"]), ANYTHING, max_size=1)
    return st.builds(dict.__or__, st.fixed_dictionaries(required, optional=values), st.just({}) | spoiled)


@pytest.mark.slow
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.tuples(*(st.tuples(st.just(name), arguments_of(tool)) for name, tool in tools_of(DayTools).items())),
    st.booleans(),
)
def test_every_tool_answers_alike_under_two_futures(ask, requests, mask):
    assert ask(requests, 0, mask) == ask(requests, 1, mask)


def results(ask, *requests, mask=False):
    return [json.loads(answer.text) for answer in ask(requests, mask=mask)]


def test_the_tools_give_what_is_known_at_the_decision(ask):
    acme, (day, opening, close) = {"ticker": "acme"}, walk(DAYS[:TODAY])[-1]
    prices, today, found, filings, page, features, reports = results(
        ask,
        ("get_prices", acme | {"days": 1}),
        ("get_news", acme),
        ("search_news", acme | {"query": "defective car parts", "limit": 1}),
        ("get_filings", acme),
        ("read_filing", acme | {"id": 1, "page": 2}),
        ("get_features", acme),
        ("get_fundamentals", acme),
    )
    assert prices["bars"] == [
        {"date": str(day), "open": opening, "high": None, "low": None, "close": close, "volume": None}
    ]
    assert [[item["title"] for item in today[key]] for key in ("news", "market_news")] == [
        ["Acme opens plant 20"],
        ["Rates fall"],
    ]
    assert [item["title"] for item in found["news"]] == ["Acme recalls faulty brakes"]
    assert [(each["id"], each["kind"], each["is_new"]) for each in filings["filings"]] == [(1, "annual_report", False)]
    assert page == {"text": ("Acme makes brakes. " * 400).strip()[6000:], "pages": 2}
    assert [(each["name"], each["value"]) for each in features["features"]] == [("pe", 31), ("mood", 0.2)]
    assert [(each["quarter_revenue_millions"], each["net_margin"]) for each in reports["reports"]] == [
        (31, 0.2),
        (30, 0.1),
    ]


def test_under_the_mask_no_answer_has_a_name_a_date_or_a_price_level(ask):
    needed = {
        "ticker": "STOCK1",
        "query": "plant",
        "id": 1,
        "text": "A note",
        "ids": [],
        "right": True,
        "decisions": {"STOCK2": "buy"},
    }
    requests = [
        (name, {key: needed[key] for key in schema_of(tool).get("required", ())})
        for name, tool in tools_of(DayTools).items()
    ]
    answers = ask([*requests, ("get_prices", {"ticker": "OTHER"})], mask=True)
    assert [answer.is_error for answer in answers] == [False] * len(requests) + [True]
    assert not [word for word in ("acme", "bolt", "spy", "2025", "millions") if word in str(answers).lower()]
    assert json.loads(answers[1].text)["bars"][-1]["close"] == 100
