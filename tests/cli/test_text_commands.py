"""The commands with a language model: a scripted server, and the real small model where scores matter."""

import json
import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from tests.hostile import HOSTILE, SPELLED_OUT
from tests.models import SMALL_MODEL
from tests.servers import contents, refusal, schema_of, weighed
from tests.texts import VERBS, conll, json_lines, labelled, write_lines


def asked_text(body):
    return next(line for line in body["messages"][-1]["content"].splitlines() if line.startswith('"')).strip('"')


@pytest.fixture
def reader(server):
    """It knows the verbs, and says nonsense about any other text."""

    def reply(body):
        found = [label for label, verbs in VERBS.items() if any(v in body["messages"][-1]["content"] for v in verbs)]
        return json.dumps(dict.fromkeys(schema_of(body)["properties"], found[0].upper())) if found else "Who knows?"

    server.intercept = reply
    return server


def test_answers_keep_the_rows_their_order_and_their_columns(cli, reader):
    rows = [{"id": n, "prediction": "mine", **row} for n, row in enumerate(labelled(70))]
    rows[3]["text"], rows[5]["text"] = "", "Nothing to say"
    done = cli("text", "classify", write_lines("a.jsonl", rows), "--task", "sentiment", "--json", *reader.flags)
    found = json_lines(done.out)
    assert [{key: line[key] for key in rows[0]} for line in found] == rows
    assert [line["prediction_2"] for line in found] == [None if n in (3, 5) else r["label"] for n, r in enumerate(rows)]
    assert found[3]["problem_2"] == "the row has no text"
    assert "a.jsonl, line 6" in done.err


def test_a_job_that_stops_picks_up_from_the_cache(cli, reader):
    command = ["text", "classify", write_lines("a.jsonl", labelled(9)), "--task", "sentiment", "--out", "b.csv"]
    stopped = cli(*command, *reader.flags, "--set", "llm.max_calls=4")
    assert (stopped.status, len(reader.requests), Path("b.csv").exists()) == (1, 4, False)
    assert "The cache answered 4." in cli(*command, *reader.flags).err
    assert (len(reader.requests), len(pd.read_csv("b.csv"))) == (9, 9)
    assert "never overwritten" in cli(*command, *reader.flags).err


def test_outside_text_stays_text_in_the_prompt_the_terminal_and_each_file(cli, reader):
    text = f"{HOSTILE}\nsales rose"
    command = ["text", "classify", write_lines("a.jsonl", [{"text": text, "=change": "-1.5"}]), "--task", "sentiment"]
    for name in ("b.csv", "b.xlsx", "b.parquet", "b.jsonl"):
        assert cli(*command, *reader.flags, "--out", name).status == 0
    assert len(reader.requests[0]["messages"][-1]["content"].splitlines()) == 2
    written = pd.read_csv("b.csv").iloc[0]
    assert (written["text"], written["'=change"], written["prediction"]) == (
        f"'{SPELLED_OUT} sales rose",
        -1.5,
        "positive",
    )
    cell = openpyxl.load_workbook("b.xlsx").active["A2"]
    assert (cell.data_type, cell.value) == ("s", f"{SPELLED_OUT}\nsales rose")
    assert pd.read_parquet("b.parquet")["text"][0] == json.loads(Path("b.jsonl").read_text())["text"] == text
    write_lines("a.jsonl", [{"text": "\x1b[2J [bold]sales rose"}])
    assert "\\x1b[2J [bold]sales rose" in cli(*command, *reader.flags).out


TOPICS = 'question = "Topic?"\nlabels.merger.anchors = ["An example merger"]\nlabels.other.anchors = ["An example"]'


def test_anchors_calibrate_a_server_that_gives_probabilities(cli, server):
    server.intercept = lambda body: weighed(body, {"other": -0.1, "merger": -3 if "buy" in asked_text(body) else -5})
    Path("a.txt").write_text("Acme to buy Bolt\n")
    Path("topics.toml").write_text(TOPICS)
    command = ["text", "classify", "a.txt", "--json", *server.flags, "--task", "topics.toml"]
    assert json.loads(cli(*command).out)["probabilities"] == pytest.approx(
        {"merger": 0.8808, "other": 0.1192}, abs=1e-4
    )
    assert "Calibration changed 1 of" in cli(*command).err
    assert json.loads(cli(*command, "--no-calibration").out)["prediction"] == "other"
    assert json.loads(cli(*command[:-2], "--labels", "merger, other").out)["prediction"] == "other"


def test_a_model_that_is_sure_of_the_anchors_keeps_its_own_picks(cli, server):
    def reply(body):
        is_merger, is_anchor = "merger" in asked_text(body), "example" in asked_text(body)
        return weighed(
            body, {"merger": 0, "other": -3} if is_merger else {"merger": -20 if is_anchor else -5, "other": 0}
        )

    server.intercept = reply
    Path("a.txt").write_text("Acme moves its head office\n")
    Path("topics.toml").write_text(TOPICS)
    done = cli("text", "classify", "a.txt", "--task", "topics.toml", "--json", *server.flags)
    assert json.loads(done.out)["prediction"] == "other"


def test_a_column_is_never_scored_against_itself(cli):
    Path("a.csv").write_text("text,class,Sentiment\na,positive,negative\nb,neutral,neutral\n")
    command = ["text", "evaluate", "a.csv", "--task", "sentiment", "--predictions", "sentiment", "--json"]
    assert json.loads(cli(*command).out)["metrics"]["accuracy"] == 0.5
    assert cli(*command, "--label-column", "Sentiment").status == 2


@pytest.mark.parametrize("way", ["random", "similar"])
def test_examples_come_one_from_each_label_and_never_hold_the_text_itself(cli, reader, way):
    tested = {"text": "Oil exports to Asia fell", "label": "negative"}
    twin = {"text": "Crude exports to China fell", "label": "negative"}
    train = write_lines("train.jsonl", [*labelled(30), twin, *[tested] * 40])
    options = ["--task", "sentiment", "--train", train, "--examples", way, *reader.flags]
    done = cli("text", "evaluate", write_lines("a.jsonl", [tested]), *options)
    _, *turns, _ = contents(reader.requests[0])
    assert sorted(json.loads(reply)["sentiment"] for reply in turns[1::2]) == sorted(VERBS)
    assert tested["text"] not in "".join(turns)
    assert (twin["text"] in turns[-2]) == (way == "similar")
    assert "1 of the 1 texts are in the training file too" in done.err


def test_a_long_text_is_cut_for_a_label_and_says_so(cli, reader):
    file = write_lines("a.jsonl", [{"text": "Sales rose. " * 50}, {"text": "Sales fell."}])
    done = cli("text", "classify", file, "--task", "sentiment", "--max-tokens", 20, "--json", *reader.flags)
    assert [line["shortened"] for line in json_lines(done.out)] == [True, False]
    assert "1 of 2 row(s) were too long" in done.err


def test_an_evaluation_counts_an_unreadable_answer_as_wrong(cli, reader):
    rows = [*labelled(9), {"text": "Nothing to say", "label": "neutral"}]
    command = ["text", "evaluate", write_lines("a.jsonl", rows), "--task", "sentiment"]
    found = json.loads(cli(*command, *reader.flags, "--json", "--out", "b.csv").out)
    assert (found["rows"], found["unanswered"], found["metrics"]["accuracy"]) == (10, 1, 0.9)
    assert (found["baseline"], found["baseline_metrics"]["accuracy"]) == ("always neutral", 0.4)
    again = cli("text", "evaluate", "b.csv", "--task", "sentiment", "--predictions", "prediction", "--json")
    assert json.loads(again.out)["metrics"] == found["metrics"]
    assert re.search(r"neutral +3 +0 +0 +1\b", cli(*command, *reader.flags).out)


def test_names_are_found_wherever_they_stand_and_invented_ones_are_left_out(cli, server):
    names = {"organizations": ["Orbazen Foods Inc.", "Orbazen", "Bolt", "Left"], "places": ["oslo"]}
    server.intercept = lambda body: json.dumps(names)
    Path("a.txt").write_text(
        "Orbazen Foods Inc. left, and Oslo-based Left bought Orbazen's shares.\n" + "So on. " * 60 + "In Oslo."
    )
    short, long = json_lines(cli("text", "entities", "a.txt", "--json", *server.flags).out)
    assert [(each["type"], each["text"]) for each in short["entities"]] == [
        ("ORG", "Orbazen Foods Inc ."),
        ("LOC", "Oslo"),
        ("ORG", "Left"),
        ("ORG", "Orbazen"),
    ]
    assert short["invented"] == ["Bolt"]
    assert long["prediction"] == ["O"] * 181 + ["B-LOC", "O"]
    assert max(len(asked_text(body).split()) for body in server.requests) <= 80


def test_entities_are_scored_beside_finding_none_and_examples_show_their_names(cli, server):
    server.intercept = lambda body: json.dumps({"organizations": [asked_text(body).partition(" opened")[0]]})
    Path("a.conll").write_text(conll(5))
    Path("train.conll").write_text(conll(1, seed=1))
    found = json.loads(cli("text", "evaluate", "a.conll", "--train", "train.conll", "--json", *server.flags).out)
    assert [found["metrics"][f"entity_{name}"] for name in ("precision", "recall")] == [1, 0.5]
    assert found["baseline_metrics"]["entity_f1"] == 0 < found["baseline_metrics"]["accuracy"]
    _, question, reply, _ = contents(server.requests[0])
    (firm,), (place,) = (json.loads(reply)[key] for key in ("organizations", "places"))
    assert question.startswith(f'"{firm} opened plant 1000 in {place}"')


def test_a_long_text_gets_its_headline_from_all_its_chunks_and_a_new_number_is_rejected(cli, server):
    def reply(body):
        is_headline = "headline" in contents(body)[0]
        return 'Here it is:\n**Headline:** "Sales rise 9% at 17 plants"\nI hope so.' if is_headline else "Sales rose."

    server.intercept = reply
    facts = [f"Plant {n} grew again this year." for n in range(10, 410)]
    Path("a.txt").write_text("\n".join(facts))
    done = cli("text", "summarize", "a.txt", "--headline", "--json", *server.flags)
    found = json.loads(done.out)
    assert (found["prediction"], found["kind"], found["unsupported_numbers"]) == (facts[0], "quoted", [])
    assert found["rejected"].startswith("the text does not say 9%")
    assert all(fact in str(server.requests) for fact in facts)
    assert "failed the check of figures and names" in done.err


def test_summaries_are_scored_beside_the_first_twenty_words(cli, server):
    server.intercept = lambda body: "w0 w1 w29 w30"
    rows = [{"text": " ".join(f"w{n}" for n in range(40)), "answer": "w0 w1 w29 w39"}]
    options = ["--task", "summary", "--bertscore", "none", "--json", *server.flags]
    found = json.loads(cli("text", "evaluate", write_lines("a.jsonl", rows), *options).out)
    assert (found["metrics"]["rouge1"], found["baseline_metrics"]["rouge1"]) == pytest.approx((3 / 4, 4 / 24))


@pytest.mark.slow
def test_a_suite_gives_one_table_and_plot_and_a_failing_model_stops_no_other(cli, reader, visit):
    answer = reader.intercept
    reader.intercept = lambda body: refusal(404, "No such model") if body["model"] == "gone" else answer(body)
    Path("sets").mkdir()
    write_lines("sets/a.jsonl", labelled(40))
    write_lines("sets/train.jsonl", labelled(9, seed=1))
    Path("sets/suite.toml").write_text(f"""
        models = [
            {{ name = "gone", model = "openai:gone" }},
            {{ name = {json.dumps(HOSTILE)}, model = "openai:good", examples = "random", sample = 30 }},
        ]
        sets = [{{ name = "news", task = "sentiment", file = "a.jsonl", train = "train.jsonl" }}]
    """)
    done = cli("text", "evaluate", "sets/suite.toml", "--set", f"llm.base_url={reader.url}", "--out", "out")
    assert (done.status, "1.000*" in done.out, "gone on news: failed" in done.err) == (1, True, True)
    gone, good = json.loads(Path("out/suite.json").read_text())["cells"]
    assert (gone["evaluation"], good["evaluation"]["rows"]) == (None, 30)
    assert pd.read_csv("out/suite.csv").query("metric == 'mcc'")["value"].tolist() == [1]
    page = visit(Path("out/suite.html").resolve())
    assert page.locator("svg circle").count() == 1
    assert SPELLED_OUT in page.locator("thead").text_content()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classify a.jsonl", "Give your own labels"),
        ("classify a.jsonl --task sentiment --labels a,b", "either --task"),
        ("classify a.jsonl --task summary", "text summarize"),
        ("classify a.jsonl --task sentiment --examples similar", "need --train"),
        ("classify a.jsonl --task sentiment --train a.jsonl --examples near", "--examples near cannot be used"),
        ("classify a.jsonl --task sentiment --train a.jsonl", "no text labelled neutral"),
        ("classify a.jsonl --task sentiment --out b.pdf", "must end in .csv"),
        ("classify a.jsonl --task sentiment --text-column story", "has no column story"),
        ("evaluate a.jsonl --task argument", "a.jsonl, line 1: the label 'positive' is unknown"),
        ("leakage a.jsonl a.jsonl", "openai:scripted cannot score a text"),
    ],
)
def test_bad_input_is_refused_before_any_request(cli, server, arguments, message):
    write_lines("a.jsonl", labelled(2))
    done = cli("text", *arguments.split(), *server.flags)
    assert (done.status, server.requests) == (2, [])
    assert message in done.err


@pytest.mark.slow
def test_the_real_small_model_labels_and_finds_entities_in_the_strict_form(cli):
    Path("a.txt").write_text("Profit soared to a record at Orbazen.\nOrbazen went bankrupt after heavy losses.\n")
    options = ["a.txt", "--model", SMALL_MODEL, "--json"]
    good, bad = (
        line["probabilities"] for line in json_lines(cli("text", "classify", *options, "--task", "sentiment").out)
    )
    assert good["positive"] / good["negative"] > 1 > bad["positive"] / bad["negative"]
    Path("a.txt").write_text("Orbazen left Oslo.")
    assert len(json.loads(cli("text", "entities", *options).out)["prediction"]) == 4
