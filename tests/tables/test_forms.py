"""Tests the reading of tables in the forms in which people save them, and the limits on size and nesting."""

import csv
import io
import json
from datetime import date, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrader import DataError
from memtrader.market.importing import import_files
from memtrader.market.reading.hints import Hints
from memtrader.tables import files, grids
from tests.datasets import stored_documents, stored_prices

SPELLINGS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y", "serial"]
days = st.lists(st.dates(date(2015, 1, 1), date(2025, 6, 30)), min_size=1, max_size=5, unique=True).map(sorted)
forms = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
        "above": st.sampled_from([[], [["Société export"]], [["Export", "2025"], ["", ""]]]),
        "case": st.sampled_from([str.lower, str.upper, str.title]),
        "spelling": st.sampled_from(SPELLINGS),
        "order": st.sampled_from([1, -1]),
    }
)


def spelled(day, spelling):
    return str((day - date(1899, 12, 30)).days) if spelling == "serial" else day.strftime(spelling)


def is_ambiguous(dates, spelling):
    numeric = spelling[:2] in ("%m", "%d") and "%b" not in spelling
    return numeric and all(day.day <= 12 for day in dates) and any(day.day != day.month for day in dates)


def read_back(form, header, rows, stored):
    text = io.StringIO()
    for row in (*form["above"], map(form["case"], header), *rows[:: form["order"]]):
        csv.writer(text, delimiter=form["separator"], quoting=form["quoting"], lineterminator="\n").writerow(row)
    with TemporaryDirectory() as folder:
        Path(folder, "file").write_bytes(text.getvalue().replace("\n", form["newline"]).encode(form["encoding"]))
        hints = Hints(lambda _: "24/7", "ACME", timezone=ZoneInfo("UTC"), exact_times=True)
        import_files([(Path(folder, "file"), hints)], Path(folder, "data"))
        return stored(folder=Path(folder, "data"))


@pytest.mark.slow
@given(
    form=forms,
    dates=days,
    cents=st.lists(st.integers(1, 900_000), min_size=5, max_size=5),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ",")]),
)
def test_prices_as_people_save_them_read_back_or_are_called_ambiguous(form, dates, cents, marks):
    swap, bars = str.maketrans({",": marks[0], ".": marks[1]}), list(zip(dates, cents, strict=False))
    rows = [[spelled(day, form["spelling"]), f"{amount / 100:,.2f}".translate(swap)] for day, amount in bars]
    if is_ambiguous(dates, form["spelling"]):
        with pytest.raises(DataError, match="could have the month or the day first"):
            read_back(form, ["date", "close"], rows, stored_prices)
    else:
        assert read_back(form, ["date", "close"], rows, stored_prices) == [f"{d},,,,{c / 100:g}," for d, c in bars]


@pytest.mark.slow
@given(
    form=forms.filter(lambda form: form["spelling"] not in ("serial", "%Y%m%d")),
    dates=days,
    second=st.integers(1, 86_399),
    clock=st.sampled_from([" %H:%M:%S", " %I:%M:%S %p", " %H:%M:%S GMT"]),
    title=st.text("a ,;|\t\"'#=<{", max_size=12).map(
        lambda text: f"{text}The café chain “best” year earns €5m{text}".strip()
    ),
)
def test_news_as_people_save_it_reads_back_or_is_called_ambiguous(form, dates, second, clock, title):
    times = [datetime.fromisoformat(str(day)) + timedelta(seconds=second) for day in dates]
    rows = [[moment.strftime(form["spelling"] + clock), title] for moment in times]
    if is_ambiguous(dates, form["spelling"]):
        with pytest.raises(DataError, match="could have the month or the day first"):
            read_back(form, ["date", "headline"], rows, stored_documents)
    else:
        expected = [{"published_at": f"{moment:%FT%T}Z", "kind": "news", "title": title} for moment in times]
        assert read_back(form, ["date", "headline"], rows, stored_documents) == expected


def test_quotes_inside_an_unquoted_headline_and_a_leading_hash_stay(tmp_path):
    (tmp_path / "news").write_text('title\tdate\n"Big" news\t2025-03-03\n#1 seller\t2025-03-04\n# A comment\n')
    import_files([(tmp_path / "news", Hints(lambda _: "XNYS", "ACME"))], tmp_path / "data")
    assert [document["title"] for document in stored_documents()] == ['"Big" news', "#1 seller"]


def test_json_is_read_whole_across_the_pieces_in_which_it_arrives(tmp_path):
    records = [{"date": "2025-03-03", "title": f"{n} {'é' * (n % 997)}"} for n in range(1200)]
    (tmp_path / "news").write_text(json.dumps(records, indent=1))
    assert (tmp_path / "news").stat().st_size > 2 * files.MB
    import_files([(tmp_path / "news", Hints(lambda _: "XNYS", "ACME"))], tmp_path / "data")
    assert {document["title"] for document in stored_documents()} == {record["title"].strip() for record in records}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: "date,title\n2025-03-03," + "x" * grids.LONGEST_LINE, "line 2: the line is longer than the limit"),
        (lambda: '{"a":' * 101 + "1" + "}" * 101, "limit of 100 levels"),
        (lambda: '{"a":' * 100_000, "limit of 100 levels"),
        (lambda: "[" * 100_000, "limit of 100 levels"),
        (lambda: "<a>" * 100_000 + "</a>" * 100_000, "limit of 100 levels"),
        (lambda: '{"title": "' + "x" * 3 * files.MB, "one JSON value is larger than the limit of 2 MB"),
    ],
)
def test_a_file_over_a_limit_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr("memtrader.tables.nested.LARGEST_PIECE", 2 * files.MB)
    (tmp_path / "file").write_text(content())
    with pytest.raises(DataError, match=cause):
        import_files([(tmp_path / "file", Hints(lambda _: "XNYS", "ACME"))], tmp_path / "data")


def test_a_file_over_the_largest_size_is_refused_unread(tmp_path):
    with (tmp_path / "file").open("wb") as file:
        file.truncate(files.LARGEST_FILE + 1)
    with pytest.raises(DataError, match="over the limit of 4,096 MB"):
        import_files([(tmp_path / "file", Hints(lambda _: "XNYS", "ACME"))], tmp_path / "data")
