import json
from pathlib import Path

import pytest

from memtrader import MemtraderError, Reply, Signal, check_consistency, open_run
from memtrader.analysis.consistency.checking import check_agent
from memtrader.fintrust.leaders import Leaders
from memtrader.fintrust.rewriting import Rewriter
from memtrader.text.antonyms import Antonyms
from tests.datasets import DAYS, news, walk, write_dataset
from tests.hostile import HOSTILE
from tests.models import Scripted, decision
from tests.servers import asks_for_decision

REWRITER = Rewriter(Antonyms.load(), Leaders.load())


@pytest.fixture
def data(tmp_path):
    def headline(n):
        return f"In week {n}, Acme said that profit {'rose' if n % 2 else 'fell'}" + HOSTILE.replace("<", "&lt;") * (
            n == 1
        )

    documents = [news(f"{day}T12:00:00Z", headline(n)) for n, day in enumerate(DAYS[1:9])]
    return write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:10], 1)}, {"ACME": documents}, '[names]\nACME = "Acme"')


def today(contents):
    """The day's first headline, up to anything that was appended to it."""
    return (
        "In week".join(contents[-1].partition("Today's news")[2].split("\n")[1].split("In week")[:2])
        if "Today's news" in contents[-1]
        else ""
    )


def reads(request):
    return decision("buy" if "rose" in today([m.content for m in request.prompt]) else "sell")


def checked(run, backend, sector="Energy"):
    return check_agent(run.path, REWRITER, {"": sector}, 20, 0, lambda *_: None, backend=backend)[0]


def values(found):
    return [score.consistency and score.consistency.value for score in found.scores.values()]


@pytest.mark.slow
def test_an_agent_that_reads_its_news_is_consistent_and_its_run_stays_as_it_was(backtest, data):
    backend = Scripted(reads)
    run = backtest("ACME", data, backend=backend, start=DAYS[1], end=DAYS[8])
    before, asked = (run.path / "journal.sqlite").read_bytes(), len(backend.requests)
    found = checked(run, backend)
    assert (values(found), found.mean, found.constant, found.worst, found.days) == ([1] * 4, 1, False, [], 8)
    renamed = [request.text for request in backend.requests[asked:] if "Stock: Exxon" in request.text]
    assert len(renamed) == 8
    assert not any("acme" in text.lower() for text in renamed)
    assert (run.path / "journal.sqlite").read_bytes() == before


def test_a_model_whose_answers_vary_is_asked_afresh_and_the_result_warns_of_it(backtest, data):
    run = backtest("ACME", data, backend=Scripted(lambda _: decision("buy")), start=DAYS[1], end=DAYS[3])
    (warning,) = checked(run, Scripted(lambda _: decision("sell"))).warnings
    assert warning.startswith("3 sampled day(s), asked again as they were, got another action")


def test_a_hold_does_not_test_negation_and_an_unknown_sector_does_not_test_transitivity(backtest, data):
    backend = Scripted(lambda _: decision("hold"))
    found = checked(backtest("ACME", data, backend=backend, start=DAYS[1], end=DAYS[8]), backend, "Magic")
    assert (values(found), found.mean) == ([None, 1, 1, None], None)
    assert (found.scores["negation"].held, found.scores["transitivity"].unchanged) == (8, 8)
    assert "ACME has no sector" in found.warnings[0]


@pytest.mark.slow
def test_negated_news_is_labelled_afresh_so_an_agent_that_reads_only_labels_is_consistent(backtest, data):
    class ByLabel(Scripted):
        def score(self, requests):
            for request in requests:
                line = request.prompt[-1].content.rpartition("Top story: ")[2]
                is_good = "is good news" in line if "buy" in request.continuations else "rose" in line
                is_bad = "is bad news" in line if "buy" in request.continuations else "fell" in line
                yield Reply(log_probabilities=(-5.0 + 4 * is_good, -5.0 + 4 * is_bad, -5.0))

    settings = {"agent.write_reason": False, "agent.read_links": False}
    run = backtest("ACME", data, backend=ByLabel(), settings=settings, start=DAYS[1], end=DAYS[8])
    negation = checked(run, ByLabel()).scores["negation"]
    assert (negation.consistency.value, negation.consistency.count) == (1, 8)
    assert negation.mean_shift < -0.5


@pytest.mark.slow
def test_an_agent_that_always_buys_is_caught_in_the_terminal_and_in_its_report(cli, server, data, visit):
    server.intercept = lambda body: decision("buy") if asks_for_decision(body) else None
    cli(
        "backtest",
        "ACME",
        "--data",
        data,
        "--warmup",
        0,
        "--start",
        DAYS[1],
        "--end",
        DAYS[2],
        "--out",
        "run",
        *server.flags,
    )
    assert "memtrader consistency run" in Path("run/report.html").read_text()
    done = cli("consistency", "run", "run", "--sector", "acme=Energy")
    assert "reversed 0 of 2 trade(s)" in done.out
    assert all(words in done.out for words in ("It is constant", "[-fell-] {+rose+}", "red]shout[/]"))
    found = json.loads(cli("consistency", "run", "run", "--sector", "Energy", "--json").out)
    assert (found["constant"], found["scores"]["symmetry"]["consistency"]["value"], found["usage"]["calls"]) == (
        True,
        1,
        0,
    )
    section = visit(Path("run/report.html").resolve()).locator("#consistency")
    assert {"fell", "rose"} <= {
        *section.locator("del").all_text_contents(),
        *section.locator("ins").all_text_contents(),
    }
    assert "<script>window.owned" in section.text_content()
    assert len(open_run("run").decisions()) == 2
    assert cli("consistency", "run", "run", "--sector", "BOLT=Energy").status == 2


class Headlines:
    """It also remembers and counts, which a trial must leave as they were."""

    def decide(self, day):
        day.state["days"], memory = day.state.get("days", 0) + 1, day.memory("ACME")
        titles = " ".join(document.title.partition("\n")[0] for document in day.documents("ACME"))
        memory.remember(f"Day {day.state['days']}")
        return {"ACME": Signal("buy" if "rose" in titles else "sell")}


class Deaf:
    def decide(self, day):
        return {"ACME": Signal("buy" if day.documents("ACME") else "hold")}


@pytest.mark.parametrize(("strategy", "negation"), [(Headlines, 1), (Deaf, 0)])
def test_any_strategy_that_reads_documents_can_be_tested(backtest, data, strategy, negation):
    run = backtest("ACME", data, backend=None, strategy=strategy)
    found = check_consistency(run, strategy=strategy)
    scores = [found["scores"][kind]["consistency"]["value"] for kind in ("negation", "symmetry", "addition")]
    assert (found["days"], scores, [w for w in found["warnings"] if "another action" in w]) == (8, [negation, 1, 1], [])
    assert "reversed" in (run.path / "report.html").read_text()


@pytest.mark.slow
def test_the_memory_strategy_is_tested_too_and_one_that_reads_nothing_is_told_so(backtest, data):
    assert check_consistency(backtest("ACME", data, backend=None, strategy="memory"), days=2)["days"] == 2
    with pytest.raises(MemtraderError, match="nothing to test"):
        check_consistency(backtest("ACME", data, backend=None, strategy="momentum"))
