"""The public function that takes a live run through one morning."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from memtrader.analysis.daily.brief import Brief, failed_brief
from memtrader.analysis.daily.morning import Morning
from memtrader.analysis.daily.notifying import notifier
from memtrader.analysis.reporting import write_report
from memtrader.config import Config, Settings, chosen_config, flatten, given
from memtrader.config.strategies import GivenStrategy
from memtrader.engine.orders import RealAccount
from memtrader.engine.progress import ProgressCallback
from memtrader.engine.runner import Runner
from memtrader.errors import ConfigError, InputError, MemtraderError, RunLockedError
from memtrader.garbage import collecting_seldom
from memtrader.journal.folder import RunFolder
from memtrader.llm.backend import Backend

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@collecting_seldom()
def run_daily(
    path: str | Path,
    *,
    add: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
    data: str | PathLike[str] | None = None,
    strategy: GivenStrategy = None,
    model: str | None = None,
    config: Config | str | Path | None = None,
    settings: Settings | None = None,
    fetch: bool = True,
    news: str = "auto",
    holdings: "str | PathLike[str] | pd.DataFrame | Mapping[str, float] | None" = None,
    cash: float | None = None,
    account_size: float | None = None,
    whole_shares: bool = False,
    rates: Mapping[str, float] | None = None,
    lots: Mapping[str, float] | None = None,
    min_trade: float | None = None,
    price_room: float = 0.02,
    allow_stale: bool = False,
    notify: str | Iterable[str] = (),
    report: bool = False,
    backend: Backend | None = None,
    progress: ProgressCallback | bool | None = None,
) -> Brief:
    """Fetch what is new, decide for each market's next open and return the `Brief`, as `memtrader daily` does.

    If `path` is no run yet, one begins at the next open with the tickers in `add`. Otherwise `add`, `drop`, `model`,
    `config` and `settings` change the run from its next decision on, unless it already is as they say. The arguments
    from `holdings` to `allow_stale` are those of `next_orders`.

    Unusable input raises an `InputError`. Any other failure returns a brief whose `status` is `failed`. The URLs in
    `notify` are told of both, and of new decisions.
    """
    folder, send = RunFolder(Path(path)), notifier(_listed(notify))
    try:
        named = {**dict(flatten(settings or {})), **given({"run.data": data, "llm.model": model})}
        if "run.end" in named:
            raise ConfigError("daily always goes on to the next open, so it takes no run.end. Use resume --end.")
        strategy = named.pop("run.strategy", None) if strategy is None else strategy
        from_config = chosen_config(config, {}, None).chosen()
        named |= chosen_config(None, {}, backend, strategy).chosen()
        account = RealAccount(
            holdings, cash, account_size, whole_shares, rates or {}, lots or {}, min_trade, price_room
        )
        runner = Runner(folder, backend, progress, strategy, is_morning=True)
        brief = Morning(
            runner, from_config, named, _listed(add), _listed(drop), account, news if fetch else None, allow_stale
        ).live()
        if report:
            write_report(folder.path)
    except MemtraderError as error:
        brief = failed_brief(folder.path, str(error))
        if isinstance(error, InputError) and not isinstance(error, RunLockedError):
            for problem in send(brief):
                log.warning("%s", problem)
            raise
    if brief.status != "nothing_to_do" and (unsent := send(brief)):
        return replace(brief, status="failed", problems=[*brief.problems, *unsent])
    return brief


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
