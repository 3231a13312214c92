"""What scoring yields."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import RenderableType

from memtrader.backtest.frames import round_trips_frame
from memtrader.backtest.plots import equity_figure
from memtrader.backtest.scored_run import ScoredRun
from memtrader.backtest.views import results_view

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, repr=False)
class Results(ScoredRun):
    """A scored run or file. `demo`, `backtest`, `resume` and `score` print it with `--json`.

    - `strategy`, `protocol`, `start`, `end`, `days`, `benchmark`, `fictional`: what was scored.
    - `decisions`: the counts of `buy`, `sell`, `hold` and `failed`.
    - `metrics`: those of `agent`, which is the key of any strategy, and of the baselines. Each has `cumulative_return`,
      `annual_return`, `daily_volatility`, `annualized_volatility`, `sharpe_ratio`, `sortino_ratio`, `calmar_ratio`,
      `max_drawdown`, `exposure`, `turnover`, `trades`, `costs_paid`, `round_trips`, `win_rate` and `profit_factor`. One
      that is undefined is null.
    - `metrics_basis`, `backtrader_metrics`: whether `metrics` is `backtrader`'s or by the `finllm` formulas; and the
      same figures, always from the account's equity.
    - `tickers`, `contributions`: by ticker, the metrics of `agent` and `buy_and_hold`, and its profit after costs over
      the starting cash.
    - `portfolio`, `is_pooled`, `limits`, `interest`: the rules, whether the tickers shared one pot of cash, how often
      each limit applied, and what cash earned.
    - `usage`: the `calls` that a model answered, with their `prompt_tokens`, `output_tokens` and `cost` (null without
      prices), and the `cached_calls` that memtrader's cache answered. `cached_tokens` and `cache_write_tokens` were
      read from and written to providers' prefix caches. All cover the warm-up too. Even a first run has cached calls,
      since it asks some questions every day.
    - `unfilled`: the decisions that wait for their bar. They count in `decisions`, but not yet in the metrics.
    - `warnings`, `notices`: the sentences that also go to stderr; the same, each as a `message` with a `code`.
    - `run`, `stopped`: from the commands that write a run, its folder and why it stopped early. A run that stops before
      its first scored day prints nothing.

    In `statistics`, an interval has an `estimate`, `low`, `high`, a `p_value`, and the least true value that is
    `detectable` four times in five. It is null for too few days, or where nothing varies.

    - `sharpe_ratio`, `sharpe_gap`, `return_gap`: intervals for the Sharpe ratio, for that less buy-and-hold's, and for
      the mean daily gap in return times the days in a year.
    - `random_policies`: the share `beaten` of so many `policies`, and their `median_return`.
    - `beta`, `alpha`: to `buy_and_hold` and the `benchmark`; an interval for the yearly intercept on the benchmark.
    - `break_even_bps`: the cost of a trade at which the lead over `cash`, and over `buy_and_hold`, is gone. It is null
      if there is no lead at no cost, and 1000 at most.
    - `years`, `around_cutoff`: parts of the window, each with its `name`, `days`, and every strategy's
      `cumulative_return` and `sharpe_ratio`.
    - `memorisation`, `training_cutoff`, `is_cutoff_tested`: the window is `before` or `after` the cutoff or `mixed`; or
      else `unknown`, `fictional` or `no_model`.
    - `cross_section`: from ten tickers up, intervals for `rank_ic`, `gap_ic` and `long_short`, the `decay` over 1, 5
      and 20 days, and the number of `dates`. `baselines` has the first three for each baseline rule, and `lead_over`
      the strategy's lead on the dates that both have.
    """

    def growth(self, key: str) -> dict[date, float]:
        """At each close, what one unit of cash has become."""
        sleeves = list(self.sleeves[key].values())
        cash = sum(sleeve.cash for sleeve in sleeves)
        return {day: sum(sleeve.equity[day] for sleeve in sleeves) / cash for day in sleeves[0].equity}

    def plot(self) -> "Figure":
        """The equity and the drawdown, beside the baselines'."""
        return equity_figure({self.name_of(key): self.growth(key) for key in self.sleeves})

    def round_trips_frame(self) -> pd.DataFrame:
        return round_trips_frame(self)

    def view(self, is_full: bool = False) -> Iterable[RenderableType]:
        return results_view(self, is_full)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        fields = asdict(replace(self, sleeves={}, round_trips=[], limits=[], daily_ranking=None))
        hidden = ("sleeves", "returns", "round_trips", "daily_ranking")
        return {key: value for key, value in fields.items() if key not in hidden} | {
            "protocol": self.protocol.value,
            "start": str(self.start),
            "end": str(self.end),
            "portfolio": self.portfolio.model_dump(),
            "limits": dict(Counter(limit.name for limit in self.limits)),
        }
