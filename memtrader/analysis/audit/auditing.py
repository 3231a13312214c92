"""Checks a run for look-ahead bias: changing the data after a decision must change nothing up to it."""

import logging
import random
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from datetime import date
from pathlib import Path

from memtrader.analysis.audit.records import UNLIKE_ITS_LIMITS, TradesCheck, check_head, check_links, with_chain
from memtrader.analysis.audit.result import Audit
from memtrader.analysis.audit.scrambling import OtherFutures
from memtrader.analysis.replay.plans import ChangedDataError
from memtrader.analysis.replay.replay import Part, Replay, document_read_too_early, left_to, open_replay, to_replay_with
from memtrader.analysis.reporting import update_checks
from memtrader.config import AGENT
from memtrader.config.strategies import BUILT_IN, GivenStrategy
from memtrader.errors import ConfigError, DataError, MemtraderError, ModelError, StrategyError
from memtrader.garbage import collecting_seldom
from memtrader.journal.chain import read_chain
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.journal.records import EarlierRelease, Manifest
from memtrader.llm.providers import OWN_BACKEND
from memtrader.strategy.loading import ASSISTANT, is_program
from memtrader.strategy.watching import PEEKED

SAMPLED_DAYS = 8
UNREPEATABLE = (
    "A strategy must decide alike each time that it is run: seed whatever is random, keep its state in day.state, and "
    "build it with the same arguments."
)
ACCOUNT_CHECKED = (
    "The limits that were hit can be reproduced from the decisions and prices. On the sampled days, changing every "
    "price after an open or a close changes no weight, trade or stop up to it."
)
log = logging.getLogger(__name__)


@collecting_seldom()
def audit_run(
    path: str | Path,
    *,
    days: int = SAMPLED_DAYS,
    data: str | Path | None = None,
    seed: int = 0,
    strategy: GivenStrategy = None,
    head: str | None = None,
) -> Audit:
    """Check a run for look-ahead bias on this number of sampled `days`, as `memtrader audit` does. No model is called.

    `head` is a hash that `orders` printed, which must be in the run's chain.

    In the result, `passed` is null if the audit could not be run in full: the dataset is gone or changed, an earlier
    release's agent decided some days, or the replay differs for what may be a harmless cause, such as rescaled prices.
    If it is false, `difference` shows the first one, as the `journal` has it and as `rebuilt`. There are also the
    `reason`, the sampled `days`, the run's `last_day`, any `chain` with its `decisions` and `head`, what the audit
    `checked`, and what it `cannot_see`.
    """
    if days < 1:
        raise ConfigError(f"An audit needs at least one day, not {days}.")
    folder = RunFolder(Path(path))
    with folder.journal() as journal:
        chain = read_chain(journal)
        if unknown := check_head(chain, head):  # A mistyped hash says nothing of the run, so no audit is saved.
            return unknown
        broken = check_links(chain)
        given = None if broken else to_replay_with(journal.manifest().config.run.strategy, strategy)
        try:
            audit = broken or _audit(folder, journal, days, data, seed, given)
        except (DataError, ModelError, ConfigError, StrategyError) as error:
            is_missing = isinstance(error, DataError) and not isinstance(error, ChangedDataError)
            moved = " If the dataset has moved, pass --data." if is_missing else ""
            audit = Audit(passed=None, reason=f"{error}{moved}")
        last_day = audit.last_day or journal.last_day()
    if last_day is None:
        return audit
    audit = with_chain(audit, chain, head).model_copy(update={"last_day": last_day})
    try:
        audit.save(folder)
        update_checks(folder.path)
    except (OSError, MemtraderError) as error:
        log.warning("The audit is not in the run's report: %s", error)
    return audit


def _audit(
    folder: RunFolder, journal: Journal, count: int, data: str | Path | None, seed: int, given: GivenStrategy
) -> Audit:
    with ExitStack() as opened:
        with journal.snapshot():
            manifest, last = journal.manifest(), journal.last_day()
            if last is None:
                return Audit(passed=None, reason="The run has no day yet.")
            if peek := next(
                (n for n in (*manifest.config_notices, *journal.checkpoint().notices) if n.kind == PEEKED), None
            ):
                return Audit(passed=False, reason=peek.message)
            earlier, trades = manifest.earlier_agent, TradesCheck(journal)
            # No other version or changed dataset can excuse this, since it is worked out from the journal alone.
            if difference := trades.unlike_journal():
                return Audit(passed=False, reason=UNLIKE_ITS_LIMITS, difference=asdict(difference))
            of_earlier = earlier and _audit_from_journal(journal, earlier, trades, count, seed)
            if of_earlier and (of_earlier.passed is False or not journal.count_decisions(replayable=True)):
                return of_earlier
            place = Path(data) if data else folder.path / (manifest.config.run.data or "")
            replay = opened.enter_context(open_replay(journal, given, place))
        audit = _audit_by_replay(manifest, replay, trades, count, seed).model_copy(update={"last_day": last})
    if not of_earlier or audit.passed is False:
        return audit
    reason = f"{of_earlier.reason} The later days {'passed' if audit.passed else 'are in doubt'}. {audit.reason}"
    checked = list(dict.fromkeys(of_earlier.checked + audit.checked))
    return audit.model_copy(update={"passed": None, "reason": reason, "checked": checked})


def _audit_by_replay(manifest: Manifest, replay: Replay, trades: TradesCheck, count: int, seed: int) -> Audit:
    run = manifest.config.run
    if not replay.moments:
        return Audit(passed=None, reason="The run has no decision yet.")
    lived = sorted({day for day, _ in replay.moments})
    sampled, futures = _sample(lived, count, seed), OtherFutures(replay.plan, run.protocol.moment)

    def parts() -> Iterator[Part]:
        """Cut the run at the sampled days. Each part is decided once, with everything after its end changed."""
        for now in sorted({at for day, at in replay.moments if day in sampled}):
            number = 1 + sampled.index(day := min(d for d, at in replay.moments if at == now and d in sampled))
            log.info("%d/%d  Rebuilding up to %s with another future", number, len(sampled), day)
            yield Part(now, futures.after(now))

    changed = replay.first_difference(parts())
    difference = changed and replay.first_difference()
    if replay.peeks:
        return Audit(passed=False, reason=replay.peeks[0].message)
    if difference:
        doubt = replay.doubt(difference)
        reason = "The run cannot be rebuilt from its own data" + (f", perhaps because {doubt}." if doubt else ".")
        reason += f" {UNREPEATABLE}" if run.strategy not in BUILT_IN and not (doubt or replay.is_transcript) else ""
        return Audit(passed=None if doubt else False, reason=reason, difference=asdict(difference))
    for reason, found in (
        ("What came after the decision of {} changed the run before it.", changed),
        ("What came after a fill of {} changed the account before it.", changed or trades.look_ahead(sampled)),
    ):
        if found:
            days = sampled[: 1 + bisect_left(sampled, date.fromisoformat(found.date))]
            return Audit(passed=False, reason=reason.format(days[-1]), days=days, difference=asdict(found))
    return _passed(manifest, sampled, len(lived), replay.is_transcript)


def _audit_from_journal(journal: Journal, earlier: EarlierRelease, trades: TradesCheck, count: int, seed: int) -> Audit:
    """Check what can be checked of days that cannot be decided again: the documents' times, and the account."""
    if too_early := document_read_too_early(journal):
        return Audit(passed=False, reason=too_early)
    lived = {each.day for ticker in journal.manifest().config.run.tickers for each in journal.decided_days(ticker)}
    sampled = _sample(sorted(day for day in lived if day <= earlier.last_day), count, seed)
    if difference := trades.look_ahead(sampled):
        reason = "The account does not follow from the decisions and the earlier prices alone."
        return Audit(passed=False, reason=reason, difference=asdict(difference))
    checked = ["No document reached the agent before the time that the journal has for it.", ACCOUNT_CHECKED]
    return Audit(passed=None, reason=left_to(earlier), days=sampled, checked=checked)


def _sample(days: list[date], count: int, seed: int) -> list[date]:
    """Draw `count` days, of which one is always the last."""
    return days and sorted([*random.Random(seed).sample(days[:-1], min(count, len(days)) - 1), days[-1]])


def _passed(manifest: Manifest, sampled: list[date], days: int, is_transcript: bool) -> Audit:
    config = manifest.config
    is_agent, which = config.run.strategy == AGENT, "later days" if manifest.earlier_agent else "days"
    same = "memtrader built the same prompts and memories" if is_agent else "the strategy gave the same signals"
    is_outside = is_program(config.run.strategy)
    if is_outside:
        same = "the tools gave the same answers" + " and the program the same decisions" * (not is_transcript)
    trusted = "The audit reused the journal's model replies, and assumes that the dataset's timestamps are true."
    trusted = trusted if manifest.has_model else "The audit assumes that the dataset's timestamps are true."
    reason = f"On {len(sampled)} of its {days} {which}, {same} with another future. {trusted}"
    if is_outside:
        reason += " The audit cannot see the program's own network or files, through which it may have read the future."
    if config.run.memory_from:
        reason += " The memory that it started from is another run's, and needs its own audit."
    checked = [
        f"All {days} {which} can be rebuilt from the dataset{' and the recorded replies' * manifest.has_model}.",
        "Changing every price, document and feature after a decision changes no "
        f"{'prompt' if is_agent else 'signal, request'} or memory up to it, on {len(sampled)} sampled day(s).",
        ACCOUNT_CHECKED,
    ]
    unseen = {
        "Whether the earlier release built its prompts from the past alone.": bool(manifest.earlier_agent),
        "What your strategy read outside the dataset, in compiled code, or before it was handed to memtrader.": (
            config.run.strategy not in BUILT_IN and not is_outside
        ),
        "What the program read from its own network or files.": is_outside,
        "Whether the program would decide alike again. Pass --strategy to run it.": is_transcript
        and config.run.strategy != ASSISTANT,
        "What your Python backend read besides its prompt, such as a file of later prices.": (
            config.llm.model.startswith(f"{OWN_BACKEND}:")
        ),
        "Whether the dataset's times, zones and calendars are true, or a text was revised after its time.": True,
        "What the model knew or looked up by itself: its training data, a tool, or the web.": manifest.has_model,
        "Whether the tickers, the window or the settings were chosen with hindsight.": True,
    }
    cannot_see = [point for point, applies in unseen.items() if applies]
    return Audit(passed=True, reason=reason, days=sampled, checked=checked, cannot_see=cannot_see)
