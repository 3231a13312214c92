"""Checks a run for look-ahead: with any other future, its strategy must have asked and decided just what it did."""

import logging
import random
from contextlib import closing
from dataclasses import asdict
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from memtrader.analysis.audit.forward import check_head, check_links, with_chain
from memtrader.analysis.audit.rebuilding import ChangedDataError, from_dataset, with_own_templates
from memtrader.analysis.audit.result import Audit
from memtrader.analysis.audit.scrambling import with_another_future
from memtrader.analysis.reporting import write_report
from memtrader.config import AGENT
from memtrader.config.strategies import BUILT_IN, GivenStrategy, given_again
from memtrader.errors import ConfigError, DataError, MemtraderError, ModelError, StrategyError
from memtrader.journal.chain import read_chain
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.journal.records import Manifest
from memtrader.llm.cache import Cache
from memtrader.llm.providers import OWN_BACKEND

SAMPLED_DAYS = 8
UNREPEATABLE = (
    "A strategy must decide alike each time that it is run: seed whatever is random, keep its state in day.state, and "
    "build it with the same arguments."
)
log = logging.getLogger(__name__)


def audit_run(
    path: str | Path,
    *,
    days: int = SAMPLED_DAYS,
    data: str | Path | None = None,
    seed: int = 0,
    strategy: GivenStrategy = None,
    head: str | None = None,
) -> Audit:
    """Check a run for look-ahead on so many sampled `days`, as `memtrader audit` does. No model is called.

    `head` is a hash that `orders` printed, which must be in the run's chain.

    In the result, `passed` is null if the audit could not be run: the dataset is gone or changed, or the rebuild
    differs and another version, rescaled prices, or an extended run's market news or features may be why. If it is
    false, `difference` shows the first one, as the `journal` has it and as `rebuilt`. There are also the `reason`, the
    sampled `days`, the run's `last_day`, any `chain` with its `decisions` and `head`, what the audit `checked`, and
    what it `cannot_see`.
    """
    if days < 1:
        raise ConfigError(f"An audit needs at least one day, not {days}.")
    folder = RunFolder(Path(path))
    with folder.journal() as journal, closing(Cache()) as cache, TemporaryDirectory() as prompts:
        chain = read_chain(journal)
        if unknown := check_head(chain, head):  # A mistyped hash says nothing of the run, so it is not kept.
            return unknown
        broken = check_links(chain)
        given = None if broken else given_again(journal.manifest().config.run.strategy, strategy)
        try:
            audit = broken or _audit(folder, journal, cache, Path(prompts), days, data, seed, given)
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
        write_report(folder.path)
    except (OSError, MemtraderError) as error:
        log.warning("The audit is not in the run's report: %s", error)
    return audit


def _audit(
    folder: RunFolder,
    journal: Journal,
    cache: Cache,
    prompts: Path,
    count: int,
    data: str | Path | None,
    seed: int,
    given: GivenStrategy,
) -> Audit:
    with journal.transaction():
        manifest, last = journal.manifest(), journal.last_day()
        if last is None:
            return Audit(passed=None, reason="The run has no day yet.")
        place = Path(data) if data else folder.path / (manifest.config.run.data or "")
        config = with_own_templates(journal, prompts).with_settings({"run.data": place})
        rebuild = from_dataset(journal, config, cache, given)
    plan, replay, account, instants = rebuild.plan, rebuild.replay, rebuild.account, rebuild.instants
    if not instants:
        return Audit(passed=None, reason="The run has no decision yet.")
    if difference := rebuild.first_difference():
        doubt = rebuild.doubt(difference)
        reason = "The run cannot be rebuilt from its own data" + (f", perhaps because {doubt}." if doubt else ".")
        reason += f" {UNREPEATABLE}" if config.run.strategy not in BUILT_IN and not doubt else ""
        return Audit(passed=None if doubt else False, reason=reason, last_day=last, difference=asdict(difference))
    lived = sorted({day for day, _ in instants})
    sampled = sorted([*random.Random(seed).sample(lived[:-1], min(count, len(lived)) - 1), lived[-1]])
    for number, day in enumerate(sampled, start=1):
        log.info("%d/%d  Rebuilding up to %s with another future", number, len(sampled), day)
        for now in (instant for of_day, instant in instants if of_day == day):
            if difference := replay.first_difference(with_another_future(plan, now, config.run.protocol.moment), now):
                reason = f"What came after the decision of {day} changed the run before it."
                return Audit(
                    passed=False, reason=reason, last_day=last, days=sampled[:number], difference=asdict(difference)
                )
        if difference := account.look_ahead(day):
            reason = f"What came after a fill of {day} changed the account before it."
            return Audit(
                passed=False, reason=reason, last_day=last, days=sampled[:number], difference=asdict(difference)
            )
    return _passed(manifest, sampled, len(lived)).model_copy(update={"last_day": last})


def _passed(manifest: Manifest, sampled: list[date], days: int) -> Audit:
    config = manifest.config
    is_agent = config.run.strategy == AGENT
    same = "memtrader built the same prompts and memories" if is_agent else "the strategy gave the same signals"
    trusted = "The model's replies were taken from the journal, and the dataset's times on trust."
    trusted = trusted if manifest.has_model else "The dataset's times were taken on trust."
    reason = f"On {len(sampled)} of its {days} days, {same} with another future. {trusted}"
    if config.run.memory_from:
        reason += " The memory that it started from is another run's, and needs its own audit."
    checked = [
        f"All {days} days can be rebuilt from the dataset{' and the recorded replies' if manifest.has_model else ''}.",
        "Changing every price, document and feature after a decision changes no "
        f"{'prompt' if is_agent else 'signal, request'} or memory up to it, on {len(sampled)} sampled day(s).",
        "The journal's limits are those that its decisions and bars give. On the sampled days, changing every price "
        "after an open or a close changes no weight, trade or stop up to it.",
    ]
    unseen = {
        "What your strategy read by itself, such as a file of later prices.": config.run.strategy not in BUILT_IN,
        "What your Python backend read besides its prompt, such as a file of later prices.": (
            config.llm.model.startswith(f"{OWN_BACKEND}:")
        ),
        "Whether the dataset's times, zones and calendars are true, or a text was revised after its time.": True,
        "What the model knew or looked up by itself: its training data, a tool, or the web.": manifest.has_model,
        "Whether the tickers, the window or the settings were chosen with hindsight.": True,
    }
    cannot_see = [point for point, applies in unseen.items() if applies]
    return Audit(passed=True, reason=reason, days=sampled, checked=checked, cannot_see=cannot_see)
