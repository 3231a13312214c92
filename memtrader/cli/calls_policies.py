"""The `calls` commands that train policies and evaluate them."""

import shlex
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memtrader.cli import options
from memtrader.cli.output import print_findings
from memtrader.cli.progress import counting_bar
from memtrader.cli.text_options import checked, config_of, encoder_named
from memtrader.errors import ConfigError


def train(
    calls: Annotated[list[Path], Argument(metavar="CALLS...", help="Prepared calls, or folders of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="The policy's new folder, or one whose training was stopped.")],
    policy: Annotated[str | None, Option(metavar="NAME", help="mlp (the default), gru or transformer.")] = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="A Hugging Face encoder or its folder. Default: all-MiniLM-L6-v2.")
    ] = None,
    reward: Annotated[
        str | None, Option(metavar="NAME", help="shaped (the paper's, and the default) or profit.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="DATE", help="The last day to learn from. Default: after 80% of the calls.")
    ] = None,
    context: Annotated[
        int | None, Option(metavar="N", help="Sentences in the rolling context; 0 is off. Default: 5.")
    ] = None,
    window: Annotated[
        int | None, Option(metavar="N", help="Steps that a GRU or transformer reads. Default: 8.")
    ] = None,
    cost_bps: Annotated[float | None, Option(metavar="X", help="Of each trade, in basis points. Default: 5.")] = None,
    allow_short: Annotated[bool, Option("--allow-short", help="A sell goes short instead of flat.")] = False,
    steps: Annotated[
        int | None, Option(metavar="N", help="How many to learn from, rounded up to whole rollouts. Default: 40960.")
    ] = None,
    envs: Annotated[int | None, Option(metavar="N", help="Calls that are played side by side. Default: 8.")] = None,
    rollout: Annotated[int | None, Option(metavar="N", help="Steps between updates. Default: 2048.")] = None,
    learning_rate: Annotated[float | None, Option(metavar="X", help="Default: 3e-4.")] = None,
    gamma: Annotated[float | None, Option(metavar="X", help="The discount. Default: 0.99.")] = None,
    gae_lambda: Annotated[float | None, Option(metavar="X", help="Default: 0.95.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Default: 64.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Of each update. Default: 10.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The same seed trains the same policy. Default: 0.")] = None,
    as_json: options.Json = False,
) -> None:
    """Train a policy with PPO on the earlier calls."""
    from memtrader.earnings_rl import training
    from memtrader.earnings_rl.prepared import load_calls
    from memtrader.earnings_rl.settings import Recipe
    from memtrader.earnings_rl.views import training_view

    name = encoder_named(encoder)
    if name and Path(name).is_dir():
        name = str(Path(name).resolve())
    seeing = {"policy": policy, "encoder": name, "context": context, "window": window}
    trading = {"reward": reward, "cost_bps": cost_bps, "allow_short": allow_short}
    sizes = {"steps": steps, "envs": envs, "rollout": rollout, "batch_size": batch_size, "epochs": epochs}
    rates = {"learning_rate": learning_rate, "gamma": gamma, "gae_lambda": gae_lambda}
    recipe = checked(Recipe, **seeing, **trading, **sizes, **rates, seed=seed)
    if window is not None and recipe.policy == "mlp":
        raise ConfigError("--window is for --policy gru or transformer. The MLP reads one step.")
    try:
        last_day = date.fromisoformat(until) if until else None
    except ValueError:
        raise ConfigError(f"--until {until} is not a date. Write it as 2025-03-04.") from None
    every = load_calls(calls)
    learned = training.training_calls(every, last_day)
    with counting_bar("the last checkpoint") as progress:
        record = training.train(learned, calls, recipe, out, progress)
    later = [call.call for call in every if call.starts_at > record.trained_until]
    summary = {"folder": str(out), **record.model_dump(mode="json"), "later_calls": later}
    print_findings(summary if as_json else training_view(record, later, shlex.quote(str(out))), [])


def evaluate(
    policies: Annotated[list[Path], Argument(metavar="POLICY...", help="Folders from calls train. Seeds are pooled.")],
    calls: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Prepared calls. Repeatable. Default: where the first policy's came from."),
    ] = None,
    sentiment_model: Annotated[
        str | None, Option(metavar="NAME", help="provider:name, a model's folder, or none. Default: FinBERT.")
    ] = None,
    cost_bps: Annotated[float | None, Option(metavar="X", help="Of each trade. Default: as in training.")] = None,
    replay: Annotated[
        str | None, Option(metavar="CALL", help="The call that the first policy replays. Default: the last.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="For the page and the JSON. Default: the policy's folder, or runs/calls."),
    ] = None,
    config: options.ConfigFile = None,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Score policies on later calls, beside static sentiment, buy-and-hold and random."""
    from memtrader.earnings_rl import evaluation
    from memtrader.earnings_rl.evaluation_views import results_view, write_evaluation
    from memtrader.earnings_rl.policy_folder import Trained
    from memtrader.earnings_rl.sentiment import default_model
    from memtrader.earnings_rl.settings import TradingTerms
    from memtrader.llm.session import ModelSession

    checked(TradingTerms, cost_bps=cost_bps)
    trained = list(map(Trained.open, {folder.resolve(): folder for folder in policies}.values()))
    folder = out or (Path("runs", "calls") if trained[1:] else policies[0])
    if folder.is_file():
        raise ConfigError(f"--out {folder} is a file, where a folder is needed.")
    later, earlier = evaluation.later_calls(trained, calls or [])
    if any((folder / f"{call.call}.json").exists() for call in later):
        raise ConfigError(f"--out {folder} is a folder of prepared calls, which can hold nothing else.")
    terms, shown = evaluation.shared_terms(trained, cost_bps), evaluation.call_named(later, replay)
    model, warnings = (sentiment_model, []) if sentiment_model else default_model()
    chosen = None if model == "none" else config_of(config, settings, model)
    with (
        counting_bar("the embeddings and labels that the cache has") as progress,
        ModelSession(chosen.models(), progress=progress) if chosen else nullcontext() as session,
    ):
        results = evaluation.evaluate(trained, later, terms, shown, session, progress)
    results |= {"earlier_calls": earlier, "warnings": [*warnings, *results["warnings"]]}
    page = write_evaluation(results, shown.bars.first_second, shown.bars.close, folder)
    print_findings(results if as_json else results_view(results, page), results["warnings"])
