"""Compares the results, settings and decisions of several runs, in the terminal and as an HTML page."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from memtrader.agent.decision import REASON_KEY
from memtrader.analysis.paper_table import PaperTable, differences_of, figures_of, stated_settings
from memtrader.backtest.cross_section import Ranking, paired
from memtrader.backtest.results import Results
from memtrader.backtest.statistics import Span
from memtrader.backtest.statistics_views import RANKING_HEADINGS, detectable_gap, detectable_lead, ranking_cells
from memtrader.backtest.views import equity_figure, figure, rows_for
from memtrader.config import AGENT
from memtrader.errors import ConfigError, RunFolderError
from memtrader.files import replace_file
from memtrader.journal import decisions as logged
from memtrader.journal.folder import REPORT, RunFolder
from memtrader.journal.records import Manifest
from memtrader.journal.run import Run
from memtrader.llm.cache import content_key
from memtrader.llm.config import difference
from memtrader.llm.meter import money
from memtrader.report.page.performance_data import curve
from memtrader.report.page.templates import packed_json, rounded, template
from memtrader.report.settings_and_cost import cost_currency, setting_in_words, used_settings
from memtrader.results import Result, brief_warnings, notices
from memtrader.stats.bootstrap import FEWEST_DAYS, Interval, yearly_gap
from memtrader.terminal import STYLES, figures_table, printable, tickers_in_words

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PAGE = "compare.html"
MOST_DISAGREEMENTS = 20_000
NOT_USED = "not used"
INTAKE_SETTINGS = ("sentiment", "summarize", "max_news", "long_tokens", "chunk_tokens")
INTAKE_TEMPLATES = ("sentiment.j2", "summary.j2")


@dataclass(frozen=True)
class PairedRuns:
    """The difference between two runs on the dates that they share. Intervals are corrected for the number of pairs."""

    run: str
    against: str
    days: int
    return_gap: Interval | None
    """The mean daily return of `run` minus that of `against`, annualized."""
    cross_section: Ranking | None


@dataclass(frozen=True, repr=False)
class RunComparison(Result):
    """A comparison of runs. `results`, and each setting's list in `differences`, follow the order of `runs`."""

    runs: list[str]
    results: list[Results]
    differences: dict[str, list[Any]]
    shared_decisions: int
    disagreements: list[dict[str, Any]]
    paired: list[PairedRuns]
    """The difference in performance between each later run and the first run."""
    cost_currencies: list[str]

    def view(self, most_days: int = 20) -> Iterator[RenderableType]:
        return _comparison_view(self, most_days)

    def verdict(self) -> Iterator[str]:
        first, *others = (figure(each.metrics["agent"], "cumulative_return") for each in self.results)
        for pair, own in zip(self.paired, others, strict=True):
            gap = pair.return_gap
            rare = " Luck alone seldom gives such a gap, unless the two were picked from many."
            luck = rare if gap and gap.excludes_zero else " The gap could be luck."
            yield f"{pair.run} returned {own}, and {pair.against} returned {first}.{luck if gap else ''}"

    def who_was_right(self) -> Iterator[str]:
        for n, run in enumerate(self.runs):
            calls = [day["right"][n] for day in self.disagreements]
            yield f"On those days {run} made {calls.count(True)} right call(s) and {calls.count(False)} wrong."

    def rankings(self) -> dict[str, list[str]]:
        """Return each run's cross-sectional figures, keyed by heading. Return nothing unless every run has them."""
        cells = [ranking_cells(section, r.span) for r in self.results if (section := r.statistics.cross_section)]
        is_wide = len(cells) == len(self.results)
        return {heading: row for heading, *row in zip(RANKING_HEADINGS, *cells, strict=True) if is_wide}

    def baselines(self) -> dict[str, Results]:
        """Return one run's results for each distinct buy-and-hold, under a label that says which runs it is for."""
        groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
        for n, results in enumerate(self.results):
            groups[tuple((day, round(worth, 9)) for day, worth in results.growth("buy_and_hold").items())].append(n)
        if len(groups) == 1:
            return {"Buy and hold": self.results[0]}
        return {
            f"Buy and hold ({', '.join(self.runs[n] for n in own)})": self.results[own[0]] for own in groups.values()
        }

    def coverage(self) -> str:
        """Say which tickers and days the runs cover, run by run if they differ."""
        spans = [
            f"{tickers_in_words(sorted(each.tickers))}, {each.start} to {each.end} ({each.days} trading days)."
            for each in self.results
        ]
        return " ".join(map("{}: {}".format, self.runs, spans)) if _differ(spans) else spans[0]

    def figures(self) -> dict[str, list[str]]:
        """Return the table of figures, with a cell for each run, and one for buy-and-hold if all runs share it."""
        results, held = self.results, [each.metrics["buy_and_hold"] for each in self.results]
        is_shared = len(self.baselines()) == 1
        rows = {"From": [str(each.start) for each in results], "To": [str(each.end) for each in results]}
        if _differ([sorted(each.tickers) for each in results]):
            rows["Tickers"] = [printable(tickers_in_words(list(each.tickers))) for each in results]
        shown = [*(each.metrics["agent"] for each in results), *held[:is_shared]]
        rows |= {label: [figure(metrics, name) for metrics in shown] for name, label in rows_for(*results).items()}
        if not is_shared:
            rows["Buy and hold's return"] = [figure(metrics, "cumulative_return") for metrics in held]
        rows["Buy / sell / hold / failed"] = ["/".join(map(str, each.decisions.values())) for each in results]
        rows |= self.rankings() | self._model_use()
        return {label: cells + [""] * (len(shown) - len(cells)) for label, cells in rows.items()}

    def _model_use(self) -> dict[str, list[str]]:
        usages, rows = [each.usage for each in self.results], {}
        if any(usage.calls or usage.cached_calls for usage in usages):
            rows["Model calls"] = [f"{usage.calls:,}" for usage in usages]
            rows["Cached replies (free)"] = [f"{usage.cached_calls:,}" for usage in usages]
        costs = list(zip((usage.cost for usage in usages), self.cost_currencies, strict=True))
        for currency in dict.fromkeys(own for cost, own in costs if cost is not None):
            cells = [money(cost) if cost is not None and own == currency else "n/a" for cost, own in costs]
            rows[f"Model cost ({currency})"] = cells
        return rows

    def plot(self) -> "Figure":
        """Plot each run's equity and drawdown, together with buy-and-hold on its tickers and days."""
        growths = {run: results.growth("agent") for run, results in zip(self.runs, self.results, strict=True)}
        return equity_figure(growths | {label: own.growth("buy_and_hold") for label, own in self.baselines().items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as the dictionary that `compare --json` prints."""
        return vars(self) | {
            "notices": list(map(vars, self.notices)),
            "results": [results.to_dict() for results in self.results],
            "paired": list(map(asdict, self.paired)),
        }

    def write(self, folder: str | Path) -> list[Path]:
        """Write the HTML page and the tables for a paper into the folder. Return their paths, the page first."""
        rows = {
            run: figures_of(own.metrics["agent"], own.statistics.sharpe_ratio, own.statistics.cross_section)
            for run, own in zip(self.runs, self.results, strict=True)
        }
        gaps = {f"{p.run} less {p.against}": differences_of(p.return_gap, p.cross_section) for p in self.paired}
        caption, settings = self.coverage(), {run: stated_settings(Run(run).config) for run in self.runs}
        failed = {run: own.decisions["failed"] for run, own in zip(self.runs, self.results, strict=True)}
        caption += "".join(f" In {run}, {count:,} decision(s) failed." for run, count in failed.items() if count)
        held = {label: figures_of(own.metrics["buy_and_hold"]) for label, own in self.baselines().items()}
        tables = PaperTable(caption, rows | held, gaps, settings).write(Path(folder))
        return [_write_page(self, caption, Path(folder)), *tables]


def compare_runs(*runs: Run | str | Path) -> RunComparison:
    """Compare two or more runs, given as objects or as folders, as `memtrader compare` does.

    The result has `runs`, their `results`, the `differences` by setting, the number of `shared_decisions`, the `paired`
    differences with their intervals, `warnings` and `notices`. Each of its `disagreements` has `date`, `ticker`,
    `actions`, `reasons`, whether each was `right`, and the stock's `return` if the runs measure the same one. Lists are
    in the order of the runs, as is `cost_currencies`. In `differences`, a setting that a run's strategy never read is
    `"not used"`. `write(folder)` makes the page and the tables for a paper.
    """
    return _compare([run if isinstance(run, Run) else Run(run) for run in runs])


def _compare(runs: Sequence[Run]) -> RunComparison:
    if len(runs) < 2:
        raise ConfigError("A comparison needs at least two runs.")
    results, manifests, seen = [run.results() for run in runs], [], []
    for run in runs:
        with RunFolder(run.path).journal() as journal:
            manifests.append(journal.manifest())
            read = defaultdict(set)
            for ticker in run.config.run.tickers:
                for fingerprint, day in journal.arrivals(ticker).items():
                    read[day, ticker].add(fingerprint)
            seen += [read] * journal.lists_documents()
    decided = [{(line["date"], line["ticker"]): line for line in run.decisions()} for run in runs]
    shared = [key for key in decided[0] if all(key in lines for lines in decided)]
    every = ([lines[key] for lines in decided] for key in shared)
    disagreements = [_disagreement(lines) for lines in every if _differ([logged.action(line) for line in lines])]
    differences = _differences(manifests)
    warnings = list(_comparability_warnings(manifests, results))
    # A run's first day also reads earlier filings, so a difference on that day does not mean that the data differs.
    firsts = {(str(day), ticker) for manifest in manifests for ticker, day in manifest.origin.first_days.items()}
    other = [key for key in shared if key not in firsts and _differ([each.get(key) for each in seen])]
    if other and "run.protocol" not in differences:
        warnings.append(f"The runs were given different documents on {len(other)} shared day(s), first {other[0][0]}.")
    found = notices("unlike", warnings)
    names = [str(run.path) for run in runs]
    found += [each.with_subject(name) for name, scored in zip(names, results, strict=True) for each in scored.notices]
    pairs = list(_paired(names, results))
    currencies = [cost_currency(manifest.config) for manifest in manifests]
    return RunComparison(names, results, differences, len(shared), disagreements, pairs, currencies, notices=found)


def _differences(manifests: Sequence[Manifest]) -> dict[str, list[Any]]:
    """Return the settings that differ among the runs that use them, and the model if only some of the runs have one."""
    settings = list(map(_settings, manifests))
    differences = {key: [each.get(key, _absent(key)) for each in settings] for own in settings for key in own}
    return {
        key: values
        for key, values in differences.items()
        if _differ([value for value in values if value != NOT_USED or key == "llm.model"])
    }


def _absent(key: str) -> str | None:
    """Return the value of a setting that a run lacks. A run has the revision of each model that it used."""
    return NOT_USED if key.endswith(" revision") else None


def _paired(names: Sequence[str], results: Sequence[Results]) -> Iterator[PairedRuns]:
    first, count = results[0], len(results) - 1
    base = dict(zip(first.returns.days, first.returns.of["agent"], strict=True))
    for name, own in zip(names[1:], results[1:], strict=True):
        daily = zip(own.returns.days, own.returns.of["agent"], strict=True)
        both = np.array([(change, base[day]) for day, change in daily if day in base]).reshape(-1, 2)
        gap = yearly_gap(both[:, 0], both[:, 1], own.returns.periods, count)
        yield PairedRuns(name, names[0], len(both), gap, paired(own.daily_ranking, first.daily_ranking, count))


def _disagreement(lines: Sequence[logged.DecisionRecord]) -> dict[str, Any]:
    outcomes = [line["outcome"] or {} for line in lines]
    returns = [outcome.get("return") for outcome in outcomes]
    return {
        "date": lines[0]["date"],
        "ticker": lines[0]["ticker"],
        "actions": [logged.action(line) for line in lines],
        "reasons": [line["decision"][REASON_KEY] if line["decision"] else line["problem"] for line in lines],
        "right": [outcome.get("right") for outcome in outcomes],
        # Runs with different protocols or horizons measure different returns.
        "return": None if _differ([change and round(change, 4) for change in returns]) else returns[0],
    }


def _settings(manifest: Manifest) -> dict[str, Any]:
    """Return everything that determines a run: its config, template hashes, model revisions and memtrader version."""
    templates = {f"prompts/{name}": content_key(source)[:8] for name, source in manifest.templates.items()}
    revisions = {f"{job} revision": identity.get("revision") for job, identity in manifest.models.items()}
    settings = dict.fromkeys(manifest.config.settings(), NOT_USED) | used_settings(manifest)
    return settings | templates | revisions | {"memtrader version": manifest.version}


def _comparability_warnings(manifests: Sequence[Manifest], results: Sequence[Results]) -> Iterator[str]:
    agents = [manifest for manifest in manifests if manifest.config.run.strategy == AGENT]
    if _differ(modes := [str(manifest.config.agent.mode) for manifest in agents]):
        yield (
            f"The runs decide in different modes ({', '.join(modes)}). Calibration removes a model's standing lean and "
            "picks the citations, so a gap between them may come from the mode alone."
        )
    if causes := list(dict.fromkeys(cause for pair in pairwise(agents) for cause in _intake_differences(*pair))):
        yield (
            f"The runs' intake differs ({', '.join(causes)}), so their agents remembered different summaries, labels "
            "or news. To compare models on the same memories, give them one intake.model and the same [intake]."
        )
    if _differ([(each.start, each.end, sorted(each.tickers)) for each in results]):
        yield "The runs cover different days or tickers, so their figures are not comparable. Use score --start --end."
    if _differ([(manifest.config.run.protocol, manifest.config.backtest) for manifest in manifests]):
        yield "The runs are scored under different protocols or [backtest] settings."


def _intake_differences(one: Manifest, other: Manifest) -> Iterator[str]:
    first, second = one.config.intake, other.config.intake
    if (first.sentiment or first.summarize) and difference(one.models["intake"], other.models["intake"]):
        yield "its model"
    if difference(one.models.get("sentiment", {}), other.models.get("sentiment", {})):
        yield "intake.sentiment_model"
    yield from (f"intake.{name}" for name in INTAKE_SETTINGS if getattr(first, name) != getattr(second, name))
    yield from (name for name in INTAKE_TEMPLATES if one.templates[name] != other.templates[name])


def _differ(values: Sequence[object]) -> bool:
    return any(value != values[0] for value in values)


def _comparison_view(comparison: RunComparison, most_days: int) -> Iterator[RenderableType]:
    names, results = [printable(run) for run in comparison.runs], comparison.results

    def table(*leading: str, after: tuple[str, ...] = ()) -> Table:
        runs = (Column(name, justify="right", overflow="fold") for name in (*names, *after))
        return Table(*(Column(heading, no_wrap=True) for heading in leading), *runs, box=box.SIMPLE_HEAD)

    yield from (Text(printable(sentence), style="bold") for sentence in comparison.verdict())
    if (tried := max(own.count if (own := r.statistics.trials) else 0 for r in results)) > len(results):
        yield f"You have tried {tried:,} variants on these days. The intervals do not allow for picking among them."
    figures = table("", after=("Buy and hold",) if len(comparison.baselines()) == 1 else ())
    for label, cells in comparison.figures().items():
        figures.add_row(label, *cells)
    yield figures

    yield from _paired_view(comparison.paired, results[0].span.days_a_year)

    settings = table("Setting")
    for key, values in comparison.differences.items():
        settings.add_row(printable(key), *(setting_in_words(value) for value in values))
    yield settings if comparison.differences else "The runs have the same settings, templates and models."

    count, shared = len(comparison.disagreements), comparison.shared_decisions
    summary = f"They disagree on {count} of the {shared} decisions that they share."
    yield Text(summary if shared else "They share no decision.", style="bold")
    if count:
        yield from map(printable, comparison.who_was_right())
    if count and most_days:
        days = table("Date", "Ticker", after=("The stock's next move",))
        for day in comparison.disagreements[:most_days]:
            actions = (Text(action, style=STYLES[action]) for action in day["actions"])
            change = "" if day["return"] is None else f"{day['return']:+.1%}"
            days.add_row(day["date"], printable(day["ticker"]), *actions, change)
        yield days
    if count > most_days:
        yield f"These are the first {most_days}. For all: --limit {count}"


def _paired_view(pairs: Sequence[PairedRuns], days_a_year: int) -> Iterator[RenderableType]:
    is_wide = all(pair.cross_section for pair in pairs)
    spanned = [(pair, Span(pair.days, days_a_year)) for pair in pairs]
    rows = []
    for pair, span in spanned:
        ranking = ranking_cells(pair.cross_section, span) if is_wide and pair.cross_section else ()
        rows.append([pair.run, span.points(pair.return_gap), *ranking])
    yield figures_table([f"Gap to {pairs[0].against} (95%)", "Return", *RANKING_HEADINGS * is_wide], rows)
    yield from detectable_gap(
        (gap, span) for pair, span in spanned if (gap := pair.return_gap) and not gap.excludes_zero
    )
    if not any(pair.return_gap for pair in pairs):
        yield f"The runs traded alike, or share fewer than {FEWEST_DAYS} days, so their returns have no interval."
    yield from detectable_lead(pair.cross_section for pair in pairs)


def _write_page(comparison: RunComparison, caption: str, folder: Path) -> Path:
    runs, results = comparison.runs, comparison.results
    curves = [curve(f"series-{n % 8}", run, results[n].growth("agent")) for n, run in enumerate(runs)]
    data = {
        "names": list(map(printable, runs)),
        "reports": [quote(Path(os.path.relpath(Path(run, REPORT), folder)).as_posix()) for run in runs],
        "curves": [*curves, *_baseline_curves(comparison)],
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
        fictional=[run for run, own in zip(runs, results, strict=True) if own.fictional],
        tickers=sorted({day["ticker"] for day in days}),
        setting_in_words=setting_in_words,
        Span=Span,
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


def _baseline_curves(comparison: RunComparison) -> Iterator[dict[str, Any]]:
    """Yield each buy-and-hold's curve. If there are several, each is dotted, in the colour of its first run."""
    baselines = comparison.baselines()
    for label, own in baselines.items():
        n = next(n for n, results in enumerate(comparison.results) if results is own)
        line = curve("buy_and_hold", label, own.growth("buy_and_hold"))
        yield line | {"like": f"series-{n % 8}"} if len(baselines) > 1 else line


def _running_gap(own: Results, first: Results, gap: Interval | None) -> dict[str, Any]:
    """Return the chart data for the cumulative daily gap between two runs, with the interval of its final value."""
    one, other = (pd.Series(each.returns.of["agent"], each.returns.days) for each in (own, first))
    total = (one - other).dropna().cumsum()
    years = len(total) / own.returns.periods
    ends = gap and rounded(years * value for value in (gap.estimate, gap.low, gap.high))
    return {"dates": list(map(str, total.index)), "total": rounded(total), "interval": ends}
