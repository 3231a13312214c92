from datetime import date

import pytest

from memtrader import DataError
from memtrader.market.dataset import Dataset
from memtrader.market.prices import Bar, price_warnings
from tests.datasets import write_dataset


@pytest.fixture
def read(tmp_path):
    def read_text(text, settings=""):
        write_dataset(tmp_path, {}, settings=settings)
        (tmp_path / "prices" / "ACME.csv").write_text(text)
        dataset = Dataset(tmp_path)
        return dataset.bars("ACME"), dataset.warnings

    return read_text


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
    assert read("date,close\n03/04/2025,10\n", 'date_order = "dmy"')[0][0].day == date(2025, 4, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("date,close\n", "no prices"),
        ("when,last\n2025-03-03,1\n", "no column for a date"),
        ("date,close\n03/04/2025,10\n", "line 2: 03/04/2025 could have the month or the day first"),
        ("date,close\n13/04/2025,10\n04/14/2025,10\n", "line 3: '04/14/2025' is not a date in the order"),
        ('date,close\n2025-03-03,"1,234"\n', "line 2: the comma in 1,234"),
        ("date,close\n2025-03-03,10,5\n", "line 2: 3 values under 2 headings"),
        ("date,close\n2025-03-03,ten\n", "line 2: 'ten' is not a number"),
        ("date,close\n2025-03-03,1e999\n", "line 2: '1e999' is not a number"),
        ("date,close\n2025-03-03,-1\n", "line 2: a price must be above zero"),
        ("date,close\n2025-03-03,1\n2025-03-03,2\n", "line 3: 2025-03-03 appears twice"),
        ("date,close,Close\n2025-03-03,1,2\n", "several close columns"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_ordinary_moves_raise_no_warning():
    assert price_warnings("ACME", [Bar(date(2025, 3, 3), 100, 130), Bar(date(2025, 3, 4), 110, 90)]) == []
