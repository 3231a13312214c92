import json
import math

import pytest

from tests.datasets import DAYS, write_dataset


@pytest.fixture
def score(cli, tmp_path):
    rows = [(DAYS[0], 8, 10), (DAYS[1], 12, 15), (DAYS[2], 18, 12), (DAYS[3], 24, 6)]
    write_dataset(tmp_path / "data", {"ACME": rows, "OTHER": rows})

    def run(text, *flags):
        (tmp_path / "decisions").write_text(text)
        return cli("score", "decisions", "--data", "data", "--json", *flags)

    return run


WORDS = "date,action\n2025-03-03,buy\n2025-03-04,hold\n2025-03-05,sell\n2025-03-06,buy\n"


@pytest.mark.parametrize(
    "text",
    [
        WORDS,
        "Symbol;Date;Direction\nacme;3/6/25;+1\nacme;3/5/25;-1,0\nacme;3/4/25;0\nacme;3/3/25;1.0\nOTHER;3/3/25;-1\n",
        "\n".join(json.dumps({"date": str(d), "signal": s}) for d, s in zip(DAYS, (1, 0, -1, 1), strict=False)),
    ],
)
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--protocol", "finllm"], math.log(15 / 10) - math.log(6 / 12)),
        ([], 24 / 12 * 0.9995 / 1.0005 - 1),
        (["--made-at", "before-open", "--set", "backtest.cost_bps=0"], 18 / 8 * 6 / 24 - 1),
    ],
)
def test_decisions_of_another_tool_fill_by_the_protocol(score, text, flags, expected):
    summary = json.loads(score(text, "--ticker", "ACME", "--date-order", "mdy", *flags).out)
    assert summary["decisions"] == {"buy": 2, "sell": 1, "hold": 1, "failed": 0}
    assert summary["metrics"]["agent"]["cumulative_return"] == pytest.approx(expected)


def test_gaps_in_a_file_and_the_meaning_of_zero_are_reported(score):
    ran = score("ticker,date,action\nACME,2025-03-02,1\nACME,2025-03-03,1\nACME,2025-03-05,0\n")
    assert "left out 1 decision(s) on days with no price, first on 2025-03-02" in ran.err
    assert "1 day(s) have no decision, first 2025-03-04" in ran.err
    assert "0 is read as hold" in ran.err


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (WORDS, [], "line 2: the decision names no ticker. Pass --ticker"),
        (WORDS, ["--ticker", "NOPE"], "has no prices/NOPE.csv"),
        (WORDS, ["--ticker", "ACME", "--start", "2026-01-01"], "no decision in that window"),
        (WORDS, ["--ticker", "ACME", "--made-at", "noon"], "--made-at is before-open or close"),
        ("date,action\n03/04/2025,buy\n", ["--ticker", "ACME"], "Pass --date-order mdy or dmy"),
        ("date,action\n2025-03-03,0.5\n", ["--ticker", "ACME"], "line 2: '0.5' is not a decision"),
        ("date,action\n2025-03-03,\n", ["--ticker", "ACME"], "line 2: '' is not a decision"),
        (WORDS + "2025-03-03,sell\n", ["--ticker", "ACME"], "line 6: ACME has two different decisions"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(score, text, flags, message):
    ran = score(text, *flags)
    assert ran.status == 2
    assert message in ran.err
