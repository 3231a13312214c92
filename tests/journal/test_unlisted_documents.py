"""A strategy pays nothing for documents until it asks for one, and then the journal lists all that it has passed."""

import shutil
from pathlib import Path

import pytest

from memtrader import audit_run, mistakes, resume_run, run_backtest
from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import query

WINDOW = {"data": "data", "warmup": 0, "start": DAYS[1]}


class LateReader:
    """It asks for no document before the seventh day."""

    def decide(self, day):
        titles = [document.title for document in day.documents("ACME")] if day.date >= DAYS[6] else []
        return {"ACME": "buy" if titles == [f"Acme earnings rose {day.date}"] else "sell"}


class Blind:
    def decide(self, day):
        return {"ACME": "buy"}


@pytest.fixture(autouse=True)
def _data():
    stories = [news(f"{day}T09:00:00Z", f"Acme earnings rose {day}") for day in DAYS[1:12]]
    write_dataset(Path("data"), {"ACME": walk(DAYS[:12], 1)}, {"ACME": stories})


def listed(run):
    return query(run.path, "SELECT date, title, fate FROM documents ORDER BY date")


def test_a_strategy_that_asks_for_no_document_has_none_read(monkeypatch):
    monkeypatch.setattr("memtrader.market.view.Timeline.wanted", None)
    run = run_backtest("ACME", strategy=Blind, out="run", **WINDOW)
    assert (listed(run), run.decision("ACME", DAYS[3])["intake"]) == ([], {})
    assert audit_run("run", strategy=Blind).passed
    assert "The audit passed." in Path("run/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("stop", [3, 5, 6, 8])
def test_the_first_request_brings_only_that_days_news_wherever_the_run_was_resumed(stop):
    run_backtest("ACME", strategy=LateReader, out="run", end=DAYS[stop], **WINDOW)
    run = resume_run("run", strategy=LateReader, end=DAYS[11])
    assert [line["decision"]["investment_decision"] for line in run.decisions()] == ["sell"] * 5 + ["buy"] * 6
    fates = ["unread"] * 5 + ["read"] * 6
    assert listed(run) == [(str(d), f"Acme earnings rose {d}", f) for d, f in zip(DAYS[1:12], fates, strict=True)]
    assert run.decision("ACME", DAYS[2])["intake"] == {"arrived": 1, "late": 0}
    assert audit_run("run", strategy=LateReader, days=4).passed


def test_mistakes_reads_the_news_from_the_dataset_and_says_so_if_that_is_gone():
    run = run_backtest("ACME", strategy=Blind, out="run", **WINDOW)
    assert [(g["name"], g["count"]) for g in mistakes(run).to_dict()["groups"] if g["by"] == "news"] == [
        ("results", 10)
    ]
    shutil.rmtree("data")
    found = mistakes(run).to_dict()
    assert "news" not in {group["by"] for group in found["groups"]}
    assert "not grouped by their news" in found["warnings"][0]
