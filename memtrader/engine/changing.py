"""Turns a user's wish for other tickers or settings into a change of a live run, from its next decision on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from memtrader.config import AGENT, CONFIG_FILE, Config, RunConfig
from memtrader.config.changes import MAY_CHANGE, MODEL_KEYS, differences, live_config, state_after_change
from memtrader.config.strategies import open_agent, settled
from memtrader.engine.plan import NEVER, first_day_after, first_day_of_newcomer, latest_open
from memtrader.errors import ConfigError, ModelChangedError
from memtrader.journal.chain import with_change_chained
from memtrader.journal.database import Journal
from memtrader.journal.records import Change, Manifest
from memtrader.llm.backend import Backend
from memtrader.llm.meter import Spending, closed
from memtrader.llm.session import ModelSession
from memtrader.market.calendar import LEAD, LONGEST_CLOSURE
from memtrader.market.dataset import Dataset
from memtrader.market.exchanges import as_spelled_in
from memtrader.market.universe import Universe
from memtrader.rules import Protocol


@dataclass(frozen=True)
class Wish:
    """What the user wants a live run to be. A wish that the run already meets changes nothing."""

    config: Config
    """The settings to go on with. Its tickers are still those that the run has had so far."""
    add: list[str]
    drop: list[str]
    names_model: bool
    """Whether the user named a model, which accepts new weights under the old name."""

    @classmethod
    def of(
        cls,
        path: Path,
        manifest: Manifest,
        wanted: Config,
        named: Collection[str],
        add: Sequence[str],
        drop: Sequence[str],
    ) -> "Wish":
        """Check the `wanted` config, whose `named` keys the user has just given. No dataset or model is opened."""
        stored = manifest.config
        check_can_be_live(stored)
        known = stored.run.tickers
        joining, leaving = (
            [as_spelled_in(known, t) for t in RunConfig(tickers=tuple(each)).tickers] for each in (add, drop)
        )
        joining += [ticker for ticker in wanted.run.tickers if as_spelled_in(known, ticker) not in known]
        if strange := [ticker for ticker in leaving if ticker not in known]:
            raise ConfigError(f"{strange[0]} cannot be dropped: the run trades {', '.join(sorted(manifest.members))}.")
        if both := set(joining) & set(leaving):
            raise ConfigError(f"{min(both)} is both added and dropped. Give only one.")
        if "run.tickers" not in named and (gone := set(known) - set(wanted.run.tickers)):
            raise ConfigError(f"{min(gone)} is missing from {path / CONFIG_FILE}. Put it back, and use --drop.")
        if (benchmark := manifest.origin.benchmark) in set(joining) - set(known):
            raise ConfigError(f"{benchmark} is this run's benchmark, so it cannot be added. Start a new run with it.")
        kept: dict[str, object] = {"run.tickers": known, "run.end": stored.run.end}
        if (
            wanted.run.start
            and stored.run.start
            and timedelta() < stored.run.start - wanted.run.start < LONGEST_CLOSURE
        ):
            kept["run.start"] = stored.run.start  # The run has moved it to a trading day.
        wanted = wanted.with_settings(kept)
        return cls(
            live_config(path, stored, wanted, named),
            [ticker for ticker in dict.fromkeys(joining) if ticker not in manifest.members],
            [ticker for ticker in leaving if ticker in manifest.members],
            names_model=bool({"llm.model", "intake.model"} & set(named)),
        )


def check_can_be_live(config: Config) -> None:
    if config.run.protocol is Protocol.FINLLM:
        raise ConfigError("A finllm run decides at the close at which it trades, so it cannot decide before an open.")


def decided_until(journal: Journal) -> datetime:
    """Return the latest open for which the run has a decision or has given orders."""
    manifest, query = journal.manifest(), "SELECT made_at FROM days WHERE ticker = ? ORDER BY date DESC LIMIT 1"
    made = (at for ticker in manifest.config.run.tickers for (at,) in journal.rows(query, ticker))
    told = (session.opens_at for session in manifest.coming.values() if session.is_reached)
    return max([NEVER, *(datetime.fromisoformat(at) + LEAD for at in made), *told])


def granted(wish: Wish, journal: Journal, backend: Backend | None) -> tuple[Config, Manifest]:
    """Return the config to go on with, and the manifest with the change if the wish makes one. Nothing is written."""
    manifest, folder, config = journal.manifest(), journal.path.parent, wish.config
    is_other_model = False
    if wish.names_model or not differences(folder, manifest.config, config).keys() <= set(MAY_CHANGE):
        config, is_other_model = _with_model_settled(config, manifest, backend)
    settings = differences(folder, manifest.config, config)
    stored = manifest.config.with_settings({key: new for key, (_, new) in settings.items()})
    if is_other_model and not wish.names_model and not any(key.startswith(MODEL_KEYS) for key in settings):
        is_other_model = False  # Opening the run's models then refuses them.
    if is_other_model:
        settings.setdefault("llm.model", (config.llm.model, config.llm.model))
    if settings.keys() <= set(MAY_CHANGE):
        settings = {}
    if not (settings or wish.add or wish.drop):
        return config, manifest.model_copy(update={"config": stored})
    dataset = Dataset(config.run.data or Path(), manifest.origin.kept_until)
    added = list(dict.fromkeys(map(dataset.spelling, wish.add)))
    tickers = list(dict.fromkeys([*config.run.tickers, *added]))
    since = latest_open({t: (dataset.calendar(t), dataset.bars(t)[-1].day) for t in tickers}, decided_until(journal))
    # The calendar of a ticker whose prices ended long ago does not reach the present.
    days = {t: first_day_after(dataset.calendar(t), since) or since.date() + timedelta(days=1) for t in tickers}
    change = Change(
        made_at=datetime.now(UTC).replace(microsecond=0),
        since=since,
        day=min(days[ticker] for ticker in (manifest.members if settings else ()) or (*added, *wish.drop) or tickers),
        added={ticker: first_day_of_newcomer(dataset, ticker, since) for ticker in added},
        dropped={ticker: days[ticker] for ticker in wish.drop},
        settings={key: values for key, values in settings.items() if key != "run.data"},
        models=manifest.models,
    )
    changed = {
        "config": stored.with_settings({"run.tickers": tickers}),
        "changes": [*manifest.changes, change],
        "universe": _with_absences(manifest.universe, change),
        "models": _embedder_of(manifest.models) if is_other_model else manifest.models,
    }
    return config.with_settings({"run.tickers": tickers}), manifest.model_copy(update=changed)


def recorded(journal: Journal, changed: Manifest) -> Manifest:
    """Chain the manifest's last change, and end what belonged to the settings before it. It needs a transaction."""
    change, checkpoint = changed.changes[-1], journal.checkpoint()
    if change.settings:
        checkpoint.state = state_after_change(changed.config, checkpoint.state)
        journal.set_checkpoint(checkpoint.model_dump_json())
    journal.set_spending(spending_after(journal, changed))
    return with_change_chained(journal, changed)


def spending_after(journal: Journal, manifest: Manifest) -> list[Spending]:
    """Return the run's spending. If the manifest brings a new model, the old one's calls keep their old prices."""
    new = manifest.changes[len(journal.manifest().changes) :]
    has_new_model = any(change.settings.keys() & {"llm.model", "intake.model"} for change in new)
    return closed(journal.spending(), len(manifest.changes)) if has_new_model else journal.spending()


def _with_model_settled(config: Config, manifest: Manifest, backend: Backend | None) -> tuple[Config, bool]:
    """Return the config with nothing left open, and whether its language models differ from those of the run."""

    def opened(identities: Mapping[str, dict[str, str]]) -> Config:
        with ModelSession(config.models(), backend, identities=dict(identities)) as models:
            for job in models.settings.jobs.keys() & manifest.models.keys():
                models.client(job)
            return settled(config, open_agent(config, models)) if config.run.strategy == AGENT else config

    try:
        return opened(manifest.models), False
    except ModelChangedError:
        return opened(_embedder_of(manifest.models)), True


def _embedder_of(models: Mapping[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    return {job: identity for job, identity in models.items() if job == "embeddings"}


def _with_absences(universe: Universe, change: Change) -> Universe:
    absences = {ticker: list(spans) for ticker, spans in universe.absences.items()}
    for ticker in change.added.keys() & absences.keys():
        absences[ticker][-1] = (absences[ticker][-1][0], change.added[ticker] - timedelta(days=1))
    for ticker, day in change.dropped.items():
        absences.setdefault(ticker, []).append((day, date.max))
    return replace(universe, absences=absences)
