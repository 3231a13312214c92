from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrader import DataError
from memtrader.market.prices import Bar, price_warnings, read_prices
from memtrader.tables.dates import DateOrder


@pytest.fixture
def read(tmp_path):
    def read_text(text, order=None):
        (tmp_path / "ACME.csv").write_text(text)
        return read_prices(tmp_path / "ACME.csv", order)

    return read_text


@given(
    cents=st.lists(st.integers(1, 900_000), min_size=2, max_size=6),
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ",")]),
    date_form=st.sampled_from(["%Y-%m-%d", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%Y-%m-%d 00:00:00+09:00"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from([[], ["Société export"]]),
    newest_first=st.booleans(),
)
def test_a_file_as_people_save_it_loads_like_a_clean_one(
    tmp_path_factory, cents, separator, marks, date_form, encoding, newline, title, newest_first
):
    bars = [Bar(date(2025, 3, 12 + n), None, amount / 100) for n, amount in enumerate(cents)]
    swap = str.maketrans({",": marks[0], ".": marks[1]})
    rows = [f'{bar.day:{date_form}}{separator}"{f"{bar.close:,.2f}".translate(swap)}"' for bar in bars]
    lines = [*title, f"DATE{separator} Close ", *(reversed(rows) if newest_first else rows)]
    path = tmp_path_factory.mktemp("prices") / "ACME.csv"
    path.write_bytes(newline.join(lines).encode(encoding))
    assert read_prices(path) == (bars, [])


def test_the_three_header_rows_of_yfinance_load(read):
    bars, warnings = read("Price,Close,High,Low,Open\nTicker,ACME,ACME,ACME,ACME\nDate,,,,\n2025-03-03,11,12,9,10\n")
    assert (bars, warnings) == ([Bar(date(2025, 3, 3), 10, 11)], [])


def test_an_adjusted_close_is_used_scales_the_open_and_is_announced(read):
    bars, warnings = read("Price,Adj Close,Close,Open\nTicker,ACME,ACME,ACME\nDate,,,\n2025-03-03,50,100,90\n")
    assert bars == [Bar(date(2025, 3, 3), 45, 50)]
    assert "using the adjusted close" in warnings[0]


def test_a_row_without_a_close_is_left_out_and_reported(read):
    bars, warnings = read("date,close\n2025-03-03,10\n2025-03-04,null\n")
    assert len(bars) == 1
    assert "line 3" in warnings[0]


def test_an_order_that_is_given_settles_ambiguous_dates(read):
    assert read("date,close\n03/04/2025,10\n", DateOrder.DMY)[0][0].day == date(2025, 4, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("date,close\n", "no prices"),
        ("when,last\n2025-03-03,1\n", "no header with the columns date and close"),
        ("date,close\n03/04/2025,10\n", "line 2: 03/04/2025 could have the month or the day first"),
        ("date,close\n13/04/2025,10\n04/14/2025,10\n", "line 3: '04/14/2025' is not a date in the order"),
        ('date,close\n2025-03-03,"1,234"\n', "line 2: the comma in 1,234"),
        ("date,close\n2025-03-03,10,5\n", "line 2: 3 values under 2 headings"),
        ("date,close\n2025-03-03,ten\n", "line 2: 'ten' is not a number"),
        ("date,close\n2025-03-03,1e999\n", "line 2: '1e999' is not a number"),
        ("date,close\n2025-03-03,-1\n", "line 2: a price must be above zero"),
        ("date,close\n2025-03-03,1\n2025-03-03,2\n", "line 3: 2025-03-03 appears twice"),
        ("Price,Close,Close\nTicker,A,B\nDate,,\n2025-03-03,1,2\n", "several close columns"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_ordinary_moves_raise_no_warning():
    assert price_warnings("ACME", [Bar(date(2025, 3, 3), 100, 130), Bar(date(2025, 3, 4), 110, 90)]) == []
