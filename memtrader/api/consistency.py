"""The public functions that test the logical consistency of models and runs, following FinTrust."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from memtrader.analysis.consistency.checking import check_agent
from memtrader.analysis.consistency.result import agent_view
from memtrader.analysis.reporting import write_report
from memtrader.api.inputs import ROW, as_frame, as_source, config_for, counting, warn
from memtrader.config import Config, Settings
from memtrader.config.strategies import GivenStrategy
from memtrader.errors import ConfigError
from memtrader.fintrust import probe
from memtrader.fintrust.calls import read_calls
from memtrader.fintrust.forecast_views import forecast_view, write_forecast
from memtrader.fintrust.forecasters.choice import LLM, TONE, TRAINED, WITH_A_MODEL, make_forecasters
from memtrader.fintrust.forecasting import study
from memtrader.fintrust.rewriting import Rewriter, rewrite_items
from memtrader.fintrust.transforms import Transformation
from memtrader.journal.run import Run
from memtrader.llm.backend import Backend
from memtrader.llm.hub import trained_until
from memtrader.llm.providers import ENCODER, split_model
from memtrader.llm.session import ModelSession, OnProgress
from memtrader.results import ViewableDict
from memtrader.tables.dates import order_named
from memtrader.text.antonyms import Antonyms
from memtrader.text.items import FileLayout, read_items

if TYPE_CHECKING:
    import pandas as pd

    from memtrader.api.inputs import Texts

File = str | Path | None


def transform_texts(
    texts: "Texts",
    *,
    kind: str,
    sector: str | None = None,
    antonyms: File = None,
    leaders: File = None,
    text_column: str | None = None,
    label_column: str | None = None,
) -> "pd.DataFrame":
    """Transform texts, as `consistency transform` does.

    The frame has each row's new `text`, whether it `changed`, and the `original`. A label is copied, and not flipped.
    """
    import pandas as pd

    if kind not in list(Transformation):
        raise ConfigError(f"kind is one of {', '.join(Transformation)}, and not {kind}.")
    given = as_frame(texts)
    with as_source(texts if given is None else given) as source:
        items = read_items(
            source, None, FileLayout(text_column, label_column), answered=kind == Transformation.ADDITION
        )
        rewritten = rewrite_items(items, Transformation(kind), _rewriter(antonyms, leaders), sector)
    warn(rewritten.warnings)
    return pd.DataFrame(rewritten.rows, None if given is None else given.index).drop(columns=ROW, errors="ignore")


def probe_encoders(
    texts: "Texts | None" = None,
    *,
    models: Sequence[str] = probe.ENCODERS,
    sample: int = 500,
    seed: int = 0,
    antonyms: File = None,
    text_column: str | None = None,
    progress: OnProgress | None = None,
) -> list[probe.Probe]:
    """Hide a direction word, and see whether each encoder prefers it to its opposite, as `consistency probe` does.

    The command prints the results under `models`. Each has its `model`, the sentences `skipped`, and the shares right
    for `positive` and `negative` words and their mean, `consistency`. A share has a `value`, a Wilson interval from
    `low` to `high`, and a `count`.
    """
    with as_source(probe.BUILT_IN if texts is None else texts) as source, counting(progress) as report:
        sentences = [item.text for item in read_items(source, None, FileLayout(text_column))]
        blanks = probe.blanks_in(sentences, Antonyms.load(_path(antonyms)), sample, seed)
        return [probe.probe(re.sub("^(encoder|transformers):", "", name), blanks, report) for name in models]


def forecast_calls(
    calls: "Texts",
    *,
    forecasters: Sequence[str] | None = None,
    horizons: Sequence[int] = (3, 7, 15, 30),
    model: File = None,
    augment: bool = False,
    sentences: int | None = None,
    seed: int = 0,
    antonyms: File = None,
    leaders: File = None,
    calendar: str = "XNYS",
    date_order: str | None = None,
    out: File = None,
    config: Config | File = None,
    settings: Settings | None = None,
    progress: OnProgress | None = None,
) -> ViewableDict:
    """Train forecasters on earlier calls and test them on later ones, as `consistency forecast` does.

    With `out`, it writes the page too. A figure has a `value`, `low` and `high`, or is null.

    - `forecasters`: by name, then by horizon or `mean`. Each has `constant`, `unanswered`, `consistency`,
      `consistency_of_all` and, with `augment`, `unseen_negation`. Its `metrics` are for the `original` texts, each
      transformation, and their mean, `transformed`: `accuracy`, `f1` of the rises, `mcc`, `profit_ratio` and
      `sharpe_ratio`.
    - `baselines`: by horizon, `buy_all`, `short_all` and `random`, whose interval is the range of its coin tosses.
    - `horizons`: the numbers of `training`, `validation` and `test` calls, of those with `missing_prices` or
      `overlapping` the test, and the `changes` of each transformation.
    - `calls`, `empty_transcripts`, `unknown_sectors`, `split`, `test_starts`: the file and its split.
    - `format`, `model`, `augment`, `seed`, `sentences`, `usage`, `warnings`: how it was run.

    `consistency` counts only the calls that a transformation changed. `consistency_of_all` is FinTrust's formula, in
    which an unchanged call fails negation and passes the rest.
    """
    chosen = config_for(model, config, settings)
    is_encoder = split_model(chosen.llm.model)[0] == ENCODER
    if forecasters is None:
        forecasters = [*TRAINED, *[TONE if is_encoder else LLM] * bool(model)]
    names = [forecasters] if isinstance(forecasters, str) else list(forecasters)
    has_model = not set(names).isdisjoint(WITH_A_MODEL)
    if model and not has_model:
        raise ConfigError(f"--model is for the forecaster {LLM} or {TONE}, which --forecasters leaves out.")
    spans, rewriter = sorted(set(horizons)), _rewriter(antonyms, leaders)
    with as_source(calls, "calls") as source:
        priced = read_calls(Path(source), spans, order_named(date_order), sentences)
    if out and Path(out).is_file():
        raise ConfigError(f"--out {out} is a file, where a folder is needed.")
    with counting(progress) as report, ModelSession(chosen.models(), progress=report) as session:
        results = study(priced, spans, make_forecasters(names, session, seed), rewriter, calendar, report, augment)
    results |= {"model": chosen.llm.model if has_model else None, "seed": seed, "sentences": sentences}
    results["usage"] = asdict(session.usage())
    cutoff = chosen.llm.training_cutoff or (date.min if is_encoder else date.max)
    if has_model and str(max(cutoff, trained_until(chosen.llm.model) or date.min)) >= results["test_starts"]:
        results["warnings"].append("The model may have read about these calls, and what followed, in its training.")
    if out:
        write_forecast(results, Path(out))
    return ViewableDict(results, forecast_view(results, _path(out)))


def check_consistency(
    run: Run | str | Path,
    *,
    days: int = 20,
    seed: int = 0,
    sector: str | Mapping[str, str] | None = None,
    antonyms: File = None,
    leaders: File = None,
    strategy: GivenStrategy = None,
    settings: Settings | None = None,
    backend: Backend | None = None,
    progress: OnProgress | None = None,
) -> ViewableDict:
    """Decide sampled days of a run again with their news transformed, as `consistency run` does.

    The run's report shows the result. It has `format`, `days`, `last_day`, `mean`, `constant`, `warnings` and `usage`,
    and:

    - `scores`: by transformation, the `consistency` as a share, the days `unchanged`, `held` and `failed`, and the
      `mean_shift` in the probability of the day's action.
    - `worst`: examples with `kind`, `ticker`, `date`, the day's `action`, the `expected` one, the `answer`, the
      action's `probability` and `new_probability`, and the `news` before and after. A trade on the wrong side ranks
      first.
    """
    path, sectors = run.path if isinstance(run, Run) else Path(run), {"": sector} if isinstance(sector, str) else sector
    with counting(progress) as report:
        found, usage = check_agent(
            path, _rewriter(antonyms, leaders), sectors or {}, days, seed, report, settings, backend, strategy
        )
    write_report(path)
    return ViewableDict(found.to_dict() | {"usage": asdict(usage)}, agent_view(found))


def _rewriter(antonyms: File, leaders: File) -> Rewriter:
    return Rewriter.load(_path(antonyms), _path(leaders))


def _path(file: File) -> Path | None:
    return Path(file) if file else None
