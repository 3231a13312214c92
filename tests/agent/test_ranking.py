"""Intake by meaning, with the real embedder."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from memtrader import Config, Reply
from memtrader.agent.config import IntakeConfig
from memtrader.agent.intake import Intake
from memtrader.agent.intake_records import DocumentBatch
from memtrader.llm.session import ModelSession
from memtrader.market.documents import Document, Kind
from memtrader.market.view import Arrival
from tests.models import Scripted

NOW = datetime(2025, 3, 4, 14, tzinfo=UTC)


class Labeller(Scripted):
    """Reads a refusal as bad news, and all else as neutral."""

    def generate(self, requests):
        for request in requests:
            self.requests.append(request)
            items = request.prompt[-1].content.splitlines()[1:]
            labels = {str(n): "negative" if "turns down" in item else "neutral" for n, item in enumerate(items, 1)}
            yield Reply(json.dumps(labels))


@pytest.fixture
def take():
    def run(*documents, backend=None, name="Walter Brisk Corp.", **config):
        with ModelSession(Config().models(), backend or Labeller()) as models:
            settings = IntakeConfig(ranking="meaning", label_together=True, summarize=False, **config)
            intake = Intake(settings, models.templates, models.embedder, *[models.client()] * 2)
            arrivals = [Arrival(item(d) if isinstance(d, str) else d, 0) for d in documents]
            return intake.take([DocumentBatch("WBRK", name, arrivals, NOW)])[0]

    return run


def item(title, hours_ago=2, text="", kind=Kind.NEWS):
    return Document(NOW - timedelta(hours=hours_ago), kind, title, text)


def ranked(result):
    return [item.text for item in sorted(result.items, key=lambda item: item.rank)]


def test_results_beat_their_preview_and_another_companys_results_sink(take):
    results = "Brisk earned $1.31 a share last quarter as revenue climbed to $2.2 billion, ahead of estimates"
    preview = "Brisk is due to report earnings tonight, and analysts look for $1.20 a share on revenue of $2.1 billion"
    other = "Halden Q1 EPS $0.90 beats $0.80 estimate, sales $3.1B beat $3.0B estimate"
    assert ranked(take(other, preview, item(results, hours_ago=15))) == [results, preview, other]


def test_only_an_item_that_names_others_and_not_the_company_is_marked_as_theirs(take):
    headlines = ["Halden beats estimates", "Halden sues Brisk", "WBRK hires a lawyer", "Quarterly profit rose"]
    assert [item.is_about_others for item in take(*headlines).items] == [True, False, False, False]
    assert not any(item.is_about_others for item in take(*headlines, name="WBRK").items)
    assert not take("Merger talks begin").items[0].is_about_others


def test_of_two_like_items_the_newer_leads_whichever_is_listed_first(take):
    one, other = "Brisk lifts its sales outlook by 4%", "Brisk lifts its sales outlook by 6%"
    assert ranked(take(item(one, 22), item(other, 1)))[0] == other
    assert ranked(take(item(one, 1), item(other, 22)))[0] == one


@pytest.mark.parametrize(
    "retold",
    [
        "Brisk agrees to acquire Halden in a $2 billion deal",
        "Brisk Agrees To Acquire Halden In $2B Deal",
        "UPDATE 2-Brisk to buy Halden for $2 billion",
    ],
)
def test_a_story_that_is_told_again_takes_one_place(take, retold):
    result = take("Brisk to buy Halden for $2 billion", retold)
    assert (len(result.items), result.counts.duplicates) == (1, 1)
    assert sorted(result.fates.values()) == ["duplicate", "kept"]


@pytest.mark.parametrize(
    "other",
    [
        "Brisk agrees to acquire Halden in a $3 billion deal",
        "Brisk agrees to acquire Halden in a $2 million deal",
        "Brisk agrees to acquire Halden in a €2 billion deal",
        "Brisk agrees to acquire Holden in a $2 billion deal",
        "Halden agrees to acquire Brisk in a $2 billion deal",
        "Brisk will not acquire Halden in a $2 billion deal",
        "Brisk turns down plan to buy Halden for $2 billion",
        "Brisk to sell Halden for $2 billion",
    ],
)
def test_another_figure_name_negation_or_sense_is_no_duplicate(take, other):
    assert len(take("Brisk to buy Halden for $2 billion", other).items) == 2


@pytest.mark.parametrize(
    "pair",
    [
        ("Brisk may cut hundreds of jobs, sources say", "Brisk confirms it will cut thousands of jobs"),
        ("Brisk is sued by Halden over a patent dispute", "Brisk files suit against Halden over patents"),
        ("Brisk in talks to acquire a studio for $2 billion", "Brisk abandons talks on buying a studio for $2 billion"),
    ],
)
def test_a_turn_in_a_story_is_no_duplicate_though_its_label_is_the_same(take, pair):
    assert len(take(*pair).items) == 2


def test_of_two_near_duplicates_the_newer_stays(take):
    old, new = "Brisk recalls its electric kettles over fire risk", "Fire risk prompts Brisk to recall electric kettles"
    assert ranked(take(item(old, 9), item(new, 1))) == [new]


def test_a_filing_is_remembered_by_its_results_word_for_word(take):
    facts = "Total revenue for the quarter rose 12% to $840 million. Net income was $61 million, down 3%."
    routine = " ".join(f"Our lease on building {n} costs $1{n} thousand and runs for some years." for n in range(60))
    text = f"We describe our business below. {routine[:300]}. {facts} {routine[300:]}"
    result = take(item("", text=text, kind=Kind.QUARTERLY_REPORT), fact_tokens=45)
    assert facts in result.items[0].text
    assert (list(result.fates.values()), result.counts.shortened) == (["excerpted"], 0)


def test_a_days_news_is_labelled_in_one_request_and_a_bad_reply_is_counted(take):
    headlines = ["Brisk turns down an offer", "Brisk opens an office", "Brisk names a lawyer"]
    result = take(*headlines, backend=(model := Labeller()))
    assert ([i.sentiment for i in result.items], len(model.requests)) == (["negative", "neutral", "neutral"], 1)

    class Babbler(Scripted):
        def generate(self, requests):
            return (Reply('{"1": "fine"}') for _ in requests)

    assert take(*headlines[1:], backend=Babbler()).counts.unlabelled == 2


def test_only_the_best_news_is_labelled_where_labels_are_capped(take):
    result = take("Five stocks to watch", "Walter Brisk Q2 EPS $1.20 beats $1.10 estimate", max_labelled=1)
    assert ([item.sentiment for item in result.items], result.counts.unlabelled) == ([None, "neutral"], 0)


def test_the_one_report_of_results_that_has_a_figure_is_among_the_first(take):
    titles = [
        "Walter Brisk Earnings and Revenue Beat Expectations",
        "Walter Brisk Posts 31% Gain in Quarterly Profit on Growth in Licence Fees",
        "Walter Brisk shares gain as quarterly earnings, revenue top estimates",
        "Walter Brisk (WBRK) Tops Q1 Earnings and Revenue Estimates",
        "Walter Brisk Stock Gains on Q1 Earnings Beat, Revenues Rise Y/Y",
    ]
    assert titles[1] in ranked(take(*titles))[:2]


def test_the_companys_total_results_lead_those_of_a_segment(take):
    titles = [
        "Walter Brisk Q3 EPS $0.31 Misses $0.44 Estimate, Sales $8.1B Miss $8.9B Estimate",
        "Walter Brisk's cruise division reported $1.4 billion in revenue, up 52% from a year earlier",
    ]
    assert ranked(take(*titles))[0] == titles[0]


def test_another_companys_results_do_not_lead_for_a_mention_in_their_text(take):
    titles = [
        "Bank upgrades Walter Brisk to Buy from Neutral",
        "Halden reported revenue of $810 million and EPS of $1.58, missing estimates. Walter Brisk stock was flat.",
    ]
    assert ranked(take(*titles))[0] == titles[0]
