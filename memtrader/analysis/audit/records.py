"""Audits a run's weights, trades and stops, and the hash chain of a forward test, from its journal alone."""

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import zip_longest

from memtrader.analysis.audit.result import Audit
from memtrader.analysis.audit.scrambling import OtherBars
from memtrader.analysis.replay.recorded_models import Difference
from memtrader.backtest.limits import Limit
from memtrader.backtest.portfolio import Portfolio
from memtrader.backtest.sessions import Event, Phase
from memtrader.errors import ConfigError
from memtrader.journal.chain import Chain, Place
from memtrader.journal.database import Journal
from memtrader.journal.portfolio import portfolio_of, read_instructions, read_market
from memtrader.market.prices import Bar

UNLIKE_ITS_LIMITS = "The limits that the journal records as hit cannot be reproduced from its decisions."
Entry = tuple[str, str, str]
"""One event in the account: its ticker, its date, and what happened in words."""
SHORTEST_HEAD = 16


class TradesCheck:
    def __init__(self, journal: Journal) -> None:
        self._manifest = journal.manifest()
        self._config = config = self._manifest.config
        self._market = read_market(journal, config.run.tickers, config.run.start)
        self._instructions, self._limits = read_instructions(journal, config.run.tickers), journal.limits()
        last = journal.last_day() or date.min
        # In a run that is under way, one market's last day may be journalled before another has closed.
        self._unsure = date.max if last == config.run.end else last

    def unlike_journal(self) -> Difference | None:
        (rebuilt := self._portfolio()).advance()
        return _first_difference(
            *(
                [self._entry(each) for each in limits if each.day < self._unsure]
                for limits in (self._limits, rebuilt.limits)
            )
        )

    def look_ahead(self, days: Collection[date]) -> Difference | None:
        """Return the first trade or limit that depends on prices later than one of these days' opens or closes."""
        real, other = self._portfolio(), self._portfolio()
        others = {ticker: OtherBars(ticker, bars) for ticker, bars in self._market.bars.items()}
        for event in self._market.events:
            if event.day in days and event.phase is not Phase.RANGE and any(event.bars.values()):
                bars = {ticker: own.after(*self._known(ticker, event)) for ticker, own in others.items()}
                other.go_on_in(replace(self._market, bars=bars))
                for portfolio in (real, other):
                    portfolio.advance((event.at, event.day, event.phase + 1))
                is_alike = real.limits == other.limits and real.ledger.sleeves == other.ledger.sleeves
                if not is_alike and (difference := _first_difference(self._history(real), self._history(other))):
                    return difference
        return None

    def _portfolio(self) -> Portfolio:
        portfolio = portfolio_of(self._config, self._market)
        for ticker, instructions in self._instructions.items():
            for instruction in instructions:
                portfolio.instruct(ticker, instruction)
        return portfolio

    def _known(self, ticker: str, event: Event) -> tuple[int, int]:
        """Count the ticker's bars that have closed by the event, and those that have opened."""
        market = self._market

        def is_later(bar: Bar, phase: Phase) -> bool:
            # Without hours, a bar is of the same session as every other of its date.
            at = market.hours[ticker].get(bar.day, (event.at, event.at))[phase]
            return bar.day >= market.start and (at, bar.day, phase) > event[:3]

        closed, opened = (
            bisect_left(market.bars[ticker], True, key=partial(is_later, phase=phase))
            for phase in (Phase.RANGE, Phase.OPEN)
        )
        return closed, opened

    def _history(self, portfolio: Portfolio) -> list[Entry]:
        trades = [
            (ticker, str(trade.day), f"{trade.shares:+.9g} shares at {trade.price:.9g} ({trade.cause})")
            for ticker, sleeve in portfolio.ledger.sleeves.items()
            for trade in sleeve.trades
        ]
        return [*trades, *map(self._entry, portfolio.limits)]

    def _entry(self, limit: Limit) -> Entry:
        return limit.ticker, str(limit.day), limit.in_words(self._manifest.rules_on(limit.day))


def _first_difference(stored: list[Entry], rebuilt: list[Entry]) -> Difference | None:
    for one, other in zip_longest(sorted(stored), sorted(rebuilt)):
        if one != other:
            ticker, day, _ = min(filter(None, (one, other)))
            texts = (entry[2] if entry and entry[:2] == (ticker, day) else "" for entry in (one, other))
            return Difference(ticker, day, "account", *texts)
    return None


def check_links(chain: Chain) -> Audit | None:
    """Return a failed audit if the hash chain is broken, or else None."""
    if not chain.broken_at:
        return None
    return Audit(
        passed=False,
        reason=f"The hash chain breaks at {_in_words(chain.broken_at)}. That entry, the one before it or the run's "
        "trading rules were changed or removed after they were recorded.",
    )


def _in_words(place: Place) -> str:
    ticker, day = place
    return f"the decision for {ticker} on {day}" if ticker else f"the change to the run from {day}"


def check_head(chain: Chain, head: str | None) -> Audit | None:
    """Return a failed audit if the chain is unbroken but lacks the hash `head`, or else None."""
    if head is not None and len(head.strip()) < SHORTEST_HEAD:
        raise ConfigError(f"A head needs at least its first {SHORTEST_HEAD} characters.")
    if head is None or chain.broken_at or _place_of(head, chain):
        return None
    return Audit(
        passed=False,
        reason=f"The run's hash chain has no link {head.strip():.64}. These are not the decisions for which that hash "
        "was printed.",
    )


def with_chain(audit: Audit, chain: Chain, head: str | None) -> Audit:
    """Return the audit with what the hash chain proves, and what it cannot prove, added to its lists."""
    if chain.broken_at:
        return audit
    checked, unseen, decisions = [], [], sum(bool(ticker) for ticker, _ in chain.links.values())
    if chain.links:
        changes = f" and {count} change(s) to the run" if (count := len(chain.links) - decisions) else ""
        checked.append(f"The hash chain of {decisions} decision(s) made ahead of a bar{changes} holds: {chain.head}.")
        unseen.append(
            "When the chained decisions were made, or whether other runs were kept and dropped. Whoever has the run "
            "can write a new chain, so only a head that was published before the open proves anything (--head)."
        )
    if head and (covered := _place_of(head, chain)):
        last = _in_words(list(chain.links.values())[covered - 1])
        checked.append(f"The given head covers the first {covered} of them, up to {last}.")
    if chain.unchained:
        unseen.append(f"Whether {chain.unchained} decision(s) made ahead of a bar, but in no chain, were changed.")
    summary = {"decisions": decisions, "head": chain.head} if chain.links else None
    return audit.model_copy(
        update={"checked": audit.checked + checked, "cannot_see": audit.cannot_see + unseen, "chain": summary}
    )


def _place_of(head: str, chain: Chain) -> int | None:
    return next((n for n, link in enumerate(chain.links, start=1) if link.startswith(head.strip().lower())), None)
