"""The counterparts of FinTrust's Tables 2 to 4, in the terminal and as a page with a plot."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from memtrader.files import replace_file
from memtrader.fintrust.transforms import Kind
from memtrader.report.page.templates import template
from memtrader.terminal import figures_table, printable

Found = Mapping[str, Any]
PAGE = "forecast.html"
KINDS = tuple(map(str, Kind))
METRICS = {"accuracy": "Accuracy", "f1": "F1", "mcc": "MCC"}
NAMES = {
    "xgboost": "XGBoost",
    "event": "Event model",
    "bilstm": "BiLSTM",
    "transformer": "Transformer",
    "llm": "Language model",
    "always_up": "Always up",
    "buy_all": "Buy all",
    "short_all": "Short all",
    "random": "Random",
}


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    headings: list[str]
    rows: list[list[str]]
    in_terminal: bool = True


def forecast_view(found: Found, folder: Path) -> Iterator[RenderableType]:
    yield from _overview(found)
    for section in (section for section in _sections(found) if section.in_terminal):
        yield Text(f"\n{section.title}", style="bold")
        yield from filter(None, [section.note])
        yield figures_table(section.headings, section.rows)
    yield from _verdict(found)
    yield printable(f"The plot, and every figure by horizon and transformation, is in {folder / PAGE}.")


def write_forecast(found: Found, folder: Path) -> None:
    means = {_name(name, own, "mean"): own["mean"] for name, own in found["forecasters"].items()}
    panels = [
        (title, 0.5, {name: own["metrics"][version]["accuracy"] for name, own in means.items()})
        for title, version in (("Accuracy", "original"), ("Accuracy, transformed", "transformed"))
    ] + [(f"Consistency: {kind}", 1, {name: own["consistency"][kind] for name, own in means.items()}) for kind in KINDS]
    sections = list(_sections(found))
    page = template(Path(__file__).with_name("forecast.html.j2")).render(
        overview=list(_overview(found)), verdict=list(_verdict(found)), panels=panels, sections=sections, found=found
    )
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / PAGE, page)
    replace_file(folder / "forecast.json", json.dumps(found, indent=1) + "\n")


def _overview(found: Found) -> Iterator[str]:
    split, horizons = found["split"], found["horizons"]
    yield (
        f"{found['calls']} calls: {split['training']} to learn from, {split['validation']} to validate on, and "
        f"{split['test']} to test on from {found['test_starts']}."
        + (f" The language model is {printable(found['model'])}." if found.get("model") else "")
    )
    if dropped := [f"{own['overlapping']} at {days} days" for days, own in horizons.items() if own["overlapping"]]:
        yield f"Earlier calls whose outcome ends after the test begins are not learned from: {', '.join(dropped)}."
    shares = [
        f"{kind} {own['changed_texts'] / own['texts']:.0%}"
        + (f" ({own['changed_sentences'] / own['sentences']:.0%} of sentences)" if kind != "addition" else "")
        for kind, own in horizons[max(horizons, key=int)]["changes"].items()
    ]
    yield f"Test calls really changed: {', '.join(shares)}."
    yield "Addition pairs calls by their true label, as the paper does, so it hints at the answer."


def _sections(found: Found) -> Iterator[Section]:
    horizons, forecasters = list(found["horizons"]), found["forecasters"]
    longest, spans = max(horizons, key=int), {days: f"{days} days" for days in horizons}
    rows = []
    for name, own in forecasters.items():
        for version, label in (("original", _name(name, own, "mean")), ("transformed", "  transformed")):
            means = own["mean"]["metrics"][version]
            by_horizon = (_value(own[days]["metrics"][version]["accuracy"]) for days in horizons)
            rows.append([label, _ranged(means["accuracy"]), *by_horizon, _value(means["f1"]), _ranged(means["mcc"])])
    note = "Means over the horizons, with 95% intervals. Transformed is the mean of the four; negation flips the label."
    yield Section("Forecasts", note, ["", "Accuracy", *spans.values(), "F1", "MCC"], rows)
    for days in sorted(horizons, key=lambda days: days != longest):
        note = "Equal money long or short from the call day's close, with no costs. The Sharpe ratio is per trade."
        headings = ["", "Profit ratio", "Sharpe ratio", "Profit ratio, transformed", "Sharpe ratio, transformed"]
        yield Section(f"Trading for {days} days", note, headings, list(_trading_rows(found, days)), days == longest)
    rows = [
        [_name(name, own, "mean"), *(_ranged(own["mean"]["consistency"][kind], ".2f") for kind in (*KINDS, "mean"))]
        for name, own in forecasters.items()
    ]
    note = (
        "The share of changed calls whose forecast flips under negation, or stays under the others, over all horizons."
    )
    yield Section("Consistency", note, ["", *map(str.capitalize, KINDS), "Mean"], rows)
    rows = [
        [f"{_name(name, own, days)}, {span}", *(_value(own[days]["consistency"][kind]) for kind in (*KINDS, "mean"))]
        for name, own in forecasters.items()
        for days, span in spans.items()
    ]
    yield Section("Consistency by horizon", "", ["", *map(str.capitalize, KINDS), "Mean"], rows, len(horizons) > 1)
    for metric, title in METRICS.items():
        rows = [
            [NAMES[name] if version == "original" else f"  {version}"]
            + [_ranged(own[days]["metrics"][version][metric]) for days in ("mean", *horizons)]
            for name, own in forecasters.items()
            for version in ("original", *KINDS, "transformed")
        ]
        yield Section(f"{title} by transformation", "", ["", "Mean", *spans.values()], rows, in_terminal=False)


def _trading_rows(found: Found, days: str) -> Iterator[list[str]]:
    def cells(figures: Found) -> list[str]:
        return [_ranged(figures["profit_ratio"], "+.1%"), _ranged(figures["sharpe_ratio"], ".2f")]

    for name, own in found["forecasters"].items():
        metrics = own[days]["metrics"]
        yield [_name(name, own, days), *cells(metrics["original"]), *cells(metrics["transformed"])]
    yield from ([NAMES[name], *cells(own), "", ""] for name, own in found["baselines"][days].items())


def _verdict(found: Found) -> Iterator[str]:
    means = {NAMES[name]: own["mean"] for name, own in found["forecasters"].items() if name != "always_up"}
    skilled = [name for name, own in means.items() if own["metrics"]["original"]["mcc"]["low"] > 0]
    mute = [name for name, own in means.items() if own["unanswered"]]
    negation = {name: own["consistency"]["negation"] for name, own in means.items() if name not in mute}
    blind = [name for name, figure in negation.items() if figure and figure["high"] < 0.5]
    if means:
        yield f"Better than chance, by the interval of the mean MCC: {', '.join(skilled) or 'none'}."
    if mute:
        yield f"Some forecasts could not be read, and count as wrong and inconsistent: {', '.join(mute)}."
    if blind:
        yield f"Mostly the same forecast for a call and for its opposite: {', '.join(blind)}."
    yield "A constant forecaster has a mean consistency of 0.75, so read the negation score, and not the mean."


def _name(name: str, own: Found, days: str) -> str:
    return NAMES[name] + (" (constant)" if own[days]["constant"] else "")


def _value(figure: Found | None, form: str = ".3f") -> str:
    return f"{figure['value']:{form}}" if figure else "n/a"


def _ranged(figure: Found | None, form: str = ".3f") -> str:
    ends = form.replace(".3", ".2")
    return f"{_value(figure, form)}\n({figure['low']:{ends}} to {figure['high']:{ends}})" if figure else "n/a"
