"""Which earlier memories are shown with today's news, and what becomes of them. The embedder and Chroma are real."""

import json
import random
from pathlib import Path

import pytest

from memtrader import Reply, audit_run, explain_decision, replay_run, resume_run
from memtrader.journal.decisions import action
from memtrader.market.episodes.filler import report_sentences
from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import contents
from tests.models import Scripted, ScriptedScorer

SUPPLIER = "Norvale is the only supplier of the parts that we need most."
RIVAL = "Norvale is our main competitor in every market that we serve."
FIRE = "Fire shuts the only plant of Norvale for a year"
ROUTINE = (
    "Acme opens an office in Leeds",
    "Acme names a new head of marketing",
    "Acme sponsors a science fair",
    "Acme updates its mobile app",
    "Acme publishes its sustainability report",
    "Acme repaints its delivery vans",
    "Acme hosts a job fair for graduates",
    "Acme redesigns its website",
    "Acme joins a trade association",
    "Acme trains its sales staff",
)


def report(fact, day="2025-01-10", kind="10-K", sentences=None):
    body = report_sentences(random.Random(0))[:sentences]
    return news(day, "", kind=kind, text=" ".join([*body[:150], fact, *body[150:]]))


def on(number, title, **more):
    return news(f"{DAYS[number]}T12:{number % 60:02}Z", title, **more)


@pytest.fixture
def story(tmp_path, backtest):
    def run(*documents, days=15, **arguments):
        routine = [news(f"{DAYS[n]}T11:{n:02}Z", title) for n, title in enumerate(ROUTINE)]
        folder = tmp_path / f"data-{len(list(tmp_path.glob('data-*')))}"
        data = write_dataset(
            folder, {"ACME": walk(DAYS[:days])}, {"ACME": [*routine, *documents]}, '[names]\nACME="Acme"'
        )
        return backtest("ACME", data, **arguments)

    return run


def linked(run, number):
    day = run.decision("ACME", DAYS[number])
    texts = {memory["id"]: memory["text"] for memory in day["recalled"]}
    return {texts[link["source"]]: [texts[id_] for id_ in link["earlier"]] for link in day["links"]}


class Reader(Scripted):
    """It reads a fire as bad for a customer and good for a rival, and then follows the top story's label."""

    def generate(self, requests):
        for request in requests:
            if "judgement" in request.schema["properties"]:
                judgement = "bad" if SUPPLIER in request.prompt[-1].content else "good"
                yield Reply(json.dumps({"thought": "It matters.", "judgement": judgement}))
            else:
                yield from super().generate([request])

    def score(self, requests):
        for request in requests:
            top = request.prompt[-1].content.partition("Top story:")[2]
            yield Reply(log_probabilities=(-4.0 + 3 * ("good news" in top), -4.0 + 3 * ("bad news" in top), -3.0))


@pytest.mark.parametrize("preset", ["compact", "full"])
def test_a_sentence_deep_in_the_annual_report_is_shown_with_news_that_never_names_the_company(story, preset):
    run = story(
        report(SUPPLIER), on(12, FIRE), on(12, "Zeltrix opens a bakery in Lyon"), settings={"agent.preset": preset}
    )
    assert linked(run, 12) == {FIRE: [SUPPLIER]}
    briefing = run.decision("ACME", DAYS[12])["prompt"].rpartition("[user]")[2].splitlines()
    assert FIRE in briefing[next(n for n, line in enumerate(briefing) if SUPPLIER in line) + 1]


@pytest.mark.parametrize(("fact", "chosen"), [(SUPPLIER, "sell"), (RIVAL, "buy")])
def test_the_models_own_reading_decides_the_day_and_the_passage_is_cited(story, fact, chosen):
    run = story(report(fact), on(12, FIRE), on(12, "Acme wins an award", sentiment="positive"), backend=Reader())
    day = run.decision("ACME", DAYS[12])
    cited = {memory["text"]: memory["layer"] for memory in day["recalled"] if memory["cited"]}
    assert (action(day), cited) == (chosen, {fact: "long", FIRE: "short"})
    assert day["reflection"].startswith(f'After "{FIRE}')
    assert day["links"][0]["reading"] == {
        "judgement": {"sell": "bad", "buy": "good"}[chosen],
        "thought": "It matters.",
    }


@pytest.mark.slow
def test_why_finds_that_the_decision_turns_on_the_passage(story):
    run = story(report(SUPPLIER), on(12, FIRE), backend=Reader())
    movers = {
        m.text for m in explain_decision(run.path, "ACME", DAYS[12], backend=Reader()).memories if m.changes_action
    }
    assert movers == {SUPPLIER, FIRE}


@pytest.mark.slow
def test_a_model_that_reads_no_links_is_not_asked_to(story):
    run = story(report(SUPPLIER), on(12, FIRE), backend=ScriptedScorer(), settings={"agent.read_links": False})
    day = run.decision("ACME", DAYS[12])
    assert [link["reading"] for link in day["links"]] == [None]
    assert "link" not in {exchange["purpose"] for exchange in day["exchanges"]}


@pytest.mark.slow
def test_a_new_annual_report_supersedes_the_old_one_but_a_short_amendment_does_not(story):
    old = report(SUPPLIER, "2024-02-09")
    run = story(old, report(RIVAL, "2025-02-07"), on(12, FIRE))
    assert linked(run, 12) == {FIRE: [RIVAL]}
    (stale,) = (m for m in run.memories(forgotten=True, passages=True) if m["text"] == SUPPLIER)
    assert run.memory("ACME", stale["id"])["life"][-1]["event"] == "superseded"
    amendment = news("2025-02-20", "", kind="10-K/A", text="This amendment adds the pay of our directors.")
    assert linked(story(report(SUPPLIER), amendment, on(12, FIRE)), 12) == {FIRE: [SUPPLIER]}


@pytest.mark.slow
def test_a_result_finds_the_latest_forecast_for_its_period_and_measure_months_later(story):
    first, revised = "Acme guides to Q2 revenue of $3.6 billion", "Acme now guides to Q2 revenue of $4.8 billion"
    others = ("Acme guides to Q3 revenue of $4.4 billion", "Acme expects Q2 capital spending of $4.0 billion")
    result = "Second-quarter sales at Acme came to $4.2 billion"
    run = story(on(1, first), on(3, revised), on(4, others[0]), on(5, others[1]), on(70, result), days=71)
    assert linked(run, 3) == {revised: [first]}
    assert linked(run, 70)[result][-1] == revised
    alive = {memory["text"]: memory["layer"] for memory in run.memories() if memory["kind"] == "news"}
    assert alive == dict.fromkeys([revised, *others, result], "middle")


@pytest.mark.parametrize(
    "later", ["aims for $6B in annual revenue this decade", "now sees full-year service revenue of $2B"]
)
def test_an_aim_for_the_decade_or_for_a_segment_supersedes_no_forecast_for_the_year(story, later):
    texts = ["Acme revises its full-year revenue outlook to $3.8B", f"Acme {later}"]
    run = story(on(1, texts[0]), on(3, texts[1]))
    assert sorted(memory["text"] for memory in run.memories(layer="middle")) == sorted(texts)


def test_results_are_read_against_the_last_call_although_a_new_call_comes_with_them(story):
    forecast, result = "We expect to ship 40,000 units in the third quarter.", "Acme shipped 48,000 units in Q3"
    new_call = report("Thank you all for joining.", f"{DAYS[12]}T11:00Z", "call")
    run = story(report(forecast, kind="call"), new_call, on(12, result))
    assert forecast in linked(run, 12)[result]
    assert forecast not in {memory["text"] for memory in run.memories(passages=True)}


def test_a_story_told_before_is_old_news_from_its_first_telling_but_not_with_other_figures(story):
    order = "Acme wins a $40 million order from the navy"
    run = story(on(2, order), on(5, f"UPDATE 1-{order}"), on(8, order), on(9, order.replace("40", "95")))
    told = [
        [m["first_told"] for m in run.decision("ACME", DAYS[n])["recalled"] if "navy" in m["text"] and not m["age"]]
        for n in (2, 5, 8, 9)
    ]
    assert told == [[None], [3], [6], [None]]
    assert "old news, first told 6 days ago" in run.decision("ACME", DAYS[8])["prompt"]


def test_an_outcome_is_not_old_news_for_having_the_names_and_figures_of_its_announcement(story):
    appeal = "Acme asks appeals judges to throw out the $780M judgment it was ordered to pay Pellorin"
    outcome = "Appeals court erases $780M award in fight between Acme and Pellorin"
    run = story(on(8, appeal), on(12, outcome))
    assert linked(run, 12) == {outcome: [appeal]}
    assert "old news, first" not in run.decision("ACME", DAYS[12])["prompt"]


def test_the_end_of_an_event_is_not_old_news(story):
    run = story(on(10, "Acme says strike at Ohio plant will begin"), on(12, "Acme says strike at Ohio plant has ended"))
    assert not any(memory["first_told"] for memory in run.decision("ACME", DAYS[12])["recalled"])


@pytest.mark.parametrize("mask", [False, True])
def test_an_untitled_wire_story_finds_the_customer_in_the_annual_report(story, mask):
    fact = "Sales to Brightmart Inc. accounted for 41% of our revenue."
    wire = (
        "CHICAGO (Wire) - Retailer Brightmart filed for bankruptcy on Monday after years of falling store traffic, and "
        "plans to close all 900 of its stores. It listed debts of $4.2 billion. Lenders will finance the wind-down."
    )
    run = story(report(fact), on(12, "", text=wire), settings={"agent.mask": mask})
    assert [fact] in linked(run, 12).values()


def test_routine_news_market_data_and_round_ups_get_no_link(story):
    series = [on(n, f"Acme options activity shows {30 + n} unusual trades") for n in (10, 12)]
    lists = [on(n, f"{n} stocks to watch today, including Acme") for n in (10, 12)]
    run = story(report(SUPPLIER), *series, *lists)
    assert [linked(run, n) for n in range(15)] == [{}] * 15


def test_passages_are_listed_only_once_recalled_or_when_asked_for(story):
    run = story(report(SUPPLIER), on(12, FIRE))
    usual, every = (
        [m["text"] for m in run.memories(passages=all_) if "passage" in m["kind"]] for all_ in (False, True)
    )
    assert usual == [SUPPLIER]
    assert set(every) == {SUPPLIER, *report_sentences(random.Random(0))}


@pytest.mark.slow
def test_a_run_with_links_resumes_replays_and_passes_its_audit(story):
    documents = (
        report(SUPPLIER),
        on(3, "Acme expects to ship 40,000 units in Q3"),
        on(12, FIRE),
        on(13, "Acme shipped 48,000 units in Q3"),
    )
    whole, part = story(*documents, backend=Reader()), story(*documents, backend=Reader(), end=DAYS[11])
    resume_run(part.path, settings={"run.end": DAYS[14]}, backend=Reader())
    assert [len(linked(part, n)) for n in (12, 13)] == [1, 1]
    assert contents(Path(part.path))["days"] == contents(Path(whole.path))["days"]
    assert replay_run(whole.path).same
    assert audit_run(whole.path, days=3).passed
