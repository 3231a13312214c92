"""Writes a study's figures and settings as a table for a paper, in Markdown, LaTeX and CSV."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import tabulate

from memtrader.backtest.cross_section import CrossSection, Ranking
from memtrader.backtest.metrics import Metrics
from memtrader.config import AGENT, Config
from memtrader.config.changes import MAY_CHANGE
from memtrader.config.presets import with_preset
from memtrader.files import replace_file
from memtrader.report.safe_csv import as_csv
from memtrader.stats.bootstrap import Interval
from memtrader.terminal import printable

Figures = dict[str, Interval | float | None]
"""One row's figures, keyed by the names in `COLUMNS`."""
COLUMNS = {
    "cumulative_return": ("Return", "+.1%"),
    "sharpe_ratio": ("Sharpe ratio", ".2f"),
    "max_drawdown": ("Drawdown", ".1%"),
    "yearly_return": ("Return a year", "+.1%"),
    "rank_ic": ("Rank IC", "+.3f"),
    "gap_ic": ("Gap IC", "+.3f"),
    "long_short": ("Long-short a year", "+.1%"),
}
ALWAYS_STATED = ("llm.model", "agent.preset", "run.protocol", "run.strategy")
FILES = ("paper.md", "paper.tex", "paper.csv")
_MARKDOWN = re.compile(r"([\\`*_\[\]<>|&!#$~])")


def figures_of(metrics: Metrics, sharpe: Interval | None = None, ranking: CrossSection | None = None) -> Figures:
    own = {"cumulative_return": metrics.cumulative_return, "sharpe_ratio": sharpe or metrics.sharpe_ratio}
    return {**own, "max_drawdown": metrics.max_drawdown, **_ranked(ranking)}


def differences_of(gap: Interval | None, ranking: Ranking | None) -> Figures:
    return {"yearly_return": gap, **_ranked(ranking)}


def stated_settings(config: Config) -> dict[str, Any]:
    """Return the settings that a paper should state: the main ones, and those that differ from the preset's defaults.

    URLs and model options are left out, since they may hold secrets. A path is cut to its last part, since the rest may
    hold a user's name.
    """
    usual = with_preset(Config().with_settings({"agent.preset": config.agent.preset})).settings()
    # A run writes out "all that are remembered" as a number.
    usual["intake.max_labelled"] = usual["intake.max_labelled"] or config.intake.max_news
    return {
        key: Path(value).name
        if key.endswith(("data", "memory_from", "strategy", "sentiment_model")) and value
        else value
        for key, value in config.settings().items()
        if (key in ALWAYS_STATED and (key.startswith("run.") or config.run.strategy == AGENT))
        or value != usual.get(key)
        if key.startswith("run.") or key not in MAY_CHANGE
        if not key.endswith(("base_url", "prompts.folder")) and ".options" not in key
    }


@dataclass(frozen=True)
class PaperTable:
    caption: str
    rows: Mapping[str, Figures]
    differences: Mapping[str, Figures]
    """The paired differences between rows. Their intervals are corrected so that all of them hold at once."""
    settings: Mapping[str, Mapping[str, Any]]
    """The settings to state below the table, keyed by the name of the row or variant that they belong to."""

    def write(self, folder: Path) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in zip(FILES, (self.markdown(), self.latex(), self.csv()), strict=True):
            replace_file(folder / name, text)
        return [folder / name for name in FILES]

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return _MARKDOWN.sub(r"\\\1", text)

        tables = (_laid_out([list(map(escaped, row)) for row in grid], "pipe") for grid in self._grids())
        return "\n\n".join([escaped(self._caption), *tables, *map(escaped, self._notes())]) + "\n"

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return "".join(tabulate.LATEX_ESCAPE_RULES.get(character, character) for character in text)

        # A row's name is in braces, or the line break before it would take a leading [ or * as its argument.
        grids = ([[f"{{{escaped(row[0])}}}", *map(escaped, row[1:])] for row in grid] for grid in self._grids())
        tables = "\n\n\\medskip\n".join(_laid_out(grid, "latex_raw") for grid in grids)
        notes = "\n".join(f"\\par {escaped(note)}" for note in self._notes())
        opening = f"\\begin{{table}}\n\\centering\\footnotesize\n\\caption{{{escaped(self._caption)}}}"
        return f"{opening}\n{tables}\n\n\\medskip\\raggedright\n{notes}\n\\end{{table}}\n"

    def csv(self) -> str:
        """Return the table as CSV, with a line for each unrounded figure and then a line for each setting."""
        lines: list[dict[str, Any]] = []
        for kind, rows in (("figure", self.rows), ("difference", self.differences)):
            for row, figures in rows.items():
                for name, value in figures.items():
                    numbers = asdict(value) if isinstance(value, Interval) else {"estimate": value}
                    lines.append({"kind": kind, "row": row, "name": name, **numbers})
        for row, settings in self.settings.items():
            lines += [{"kind": "setting", "row": row, "name": k, "value": _shown(v)} for k, v in settings.items()]
        columns = ["kind", "row", "name", "estimate", "low", "high", "p_value", "detectable", "value"]
        return as_csv(pd.DataFrame(lines, columns=columns))

    @property
    def _caption(self) -> str:
        return _line(f"{self.caption} Figures are after costs, with 95% intervals in brackets.")

    def _grids(self) -> Iterator[list[list[str]]]:
        for corner, rows in (("", self.rows), ("Paired difference", self.differences)):
            if names := [name for name in COLUMNS if any(figures.get(name) is not None for figures in rows.values())]:
                cells = ([_line(row), *(_cell(own.get(n), COLUMNS[n][1]) for n in names)] for row, own in rows.items())
                yield [[corner, *(COLUMNS[name][0] for name in names)], *cells]

    def _notes(self) -> Iterator[str]:
        def listed(settings: Mapping[str, Any]) -> str:
            return _line("; ".join(f"{key} = {_shown(value)}" for key, value in settings.items()))

        every = list(self.settings.values())
        shared = {k: v for k, v in (every[0] if every else {}).items() if all(own.get(k) == v for own in every)}
        yield (
            "Intervals come from a block bootstrap of whole dates. Those of paired differences hold for all their rows "
            "at once (Bonferroni)."
        )
        yield f"Made by memtrader {version('memtrader')} with its defaults, and: {listed(shared)}."
        for row, own in self.settings.items():
            if apart := {key: value for key, value in own.items() if key not in shared}:
                yield f"For {_line(row)}: {listed(apart)}."


def _ranked(ranking: Ranking | CrossSection | None) -> Figures:
    return {"rank_ic": ranking.rank_ic, "gap_ic": ranking.gap_ic, "long_short": ranking.long_short} if ranking else {}


def _laid_out(grid: Sequence[Sequence[str]], form: str) -> str:
    sides = ["left", *["right"] * (len(grid[0]) - 1)]
    return tabulate.tabulate(grid[1:], grid[0], form, disable_numparse=True, colalign=sides)


def _cell(value: Interval | float | None, form: str) -> str:
    if isinstance(value, Interval):
        return f"{value.estimate:{form}} ({value.low:{form}}, {value.high:{form}})"
    return "" if value is None else f"{value:{form}}"


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _line(text: str) -> str:
    return printable(" ".join(text.split()))
