"""The public functions that transcribe, prepare and trade earnings calls."""

import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memtrader.api.inputs import config_for, counting, warn
from memtrader.config import Config, Settings
from memtrader.earnings_rl import evaluation, training
from memtrader.earnings_rl.aligning import align, timed_sentences
from memtrader.earnings_rl.policy_folder import TrainedPolicy
from memtrader.earnings_rl.prepared import PreparedCall, load_calls, save_calls
from memtrader.earnings_rl.schedule import PrepareArguments, recordings
from memtrader.earnings_rl.settings import WINDOWED, Recipe, TradingTerms
from memtrader.earnings_rl.views import merged_warnings, results_view, training_view, write_evaluation
from memtrader.errors import ConfigError
from memtrader.llm.hub import encoder_named
from memtrader.llm.session import ModelSession, OnProgress
from memtrader.market.importing import zone_named
from memtrader.results import ViewableDict
from memtrader.settings import checked
from memtrader.tables.dates import order_named
from memtrader.tables.frames import as_files

if TYPE_CHECKING:
    import pandas as pd

Paths = str | Path | Sequence[str | Path]


def transcribe_call(
    audio: str | Path, *, model: str = "openai/whisper-small", language: str = "en", progress: OnProgress | None = None
) -> "pd.DataFrame":
    """Transcribe a recording with Whisper, and return a frame with each sentence's `start`, `end` and `text`."""
    import pandas as pd

    from memtrader.earnings_rl import whisper

    with counting(progress) as report:
        segments = whisper.transcribe(Path(audio), model.removeprefix("transformers:"), language, report)
    rows = [(round(each.began, 2), round(each.ended, 2), each.text) for each in timed_sentences(segments)]
    return pd.DataFrame(rows, columns=["start", "end", "text"])


def prepare_calls(
    transcript: "str | Path | pd.DataFrame",
    *,
    bars: "str | Path | pd.DataFrame",
    starts_at: "str | Path | datetime | pd.DataFrame",
    out: str | Path | None = None,
    ticker: str | None = None,
    minutes: float | None = None,
    margin: float = 240.0,
    timezone: str | None = None,
    date_order: str | None = None,
    replace: bool = False,
    progress: OnProgress | None = None,
) -> list[PreparedCall]:
    """Align a transcript, or a folder of them, with one-second bars, as `memtrader calls prepare` does.

    A prepared call has its `bars` and its `sentences`. Its saved file also has a `format`, and the whole text as a
    document that is published when its last sentence is visible. The command prints a line for each sentence: `call`,
    `text`, `speaker`, `visible_at`, `fills_at` and `estimated`.
    """
    if not 0 <= margin <= 7200 or not 0 < (minutes or 1) <= 720:
        raise ConfigError("--margin and --minutes are numbers, of up to 7200 seconds and 720 minutes.")
    zone, order = zone_named(timezone) if timezone else None, order_named(date_order)
    name = f"{ticker or 'call'}-{str(starts_at)[:10]}.csv".replace("/", "-")
    calls, notes = [], []
    schedule = {} if isinstance(starts_at, str | datetime) else {"starts_at.csv": starts_at}
    with as_files({name: transcript, "bars.csv": bars, **schedule}) as files, counting(progress) as report:
        start = str(files[2] if schedule else starts_at)
        sources, warnings = recordings(PrepareArguments(files[0], files[1], start, ticker, minutes), zone, order)
        for n, source in enumerate(sources):
            report("aligning", n, len(sources))
            call, call_warnings = align(source, margin, zone, order)
            calls.append(call)
            notes += [(call.call, note) for note in call_warnings]
    if out:
        save_calls(calls, Path(out), replace)
    warn([*warnings, *merged_warnings(notes, len(calls))])
    return calls


def train_policy(
    calls: Paths, *, out: str | Path, until: str | date | None = None, progress: OnProgress | None = None, **recipe: Any
) -> ViewableDict:
    """Train a policy with PPO on the earlier calls. `recipe` holds the other flags of `memtrader calls train`.

    `out` gets `policy.safetensors` and `policy.json`, and no pickle. The JSON has the `format`, the `recipe`, the
    `encoder_revision`, the `sources` and `calls` that it learned from, `trained_until`, the `estimated_share` of their
    sentences, the steps that it was `resumed_at`, and the `kept_steps` of the chosen checkpoint. Each of its `updates`
    has `steps`, `mean_reward`, `mean_return` and its `validation` score. The result adds the `folder` and the
    `later_calls`.
    """
    given = {name: value for name, value in recipe.items() if value is not None}
    if name := encoder_named(str(given.get("encoder", ""))):
        given["encoder"] = str(Path(name).resolve()) if Path(name).is_dir() else name
    chosen = checked(Recipe, **given)
    if "window" in given and chosen.policy not in WINDOWED:
        raise ConfigError("--window is for --policy gru or transformer. The others read one step at a time.")
    if chosen.account == "paper" and chosen.allow_short:
        raise ConfigError("The paper's account cannot sell short. Leave out --allow-short.")
    try:
        last_day = date.fromisoformat(str(until)) if until else None
    except ValueError:
        raise ConfigError(f"--until {until} is not a date. Write it as 2025-03-04.") from None
    every = load_calls(sources := _paths(calls))
    with counting(progress) as report:
        record = training.train(training.training_calls(every, last_day), sources, chosen, Path(out), report)
    later = [call.call for call in every if call.starts_at > record.trained_until]
    keys = {"folder": str(out), **record.model_dump(mode="json"), "later_calls": later}
    return ViewableDict(keys, training_view(record, later, shlex.quote(str(out))))


def evaluate_policies(
    policies: Paths,
    *,
    calls: Paths = (),
    sentiment_model: str | Path | None = None,
    cost_bps: float | None = None,
    replay: str | None = None,
    out: str | Path | None = None,
    config: Config | str | Path | None = None,
    settings: Settings | None = None,
    progress: OnProgress | None = None,
) -> ViewableDict:
    """Score policies on later calls, as `memtrader calls evaluate` does, and write the `page`.

    Each of the `policies`, and of the `baselines` (`never_trade`, `sentiment`, `buy_and_hold` and `random`), has:

    - `mean_return`, `before_costs`: the mean return per call, after and before costs. Each has a `value`, and Student's
      95% interval over the calls from `low` to `high`. Seeds are averaged first.
    - `least_return`, `greatest_return`, `returns`: single calls' returns. `returns` is by seed or draw, then by call.
    - `sharpe_ratio`: the mean return over its standard deviation between calls, not annualized.
    - `mean_drawdown`, `trades`, `exposure`: means over the calls. Equity is marked at each sentence's fill.
    - `name`, `folders`, `seeds`, `leads`: for policies only. A lead is the mean return less a baseline's on the same
      calls, with its interval.

    The other keys are `format`, `calls`, `earlier_calls`, `account`, `cost_bps`, `allow_short`, `sentiment_model`,
    `estimated_share`, the least `margin`, `trained_on_estimates`, `warnings` and `replay`. The replay has the `call`,
    the `policy` and its `steps`: each sentence's `text`, `speaker`, `visible_at`, `fills_at` and `estimated`, with its
    `action`, fill `price`, `position`, and the `gain` up to the next fill.
    """
    checked(TradingTerms, cost_bps=cost_bps)
    trained = list(map(TrainedPolicy.open, {folder.resolve(): folder for folder in _paths(policies)}.values()))
    if not trained:
        raise ConfigError("Give the folder of at least one policy.")
    folder = Path(out or (Path("runs", "calls") if trained[1:] else trained[0].folder))
    if folder.is_file():
        raise ConfigError(f"--out {folder} is a file, where a folder is needed.")
    later, earlier = evaluation.later_calls(trained, _paths(calls))
    if any((folder / f"{call.call}.json").exists() for call in later):
        raise ConfigError(f"--out {folder} is a folder of prepared calls, which can hold nothing else.")
    terms, shown = evaluation.shared_terms(trained, cost_bps), evaluation.call_named(later, replay)
    model, warnings = (str(sentiment_model), []) if sentiment_model else evaluation.default_sentiment_model()
    chosen = None if model == "none" else config_for(model, config, settings)
    with (
        counting(progress) as report,
        ModelSession(chosen.models(), progress=report) if chosen else nullcontext() as session,
    ):
        results = evaluation.evaluate(trained, later, terms, shown, session, report)
    results |= {"earlier_calls": earlier, "warnings": [*warnings, *results["warnings"]]}
    page = write_evaluation(results, shown.bars.first_second, shown.bars.close, folder)
    return ViewableDict(results | {"page": str(page)}, results_view(results, page))


def _paths(given: Paths) -> list[Path]:
    paths = [given] if isinstance(given, str | Path) else list(given)
    if not all(isinstance(path, str | Path) for path in paths):
        raise ConfigError("Calls and policies are given by their folders. Pass the one that you gave as out=.")
    return list(map(Path, paths))
