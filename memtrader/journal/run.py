"""Reads a run from its journal alone, finished or not, with or without its dataset."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass, replace
from datetime import date
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from memtrader.config import AGENT, MEMORY, Config, Settings, flatten
from memtrader.errors import ConfigError, NothingScoredError, RunFolderError
from memtrader.garbage import collecting_seldom
from memtrader.journal import decisions as logged
from memtrader.journal.database import Journal, day_of
from memtrader.journal.decisions import DecisionRecord
from memtrader.journal.folder import OWN_DATA, RunFolder
from memtrader.journal.forward_record import forward_record, with_backtested
from memtrader.journal.listed_changes import listed_changes
from memtrader.journal.memory_history import MemoryRecord, memory_history
from memtrader.journal.portfolio import read_portfolio
from memtrader.market.exchanges import as_spelled_in
from memtrader.memory.layers import PASSAGE, Layer
from memtrader.rules import FAILED, Action, side_of
from memtrader.strategy.loading import class_name

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

    from memtrader.backtest.results import Results
    from memtrader.journal.patterns import Patterns
    from memtrader.journal.scoring import RunRecord

SEARCH_RESULTS = 10
Weights = dict[str, tuple[list[date], "array[float]"]]
"""The days of each ticker's fills, and its share of the equity after each."""


@dataclass
class _WorkedOut:
    """A run's weights and results, each with the state of the journal that it was computed from."""

    weights: tuple[object, Weights] | None = None
    results: "tuple[object, Results] | None" = None


class Run:
    """A stored run, from which decisions, memories and results are read. It has the run's `path` and `config`."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._folder = RunFolder(self.path)
        with self._folder.journal() as journal:
            self.config: Config = journal.manifest().config
        self._journal: Journal | None = None
        self._worked_out = _WorkedOut()

    def __repr__(self) -> str:
        run = self.config.run
        return f"<Run {str(self.path)!r}: {self.strategy} on {', '.join(run.tickers):.80}, {run.start} to {run.end}>"

    def _repr_html_(self) -> str | None:
        with suppress(NothingScoredError):
            return f"<p>{escape(repr(self))}</p>{self.results()._repr_html_()}"
        return None

    @property
    def strategy(self) -> str:
        """The name of the run's strategy, without the path of its file."""
        return class_name(self.config.run.strategy)

    @contextmanager
    def kept_open(self) -> Iterator["Run"]:
        # The copy keeps its journal open, so that several readings load the bars only once.
        with self._folder.journal() as journal:
            opened = copy(self)
            opened._journal = journal
            yield opened

    @contextmanager
    def reading(self) -> Iterator[Journal]:
        with nullcontext(self._journal) if self._journal else self._folder.journal() as journal, journal.snapshot():
            yield journal

    def plot(self) -> "Figure":
        """Plot the run's equity and drawdown beside those of the baselines."""
        return self.results().plot()

    def decisions(
        self,
        ticker: str | None = None,
        *,
        start: str | date | None = None,
        end: str | date | None = None,
        action: str | None = None,
        wrong: bool = False,
        failed: bool = False,
    ) -> list[DecisionRecord]:
        """Return the scored decisions that pass every filter, by date and then ticker, as `log --json` prints them.

        - `date`, `ticker`, `made_at`: the day of the fill, and the moment in market time at which the decision was
          made.
        - `recorded_at`: the real time at which it was made, if its day had no bar yet.
        - `timing`: `forward` if it was really made before its day's open. After the run's first such decision, any
          other is `missed`, and before it they are a `backtest`.
        - `status`, `decision`, `problem`: `ok` with the decision's six keys, or `failed` with null and the cause.
        - `signal`: the `conviction` and `weight` that the strategy gave, or null for each.
        - `weight`: the ticker's share of the equity after the fill, or null in the warm-up and before its bar.
        - `reason_by`: who worded the reason, which is the `model`, `code`, or your `strategy`.
        - `probabilities`: of each action after calibration, or null.
        - `outcome`: null until the run has its bars. It has the stock's `return` from the fill to the fill so many
          `days` later: `agent.horizon`, or up to the next decision if that is later. `earned` is what the position made
          of that, before costs and the portfolio's rules, and `market` is the benchmark's return. The decision was
          `right` if it earned, or if selling avoided a loss, and that is null for holding no position. There are also
          the overnight `gap` before the fill, and the day that it `settled_on`. `days` is null if the
          run was begun before outcomes were measured from fill to fill, and the `return` then ends at a close.
        """
        window = (self._date(start or date.min), self._date(end or date.max))
        if window[0] > window[1]:
            raise ConfigError(f"The start, {window[0]}, is after the end, {window[1]}.")
        tickers, action = self._tickers(ticker), action and _one_of("action", action, [*Action, FAILED])
        return [
            line
            for lines in self._batches(window, ticker and tickers[0])
            for line in lines
            if action in (None, logged.action(line))
            if not wrong or (line["outcome"] and line["outcome"]["right"] is False)
            if not failed or line["decision"] is None
        ]

    def decision_batches(self) -> Iterator[list[DecisionRecord]]:
        """Yield the same records as `decisions()` in batches, for a run that is too large to hold at once."""
        return self._batches((date.min, date.max), None)

    def decision(self, ticker: str, day: str | date) -> DecisionRecord:
        """Return one warm-up or scored decision in full, as `show --json` does. It adds to the keys of `decisions`:

        - `prompt`, `reply`: the decision prompt, with each message under its `[role]`, and the last raw reply.
        - `patterns`: those in the prompt, with `id`, `text`, `days`, `expected_return`, `expected_size`, the `news`
          that it matched, that item's memory as `source`, and the `evidence`: each like day's `ticker`, `date` and
          `excess` return.
        - `recalled`: the memories in the prompt, with `id`, `layer`, `kind`, `text`, `sentiment`, `age`, `reserved`,
          `cited`, and `score` with its parts `relevance`, `recency` and `importance`, each on a scale of 1. Old news
          has `first_told`, the trading days since its story was first told.
        - `links`: each has the id of today's document as `source`, the ids of the `earlier` memories that bear on it,
          their `strength`, the document's `need` of them, and the model's `reading`, with `judgement` and `thought`.
        - `post_mortem`: the `id` and `text` of what the model wrote after an outcome that surprised it, or null.
        - `cut`: how many recalled memories did not fit the prompt.
        - `limits`: those that applied from this decision up to the next, with `date`, `ticker`, `name` and `text`, and
          a cap's `asked` and `allowed` weights, a stop's `level` and `price`, or the `drawdown`.
        - `exchanges`: every `request` of that day with its `purpose` and raw `reply`, intake's too.
        - `tool_calls`: a program's calls about this ticker or about none, with `tool`, `arguments`, the start of the
          `answer`, and `is_error`.
        - `documents`: those that arrived, without exact copies, with `published_at`, `kind`, `title`, the `memory` that
          it became, and its `fate`. That is `kept`, `summarized`, `excerpted` to its key facts, `shortened`, `refused`,
          or dropped as `empty`, `duplicate`, `over_cap` or `too_old`.
        - `intake`: how many documents `arrived`, and how many were `late`, `empty`, `duplicates`, `over_cap`,
          `summarized`, `misquoted`, `shortened` or `unlabelled`.
        - `warmup`, `stance`, `position`, `position_after`, `reflection`, `reflection_id`: the agent's state before it
          decided, its position afterwards, and the lesson drawn later.

        For a strategy other than `agent` and `memory`, `stance` is null, `prompt` and `reply` are those of its last
        request, `intake` has only `arrived` and `late`, and a document's fate is `read` or `unread`. If the strategy
        has never asked for a document, `documents` and `intake` are empty.
        """
        ticker, day = self._ticker(ticker), str(self._date(day))
        with self.reading() as journal:
            for record in self._weighed(journal, logged.days_of(journal, ticker, "date = ?", day)):
                action = Action(logged.action(record)) if record["decision"] else None
                after = self.config.rules.position_after(record["position"], action, record["signal"]["weight"])
                after = after if record["weight"] is None else side_of(record["weight"])
                return logged.in_full(journal, record) | {"position_after": after}
            nearest = "SELECT date FROM days WHERE ticker = ? ORDER BY abs(julianday(date) - julianday(?)) LIMIT 1"
            near = journal.rows(nearest, ticker, day)
        hint = f"The nearest is on {near[0]['date']}." if near else "It has none yet."
        raise RunFolderError(f"{self.path} has no decision for {ticker} on {day}. {hint}")

    def memories(
        self,
        ticker: str | None = None,
        *,
        as_of: str | date | None = None,
        layer: str | None = None,
        forgotten: bool = False,
        passages: bool = False,
        search: str | None = None,
        limit: int | None = None,
    ) -> list[MemoryRecord]:
        """Return the live memories, newest first. A search covers forgotten ones too, and gives the nearest first.

        A long document has hundreds of passages, so one that was never recalled is listed only if `passages` is true,
        or in a search.

        - `ticker`, `id`, `layer`, `kind`, `text`, `sentiment`: the memory, in its layer as of that day.
        - `facts`: for a post-mortem, what happened on the day that it is about.
        - `date`, `age`: the day on which it was remembered, and its true age in trading days.
        - `published_at`, `summarized`: when its document was published, and whether the text is a model's summary. A
          reflection or an inherited memory has no time.
        - `alive`, `importance`: importance is on a scale of 1, so the config's 50 is 0.5. A forgotten memory has its
          last.
        - `pinned`: whether it is shown every day, as a note or on your word.
        - `times_recalled`, `times_cited`: the days on which it was in the prompt, and those on which it was cited.
        - `relevance`: in a search, the cosine.
        """
        if limit is not None and limit < 1:
            raise ConfigError(f"The limit is {limit}, but should be at least 1.")
        layer = layer and _one_of("layer", layer, list(Layer))
        records = {
            (memory["ticker"], memory["id"]): {key: value for key, value in memory.items() if key != "life"}
            for name in self._tickers(ticker)
            for memory in reversed(self._histories(name, as_of))
            if layer in (None, memory["layer"]) and (memory["alive"] or forgotten or search is not None)
            if passages or search is not None or memory["times_recalled"] or not memory["kind"].endswith(PASSAGE)
        }
        if search is None:
            return sorted(records.values(), key=lambda memory: memory["date"], reverse=True)[:limit]
        from memtrader.journal.search import nearest

        cosines = nearest(self._folder, search, records.keys(), limit or SEARCH_RESULTS)
        return [records[key] | {"relevance": cosine} for key, cosine in cosines.items()]

    def memory(self, ticker: str, id: int, *, as_of: str | date | None = None) -> MemoryRecord:
        """Return one memory with its history under `life`, as `memory RUN TICKER ID --json` prints it.

        Each step of the life has `date`, `layer`, `importance`, the date of the `decision` behind it, and the `event`:
        `born`, `inherited`, `recalled`, `cited`, `rewarded`, `penalized`, `moved`, `forgotten`, `retired`,
        `superseded`, `set_aside`, or on your word `pinned`, `unpinned` or `withdrawn`.
        """
        every = self._histories(self._ticker(ticker), as_of)
        if record := next((memory for memory in every if memory["id"] == id), None):
            return record
        known = f"Its ids run from {every[0]['id']} to {every[-1]['id']}." if every else "It has none."
        when = f" as of {as_of}" if as_of else ""
        raise RunFolderError(f"{self.path} has no memory {id} of {self._ticker(ticker)}{when}. {known}")

    def patterns(self, ticker: str | None = None) -> "Patterns":
        """Return the patterns that memory found and the accuracy of its forecasts, as `memtrader patterns` does.

        Each of the `patterns` is as it was last shown: `ticker`, `id`, `text`, `days`, `expected_return`,
        `expected_size`, `evidence`, `established`, `retired`, `alive`, `inherited` and `times_shown`. Its `afterwards`
        has the `date` and `excess` return of each day on which it was shown. The `record` has the number of scored
        `forecasts`, and intervals for their rank correlation with the `direction` and the `size` of the move, in units
        of volatility.

        A pattern's `first_text` and `first_evidence` are those with which it was established, and `other_days` has the
        remaining days with news of its kind, up to its retirement. Those two lists and `afterwards` share no day. The
        `ending` of a retired pattern is `retired`, `withdrawn` or `set_aside`.
        """
        from memtrader.journal.patterns import read_patterns

        is_enabled = self.config.memory.patterns and self.config.run.strategy in (AGENT, MEMORY)
        with self.reading() as journal:
            return read_patterns(journal, self._tickers(ticker), is_enabled)

    def decisions_frame(self) -> "pd.DataFrame":
        """Return the decisions as a DataFrame, which is the table in decisions.csv.

        Its columns are `date`, `ticker`, `status`, `action`, `reason`, the four memory indexes, `probability_buy` and
        so on, `outcome_return`, `outcome_right`, `problem`, `made_at`, `recorded_at`, `signal_conviction`,
        `signal_weight`, `outcome_earned`, `outcome_market`, `weight`, `reason_by` and `timing`.
        """
        from memtrader.journal.frames import decisions_frame

        return decisions_frame(self.decisions())

    def trades_frame(self, settings: Settings | None = None) -> "pd.DataFrame":
        """Return the trades as a DataFrame, which is the table in trades.csv.

        Its columns are `date`, `ticker`, `side`, `shares`, `price`, `value`, `fee`, the `position` afterwards (1, 0 or
        -1), and the `cause`: a decision, a rebalancing or a limit. The cost of borrowing is in the equity, but in no
        fee.
        """
        from memtrader.backtest.frames import trades_frame

        return trades_frame(self.results(settings))

    def round_trips_frame(self, settings: Settings | None = None) -> "pd.DataFrame":
        """Return the table in round_trips.csv, with a row for each position from its entry to its exit or reversal.

        - `ticker`, `side`: `long` or `short`.
        - `entry_date`, `entry_price`, `exit_date`, `exit_price`: the first and the last fill. An open position has no
          exit date, and is valued at its last close.
        - `days_held`: in trading days.
        - `profit`, `costs`: in cash. The profit is after fees and borrowing, and includes any rebalancing in between.
        - `invested`, `return`: the most that was put in at once, and the profit over that.
        - `exit_cause`: `decision`, `stop_loss`, `trailing_stop`, `take_profit`, `max_drawdown`, `delisting`,
          `universe`, `ruin` or `open`.
        - `entry_decision`, `entry_reason`, `exit_decision`, `exit_reason`: the date and the reason of the decision
          behind each end.

        The profits and the interest on cash add up to the change in equity.
        """
        return self.results(settings).round_trips_frame()

    def equity_frame(self, settings: Settings | None = None) -> "pd.DataFrame":
        """Return the daily equity as a DataFrame, which is the table in equity.csv.

        By `date`, it has the closing equity of `agent`, `buy_and_hold` and any `benchmark`, `momentum` or `sentiment`,
        and their daily `agent_return`, `buy_and_hold_return`, `benchmark_return`, `momentum_return` and
        `sentiment_return`. The first return is from the starting cash.
        """
        from memtrader.backtest.frames import equity_frame

        return equity_frame(self.results(settings))

    def results(self, settings: Settings | None = None) -> "Results":
        """Score the days so far, with no model call. `settings` may change the window, protocol or trading rules.

        Each distinct scoring is noted in the ledger of trials, and `statistics.trials` allows for the others.
        """
        from memtrader.journal.trials import Trial, with_trials

        results = self._score(settings) if settings else self.own_results()
        if not settings and self.config.run.data == OWN_DATA:  # The demo is no variant that the user has tried.
            return results
        config = self.config.for_scoring(settings) if settings else self.config
        return with_trials(results, Trial.of(self.path.absolute(), config, results, self.config.run.end))

    def own_results(self) -> "Results":
        stamp, known = self._folder.stamp(), self._worked_out
        if not known.results or known.results[0] != stamp:
            known.results = (stamp, self._score({}))
        return known.results[1]

    def read_for_scoring(self, settings: Settings) -> "RunRecord":
        from memtrader.journal.scoring import read_run

        config = self.config.for_scoring(settings)
        tickers = [self._ticker(ticker) for ticker in config.run.tickers]
        with self.reading() as journal:
            return read_run(journal, self._folder, self.config, config, tickers, settings=dict(flatten(settings)))

    @collecting_seldom()
    def _score(self, settings: Settings) -> "Results":
        config, record = self.config.for_scoring(settings), self.read_for_scoring(settings)
        results, tickers = record.score(config), list(record.inputs.decisions)
        with self.reading() as journal:
            changes = listed_changes(journal.manifest().changes)
            forward = forward_record(journal, logged.prices_of(journal), config, tickers)
        forward = forward and with_backtested(forward, results.growth("agent"), results.growth("buy_and_hold"))
        return replace(results, strategy=self.strategy, forward=forward, changes=changes)

    def _batches(self, window: tuple[date, date], ticker: str | None) -> Iterator[list[DecisionRecord]]:
        with self.reading() as journal:
            for lines in logged.batches(journal, str(window[0]), str(window[1]), ticker):
                yield self._weighed(journal, lines)

    def _weighed(self, journal: Journal, lines: list[DecisionRecord]) -> list[DecisionRecord]:
        """Add to each decision its ticker's `weight` after the fill, which is None in the warm-up or with no bar."""
        progress = tuple(journal.rows("SELECT (SELECT max(rowid) FROM days), max(rowid) FROM bars")[0])
        known, first = self._worked_out, str(self.config.run.start or "")
        if not known.weights or known.weights[0] != progress:
            weights = read_portfolio(journal).weights
            known.weights = (progress, {t: (list(own), array("d", own.values())) for t, own in weights.items()})
        for line in lines:
            days, shares = known.weights[1].get(line["ticker"], ((), ()))
            filled = bisect_left(days, day_of(line["date"]))
            line["weight"] = round(shares[filled], 6) + 0.0 if filled < len(days) and line["date"] >= first else None
        return lines

    def _histories(self, ticker: str, as_of: str | date | None) -> list[MemoryRecord]:
        with self._folder.journal() as journal:
            return memory_history(journal, self.config.memory, ticker, self._date(as_of or date.max))

    def _tickers(self, ticker: str | None) -> tuple[str, ...]:
        return self.config.run.tickers if ticker is None else (self._ticker(ticker),)

    def _ticker(self, ticker: str) -> str:
        if (spelled := as_spelled_in(self.config.run.tickers, ticker.upper())) not in self.config.run.tickers:
            raise RunFolderError(f"{self.path} has no ticker {ticker}, only {', '.join(self.config.run.tickers)}.")
        return spelled

    def _date(self, day: str | date) -> date:
        try:
            return date.fromisoformat(day) if isinstance(day, str) else date(day.year, day.month, day.day)
        except ValueError:
            raise ConfigError(f"{day!r} is not a date. Write it like 2025-03-04.") from None


def _one_of(what: str, given: str, choices: list[str]) -> str:
    if given.lower() not in choices:
        raise ConfigError(f"There is no {what} {given!r}. It is one of {', '.join(choices)}.")
    return given.lower()
