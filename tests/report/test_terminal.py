import io
import json
import re
import shutil

import pytest
from rich.cells import cell_len
from rich.console import Console

from memtrader import compare_runs, open_run, write_report
from memtrader.report.views import LogView
from tests.datasets import DAYS, news, walk, write_dataset
from tests.hostile import SPELLED_OUT
from tests.models import Scripted, ScriptedScorer, decision


@pytest.fixture
def printed(cli):
    return lambda *arguments: [json.loads(line) for line in cli(*arguments, "--json").out.splitlines()]


@pytest.mark.slow
def test_the_log_s_filters_combine(printed, eventful):
    every = printed("log", eventful.path)
    wanted = [
        line
        for line in every
        if line["ticker"] == "BOLT" and str(DAYS[5]) <= line["date"] <= str(DAYS[28])
        if line["decision"]["investment_decision"] == "sell" and line["outcome"]["return"] > 0
    ]
    filters = ["--ticker", "bolt", "--start", DAYS[5], "--end", DAYS[28], "--action", "SELL", "--wrong"]
    assert printed("log", eventful.path, *filters) == wanted != []
    assert [(line["date"], line["ticker"]) for line in printed("log", eventful.path, "--failed")] == [
        (str(DAYS[7]), "ACME")
    ]


@pytest.mark.parametrize("width", [60, 80, 140])
def test_the_log_fits_the_terminal_and_loses_no_word(market, backtest, width):
    reason = "Orders rose\tagain. " * 9 + "受注が増えた" * 20
    lines = backtest("VELQ", market, end="2024-01-03", backend=Scripted(lambda _: decision(reason=reason))).decisions()
    console = Console(width=width, file=io.StringIO())
    console.print(LogView(lines))
    shown = console.file.getvalue()
    assert max(map(cell_len, shown.splitlines())) <= width
    assert "".join(shown.split()).count("".join(reason.split())) == 2
    assert re.findall(r"^(\S+) +VELQ +buy ", shown, re.MULTILINE) == ["2024-01-02", "2024-01-03"]


def test_a_memory_s_whole_life_can_be_read_after_it_is_forgotten(printed, cli, tmp_path, backtest):
    rows = [(day, *[101 if n in (1, 2, 3) else 100] * 2) for n, day in enumerate(DAYS[:9])]
    items = [news(f"{DAYS[0]}T12:00:00Z", "Acme wins an order")]
    data = write_dataset(tmp_path / "data", {"ACME": rows}, {"ACME": items})
    replies = iter([decision(short=1), *[decision("hold")] * 2, decision(middle=1), *[decision("hold")] * 5])
    settings = {"memory.short.move_at": 55, "memory.middle.decay": 0.5}
    run = backtest("ACME", data, backend=Scripted(lambda _: next(replies)), settings=settings)
    (memory,) = printed("memory", run.path, "ACME", 1)
    assert [
        (list(map(str, DAYS)).index(e["date"]), e["event"], e["layer"], round(100 * e["importance"], 2))
        for e in memory["life"]
    ] == [
        (0, "born", "short", 50),
        (0, "cited", "short", 50),
        (1, "recalled", "short", 45),
        (2, "rewarded", "short", 50 * 0.9**2 + 15),
        (2, "moved", "middle", 55.5),
        (2, "recalled", "middle", 55.5),
        (3, "cited", "middle", 27.75),
        (4, "recalled", "middle", 13.88),
        (5, "penalized", "middle", 0),
        (5, "forgotten", "middle", 0),
    ]
    assert (memory["alive"], memory["times_recalled"], memory["times_cited"]) == (False, 5, 2)
    assert f"for the decision of {DAYS[3]}" in cli("memory", run.path, "ACME", 1).out
    (then,) = printed("memory", run.path, "--as-of", DAYS[3], "--layer", "middle")
    assert (then["id"], then["alive"], then["age"], then["importance"]) == (1, True, 3, pytest.approx(0.2775))
    assert [len(printed("memory", run.path, "--layer", "middle", *more)) for more in ([], ["--forgotten"])] == [0, 1]


@pytest.mark.usefixtures("classic")
def test_each_document_s_fate_and_each_memory_s_source_can_be_read(cli, tmp_path, backtest):
    titles = ["Acme EPS $2 beats", "UPDATE: Acme EPS $2 beats", "Ten stocks to watch", "<br>"]
    documents = [news(f"{DAYS[0]}T0{n}:00:00+00:00", title) for n, title in enumerate(titles)]
    documents += [
        news("2019-01-02", "Old", kind="10-K"),
        news("2025-02-03", "", kind="10-Q", text="Sales rose. " * 150),
    ]
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:1])}, {"ACME": documents})
    run = backtest("ACME", data, settings={"intake.max_news": 1})
    assert [(d["fate"], d["memory"]) for d in run.decision("ACME", DAYS[0])["documents"]] == [
        *[("too_old", None), ("summarized", 1), ("kept", 2)],
        *[("duplicate", None), ("over_cap", None), ("empty", None)],
    ]
    assert [(m["published_at"], m["summarized"]) for m in run.memories()] == [
        (documents[0]["published_at"], False),
        ("2025-02-03", True),
    ]
    assert "over cap: Ten stocks to watch" in cli("show", run.path, "ACME", DAYS[0]).out
    assert "A model's summary of a document published 2025-02-03" in cli("memory", run.path, 1).out


def test_memories_as_of_a_day_are_those_that_the_agent_had(eventful):
    for day in DAYS[2:32:5]:
        then = {memory["id"]: memory for memory in eventful.memories("ACME", as_of=day)}
        assert max(memory["date"] for memory in then.values()) == str(day)
        for recalled in eventful.decision("ACME", day)["recalled"]:
            assert [then[recalled["id"]][key] for key in ("layer", "age")] == [recalled["layer"], recalled["age"]]
            assert then[recalled["id"]]["importance"] == pytest.approx(recalled["importance"])


def test_a_search_finds_by_meaning_and_within_its_filters(printed, eventful):
    search = ["memory", eventful.path, "--search", "faulty motors are taken back", "--limit", 4]
    found = printed(*search)
    assert (len(found), all("recalls its engines" in memory["text"] for memory in found)) == (4, True)
    early = printed(*search, "--as-of", DAYS[2])
    assert [memory["text"] for memory in early][:1] == ["Acme recalls its engines, number 0"]
    assert max(memory["date"] for memory in early) <= str(DAYS[2])


@pytest.mark.slow
def test_every_view_works_while_a_run_is_being_written(market, backtest, tmp_path, monkeypatch):
    other, seen = backtest("VELQ", market), {}

    def look(progress):
        if progress.done == 12:
            run = open_run(tmp_path / "run")
            with monkeypatch.context() as patch:
                patch.delattr("chromadb.PersistentClient")  # Only the writer may open Chroma.
                seen["found"] = run.memories(search="a contract is won")
            seen["page"] = write_report(run, tmp_path / "early")[0].read_text(encoding="utf-8")
            seen["compared"] = compare_runs(run, other)

    run = backtest("VELQ", market, out=tmp_path / "run", progress=look)
    assert seen["found"] == run.memories(search="a contract is won", as_of="2024-01-18") != []
    assert "The run is not finished: it has reached 2024-01-18, and ends" in seen["page"]
    assert (seen["compared"].shared_decisions, "different days" in seen["compared"].warnings[0]) == (12, True)


def test_compare_gives_the_figures_the_differences_and_the_disagreements(cli, printed, market, backtest):
    def buying(except_on):
        count = iter(range(99))
        return Scripted(lambda _: decision("sell" if next(count) in except_on else "buy"))

    one = backtest("VELQ", market, end="2024-01-09", backend=buying([]))
    two = backtest("VELQ", market, end="2024-01-09", backend=buying([1, 4]), settings={"memory.short.top_k": 5})
    (found,) = printed("compare", one.path, two.path)
    assert (found["differences"], found["shared_decisions"], found["warnings"]) == (
        {"memory.short.top_k": [4, 5]},
        6,
        [],
    )
    assert [(day["date"], day["actions"]) for day in found["disagreements"]] == [
        ("2024-01-03", ["buy", "sell"]),
        ("2024-01-08", ["buy", "sell"]),
    ]
    assert found["results"] == [one.results().to_dict(), two.results().to_dict()]
    out = cli("compare", one.path, two.path, "--limit", 1).out
    assert [words in out for words in ("disagree on 2 of the 6", "2024-01-03", "2024-01-08")] == [True, True, False]


@pytest.mark.slow
def test_compare_warns_of_another_mode_intake_or_documents(market, backtest, tmp_path):
    edited = shutil.copytree(market, tmp_path / "edited")
    with (edited / "documents/VELQ.jsonl").open("a") as file:
        file.write(json.dumps(news("2024-01-04T12:00:00Z", "Something else")))
    plain = backtest("VELQ", market, end="2024-01-05")
    other = Scripted()
    other.identity = lambda: {"model": "other"}
    for data, arguments, warning in (
        (market, {"backend": ScriptedScorer()}, "different modes (generate, calibrated)"),
        (market, {"settings": {"intake.max_news": 1}}, "intake differs (intake.max_news)"),
        (market, {"backend": other}, "intake differs (its model)"),
        (edited, {}, "different documents on 1 shared day(s), first 2024-01-04"),
    ):
        assert warning in compare_runs(plain, backtest("VELQ", data, end="2024-01-05", **arguments)).warnings[0]


def test_hostile_text_stays_text_in_every_view(cli, eventful, tmp_path, backtest, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    hostile = next(
        memory for memory in eventful.memories(forgotten=True) if "owned" in memory["text"] and memory["kind"] == "news"
    )
    odd = backtest(
        "ACME", eventful.config.run.data, end=DAYS[3], settings={"agent.persona": SPELLED_OUT}, out=tmp_path / "[b]\x1b"
    )
    for arguments in (
        ["log", eventful.path],
        ["show", eventful.path, "ACME", DAYS[7]],
        ["memory", eventful.path, "--forgotten"],
        ["memory", eventful.path, "ACME", hostile["id"]],
        ["compare", eventful.path, odd.path],
    ):
        ran = cli(*arguments)
        assert (ran.status, "[bold red]shout[/] [link=x] :smile:" in ran.out, "\x1b" in ran.out + ran.err) == (
            0,
            True,
            False,
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["log", "--action", "long"], "one of buy, sell, hold, failed"),
        (["log", "--start", "2025-04-01", "--end", "2025-03-01"], "after the end"),
        (["log", "--ticker", "TSLA"], "only ACME, BOLT"),
        (["memory", "--layer", "deep"], "one of short, middle, long, reflection"),
        (["memory", "--as-of", "March"], "not a date"),
        (["memory", "ACME", 9999], "Its ids run from 1 to"),
        (["memory", "--search", " "], "is empty"),
        (["memory", "--limit", 0], "at least 1"),
        (["compare"], "at least two runs"),
    ],
)
def test_a_mistake_gets_one_line(cli, eventful, arguments, message):
    ran = cli(arguments[0], eventful.path, *arguments[1:])
    assert (ran.status, ran.err.count("\n"), message in ran.err) == (2, 1, True)


def test_a_run_with_no_memories_says_so(cli, tmp_path, backtest):
    run = backtest("ACME", write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:1])}))
    assert [cli("memory", run.path, *more).out for more in ([], ["--search", "any"])] == ["No memory matches.\n"] * 2
