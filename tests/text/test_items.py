import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from memtrader import ConfigError, DataError, FetchError
from memtrader.text.items import FileLayout, read_items
from memtrader.text.tasks import task_named, task_of_labels
from tests.texts import write_lines

ROWS = [('#ACME rose, "a lot"; café', "positive"), ("NA", "neutral"), ("# Sales fell 1,200", "negative")]
FRAME = pd.DataFrame(ROWS, columns=["Sentence", "Label"])
CHALLENGE = [
    {"id": n, "query": f"Sort: {t}", "answer": a.title(), "text": t, "gold": 0} for n, (t, a) in enumerate(ROWS)
]
WRITERS = {
    "a.csv": lambda name: FRAME.to_csv(name, index=False),
    "semicolons.csv": lambda name: FRAME.to_csv(name, sep=";", encoding="cp1252"),
    "unicode.txt": lambda name: FRAME.to_csv(name, sep="\t", index=False, encoding="utf-16"),
    "a.xlsx": lambda name: FRAME.to_excel(name, index=False, startrow=2),
    "a.parquet": FRAME.to_parquet,
    "a.json": lambda name: FRAME.to_json(name, orient="records"),
    "challenge.jsonl": lambda name: write_lines(name, CHALLENGE),
    "phrasebank.txt": lambda name: Path(name).write_bytes("".join(f"{t}@{a}\r\n" for t, a in ROWS).encode("latin-1")),
}


def read(name, task="sentiment", answered=True, **layout):
    return read_items(name, task_named(task), FileLayout(**layout), answered)


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_rows(name):
    WRITERS[name](name)
    assert [(item.text, item.answer) for item in read(name)] == ROWS


def test_plain_text_is_a_text_a_line_and_one_document_to_summarize():
    Path("a.txt").write_text("Sales rose, a lot.\n\nnews\nDebt fell; good.\n")
    found = read("a.txt", answered=False)
    assert [(i.place.number, i.text) for i in found] == [
        (1, "Sales rose, a lot."),
        (3, "news"),
        (4, "Debt fell; good."),
    ]
    assert [item.text for item in read("a.txt", "summary", False)] == [Path("a.txt").read_text().strip()]


@pytest.mark.parametrize("opening", ["NEWS", "Apple, news, and more", "<Operator> Welcome"])
def test_prose_is_not_taken_for_a_table(opening):
    Path("a.txt").write_text(f"{opening}\nSales rose, a lot.\n")
    assert [item.text for item in read("a.txt", answered=False)] == [opening, "Sales rose, a lot."]


def test_a_web_page_is_one_document_to_summarize():
    Path("a.htm").write_text("<html><style>p {}</style><p>Sales <b>rose</b>.</p></html>")
    assert [item.text for item in read("a.htm", "summary", False)] == ["Sales rose."]


def test_a_blank_row_and_a_row_with_replies_keep_their_places():
    frame = pd.DataFrame({"text": ["Up", None, "Down"]})
    frame.to_csv("a.csv", index=False)
    frame.to_excel("a.xlsx", index=False)
    rows = [{"text": "Up"}, {"id": 2, "replies": [{"text": "a"}, {"text": "b"}]}, {"text": "Down"}]
    for name in ("a.csv", "a.xlsx", write_lines("a.jsonl", rows)):
        assert [item.text for item in read(name, answered=False)] == ["Up", "", "Down"]


def test_a_blank_column_gives_way_to_the_next():
    rows = [{"content": "", "headline": "Up"}, {"content": "", "headline": "Down"}]
    assert [item.text for item in read(write_lines("a.jsonl", rows), answered=False)] == ["Up", "Down"]


def test_a_lone_column_may_hold_commas():
    Path("a.csv").write_text('headline\nSales rose, a lot\n"Debt ""fell"""\n')
    assert [item.text for item in read("a.csv", answered=False)] == ["Sales rose, a lot", 'Debt "fell"']


def test_each_headline_task_finds_its_own_column_and_a_blank_text_is_not_filled_from_another():
    Path("a.csv").write_text("title,text,Price Direction Up,price_down\nOther,,1.0,0\nMore,Up,1,0\n")
    assert [(i.text, i.answer) for task in ("price-up", "price-down") for i in read("a.csv", task)[:1]] == [
        ("", "yes"),
        ("", "no"),
    ]


def test_conll_and_lists_of_words_give_the_same_sentences():
    Path("a.conll").write_text("-DOCSTART- -X- O O\n\n# id = 1\nAcme NNP I-ORG\n# SYM O\r\rOslo\tB-LOC")
    rows = [{"tokens": ["Acme", "#"], "ner_tags": ["I-ORG", "O"]}, {"tokens": ["Oslo"], "ner_tags": ["B-LOC"]}]
    pd.DataFrame(rows).to_csv("a.csv")
    pd.DataFrame(rows).to_parquet("a.parquet")
    pd.read_parquet("a.parquet").to_csv("numpy.csv")
    for name in ("a.conll", write_lines("a.jsonl", rows), "a.csv", "a.parquet", "numpy.csv"):
        assert [{"tokens": list(i.words), "ner_tags": list(i.tags)} for i in read(name, "entities")] == rows


@pytest.mark.parametrize(
    ("name", "content", "task", "message"),
    [
        ("a.csv", "", "sentiment", "a.csv is empty"),
        ("a.csv", "text,label\n", "sentiment", "a.csv has no rows"),
        ("a.csv", "words,label\nUp,positive\n", "sentiment", "no text column .*--text-column.*'words, label'"),
        ("a.csv", "id,story,kind\n1,Up,wire\n2,Down,news\n3,Flat,blog\n", "sentiment", "no text column"),
        ("a.csv", "text,x,x,label\nUp,1,2,positive\n", "sentiment", "line 1: there are several x columns"),
        ("a.csv", "text,mood\nUp,positive\n", "sentiment", "line 2: there is no label column. It has text, mood"),
        ("a.csv", "text,label\nUp,positive\nDown,bad\n", "sentiment", "line 3: the label 'bad' is unknown"),
        ("a.csv", "text,label\nUp,positive\nDown,\n", "sentiment", "line 3: the label is missing"),
        ("a.jsonl", '{"text": "Up", "label": "positive"}\n{"text": "Up"}', "sentiment", "line 2: the label is missing"),
        ("a.csv", "text,label\nYes.,yes\n", "answer-validity", "line 2: there is no question column"),
        ("a.csv", "text,summary\nUp,\n", "summary", "line 2: the summary is missing"),
        ("a.txt", "Up@positive\nDown@negative\nFlat\n", "sentiment", "line 3: the line does not end in @"),
        ("a.conll", "A O\nB O\nC\n", "entities", "line 3: a word and a tag"),
        ("a.jsonl", '{"tokens": ["A", "B"], "tags": ["O"]}', "entities", "line 1: there are 2 words but 1 tags"),
    ],
)
def test_a_faulty_file_is_refused_with_the_row(name, content, task, message):
    Path(name).write_text(content)
    with pytest.raises(DataError, match=message):
        read(name, task)


def test_a_task_of_ones_own_is_checked():
    Path("mood.toml").write_text('question = "Mood?"\nlabels.up.aliases = ["+"]\nlabels.down.word = "gloomy"')
    task = task_named("mood.toml")
    assert (task.name, task.words, task.label_of("+"), task.label_of("Gloomy.")) == (
        "mood",
        ("up", "gloomy"),
        "up",
        "down",
    )
    Path("odd.toml").write_text('question = "Mood?"\nlabels.up.anchors = ["Up"]\nlabels.down = {}')
    for make, message in (
        (lambda: task_named("odd.toml"), "as many anchors"),
        (lambda: task_named("sentimnt"), "Did you mean sentiment"),
        (lambda: task_of_labels(["up"]), "at least two"),
        (lambda: task_of_labels(["up", "UP"]), "both spelled"),
    ):
        with pytest.raises(ConfigError, match=message):
            make()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the data set acme/news on loopback, as the hub does."""
    features = {"info": {"features": {"label": {"names": ["negative", "neutral", "positive"], "_type": "ClassLabel"}}}}
    files = {"README.md": b"", "data/train.csv": b"sentence,label\nFlat,neutral\n"}
    for shard, (text, number) in enumerate([("Up", 2), ("Down", 0)]):
        table = pyarrow.table({"sentence": [text], "label": [number]}, metadata={"huggingface": json.dumps(features)})
        pyarrow.parquet.write_table(table, tmp_path / "shard")
        files[f"data/test-0000{shard}-of-00002.parquet"] = (tmp_path / "shard").read_bytes()
    listing = json.dumps([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_listing = self.path.startswith("/api/datasets/acme/news/tree/main")
            body = listing if is_listing else files.get(self.path.partition("/acme/news/resolve/main/")[2])
            self.send_response(404 if body is None else 200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{abs(hash(body))}"')
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body if body and self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        api = huggingface_hub.HfApi(f"http://127.0.0.1:{http.server_port}", token=False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub, "list_repo_files", api.list_repo_files)
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_download", partial(api.hf_hub_download, cache_dir=tmp_path / "hub")
        )
        yield
        http.shutdown()


def test_a_hub_data_set_is_read_by_name_with_its_shards_in_order_and_its_labels_named(hub):
    assert [(i.text, i.answer) for i in read("hf:acme/news/test")] == [("Up", "positive"), ("Down", "negative")]
    assert [item.text for item in read("hf:acme/news/train")] == ["Flat"]
    with pytest.raises(DataError, match=r"names 2 of the set's parts.*data/test, data/train"):
        read("hf:acme/news")
    with pytest.raises(FetchError, match="acme/other could not be downloaded"):
        read("hf:acme/other/test")
