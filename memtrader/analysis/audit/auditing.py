"""Checks a run for look-ahead: with any other future, the model must have been asked just what it was."""

import logging
import random
from contextlib import closing
from dataclasses import asdict, replace
from datetime import date
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from memtrader.analysis.audit.recorded_models import UNEMBEDDED
from memtrader.analysis.audit.replay import Replay
from memtrader.analysis.audit.result import Audit
from memtrader.analysis.audit.scrambling import scrambled
from memtrader.analysis.reporting import write_report
from memtrader.engine.plan import Plan, make_plan
from memtrader.engine.splice import lost_documents, splice
from memtrader.errors import ConfigError, DataError, MemtraderError, ModelError
from memtrader.journal.database import Journal, Manifest
from memtrader.journal.folder import RunFolder
from memtrader.llm.cache import Cache
from memtrader.llm.providers import OWN_BACKEND
from memtrader.market.dataset import History
from memtrader.rules import Moment

SAMPLED_DAYS = 8
log = logging.getLogger(__name__)


def audit_run(path: str | Path, *, days: int = SAMPLED_DAYS, data: str | Path | None = None, seed: int = 0) -> Audit:
    """Rebuild the run up to each of so many sampled `days`, with all that is later scrambled. No model is called."""
    if days < 1:
        raise ConfigError(f"An audit needs at least one day, not {days}.")
    folder = RunFolder(Path(path))
    with folder.journal() as journal, closing(Cache()) as cache, TemporaryDirectory() as prompts:
        try:
            audit = _audit(folder, journal, cache, Path(prompts), days, data, seed)
        except (DataError, ModelError, ConfigError) as error:
            moved = " If the dataset has moved, pass --data." if isinstance(error, DataError) else ""
            audit = Audit(passed=None, reason=f"{error}{moved}")
        last_day = audit.last_day or journal.last_day()
    if last_day is None:
        return audit
    audit = audit.model_copy(update={"last_day": last_day})
    try:
        audit.save(folder)
        write_report(folder.path)
    except (OSError, MemtraderError) as error:
        log.warning("The audit is not in the run's report: %s", error)
    return audit


def _audit(
    folder: RunFolder, journal: Journal, cache: Cache, prompts: Path, count: int, data: str | Path | None, seed: int
) -> Audit:
    with journal.transaction():
        manifest, last = journal.manifest(), journal.last_day()
        if last is None:
            return Audit(passed=None, reason="The run has no day yet.")
        for name, source in manifest.templates.items():
            (prompts / Path(name).name).write_text(source, encoding="utf-8")
        own = {
            "run.data": Path(data) if data else folder.path / (manifest.config.run.data or ""),
            "prompts.folder": prompts,
        }
        config = manifest.config.with_settings(own)
        plan = make_plan(config.run, origin=manifest.origin, decide_ahead=manifest.is_forward)
        scales = splice(plan, journal, config.run.protocol.moment).scales
        for ticker in plan.histories:
            if lost := lost_documents(ticker, plan, journal):
                return Audit(
                    passed=None, reason=f"{len(lost)} document(s) of {ticker} are changed or gone in the dataset."
                )
        replay = Replay(journal, config, cache)
        histories = {t: replay.as_it_was(_as_read(h, journal, scales[t])) for t, h in plan.histories.items()}
    plan = replace(plan, histories=histories)
    if difference := replay.first_difference(plan, last):
        doubts = [f"it was made by version {manifest.version}"] if manifest.version != version("memtrader") else []
        doubts += ["the dataset's prices were rescaled since"] if set(scales.values()) != {1} else []
        doubts += ["a hosted embedder's vectors are not cached"] if UNEMBEDDED in difference.rebuilt else []
        reason = "The run cannot be rebuilt from its own data" + (f", perhaps because {doubts[0]}." if doubts else ".")
        return Audit(passed=None if doubts else False, reason=reason, last_day=last, difference=asdict(difference))
    lived = sorted({day for ticker in histories for day in replay.days_of(ticker)})
    sampled = sorted([*random.Random(seed).sample(lived[:-1], min(count, len(lived)) - 1), last])
    for number, day in enumerate(sampled, start=1):
        log.info("%d/%d  Rebuilding up to %s with another future", number, len(sampled), day)
        if difference := replay.first_difference(
            _with_another_future(plan, replay, day, config.run.protocol.moment), day
        ):
            reason = f"What came after the decision of {day} changed the run before it."
            return Audit(
                passed=False, reason=reason, last_day=last, days=sampled[:number], difference=asdict(difference)
            )
    reason = (
        f"On {len(sampled)} of its {len(lived)} days, memtrader built the same prompts and memories with another "
        "future. The model's replies were taken from the journal, and the dataset's times on trust."
    )
    if config.run.memory_from:
        reason += " The memory that it started from is another run's, and needs its own audit."
    checked = [
        f"All {len(lived)} days can be rebuilt from the dataset and the recorded replies.",
        f"Changing every price and document after a decision changes no prompt or memory up to it, on {len(sampled)} "
        "sampled day(s).",
    ]
    return Audit(passed=True, reason=reason, last_day=last, days=sampled, checked=checked, cannot_see=_unseen(manifest))


def _unseen(manifest: Manifest) -> list[str]:
    unseen = [
        "Whether the dataset's times, zones and calendars are true, or a text was revised after its time.",
        "What the model knew or looked up by itself: its training data, a tool, or the web.",
        "Whether the tickers, the window or the settings were chosen with hindsight.",
    ]
    if manifest.config.llm.model.startswith(f"{OWN_BACKEND}:"):
        unseen.insert(0, "What your Python backend read besides its prompt, such as a file of later prices.")
    return unseen


def _as_read(history: History, journal: Journal, scale: float) -> History:
    """With the journal's own prices where it has them, since a vendor's later ones differ in the last digits."""
    pairs = {bar.day: (bar, scale) for bar in history.bars} | {
        pair[0].day: pair for pair in journal.bars(history.ticker)
    }
    return replace(history, bars=[replace(b, open=b.open and b.open * s, close=b.close * s) for b, s in pairs.values()])


def _with_another_future(plan: Plan, replay: Replay, day: date, moment: Moment) -> Plan:
    times = {ticker: replay.made_at(ticker, day) for ticker in plan.histories}
    others = {ticker: scrambled(plan.histories[ticker], now, moment) for ticker, now in times.items() if now}
    return replace(plan, histories=plan.histories | others)
