"""Writes a comparison as one page."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from memtrader.analysis.comparison import RunComparison, setting_in_words
from memtrader.backtest.results import Results
from memtrader.backtest.views import rows_for
from memtrader.errors import RunFolderError
from memtrader.files import replace_file
from memtrader.report.files import REPORT
from memtrader.report.page.account import curve
from memtrader.report.page.packing import packed_json, rounded
from memtrader.report.page.templates import template
from memtrader.results import brief_warnings
from memtrader.stats.bootstrap import Interval
from memtrader.terminal import printable

PAGE = "compare.html"
MOST_DISAGREEMENTS = 20_000


def write_page(comparison: RunComparison, caption: str, folder: Path) -> Path:
    runs, results = comparison.runs, comparison.results
    curves = [curve(f"series-{n % 8}", run, results[n].growth("agent")) for n, run in enumerate(runs)]
    data = {
        "names": list(map(printable, runs)),
        "reports": [quote(Path(os.path.relpath(Path(run, REPORT), folder)).as_posix()) for run in runs],
        "curves": [*curves, curve("buy_and_hold", "Buy and hold", results[0].growth("buy_and_hold"))],
        "gaps": [
            _running_gap(own, results[0], pair.return_gap)
            for own, pair in zip(results[1:], comparison.paired, strict=True)
        ],
    }
    days = [
        day | {"reasons": list(map(printable, day["reasons"]))}
        for day in comparison.disagreements[-MOST_DISAGREEMENTS:]
    ]
    page = template(Path(__file__).with_name("comparison.html.j2")).render(
        comparison=comparison,
        caption=caption,
        rows=rows_for(*results),
        setting_in_words=setting_in_words,
        warnings=brief_warnings(comparison.notices),
        listed=len(days),
        data=data,
        days=packed_json(days),
    )
    try:
        replace_file(folder / PAGE, page)
    except OSError as error:
        raise RunFolderError(f"The page cannot be written to {folder}: {error.strerror or error}.") from error
    return folder / PAGE


def _running_gap(own: Results, first: Results, gap: Interval | None) -> dict[str, Any]:
    """The sum of the daily gaps so far, and the interval of where it ends."""
    one, other = (pd.Series(each.returns.of["agent"], each.returns.days) for each in (own, first))
    total = (one - other).dropna().cumsum()
    years = len(total) / own.returns.periods
    ends = gap and rounded(years * value for value in (gap.estimate, gap.low, gap.high))
    return {"dates": list(map(str, total.index)), "total": rounded(total), "interval": ends}
