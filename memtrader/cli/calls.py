"""The `calls` commands, which transcribe and prepare earnings calls, train policies on them, and evaluate those."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from memtrader.cli import options
from memtrader.cli.options import parse_settings
from memtrader.cli.output import counting_bar, print_findings, print_json, print_view, say
from memtrader.terminal import printable


def transcribe(
    audio: Annotated[Path, Argument(metavar="AUDIO", help="A recording, such as WAV, MP3, M4A or MP4.")],
    model: Annotated[
        str, Option(metavar="NAME", help="A Whisper model or its folder. Default: openai/whisper-small.")
    ] = "openai/whisper-small",
    language: Annotated[str, Option(metavar="CODE", help="The spoken language. Default: en.")] = "en",
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new .csv, .tsv, .jsonl, .xlsx or .parquet file for the sentences.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write down a recording as timed sentences, with Whisper."""
    from memtrader.api.calls import transcribe_call
    from memtrader.report.answer_files import check_target, json_line, write_rows

    if out:
        check_target(out)
    with counting_bar("the start") as progress:
        sentences = transcribe_call(audio, model=model, language=language, progress=progress)
    rows = [{"start": start, "end": end, "text": text} for start, end, text in sentences.itertuples(index=False)]
    if out:
        write_rows(rows, out)
        say(f"Wrote {len(rows)} sentence(s) to {out}.")
    if as_json:
        print("\n".join(map(json_line, rows)))
    elif not out:
        print("start\tend\ttext", *(printable("\t".join(map(str, row.values()))) for row in rows), sep="\n")


def prepare(
    transcript: Annotated[
        Path,
        Argument(metavar="TRANSCRIPT", help="TSV, Whisper's JSON, SRT, VTT or speaker turns, or a folder of them."),
    ],
    bars: Annotated[Path, Option(metavar="FILE", help="One-second bars, or a folder with a file for each call.")],
    starts_at: Annotated[
        str,
        Option(metavar="TIME", help="As in 2025-01-30T17:00-05:00. For a folder, a table of call and starts_at."),
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder of prepared calls, new or to add to.")] = None,
    ticker: Annotated[str | None, Option(metavar="T", help="Default: the one that the bars name.")] = None,
    minutes: Annotated[
        float | None, Option(metavar="N", min=0.01, max=720, help="The length of a call that has no times, if known.")
    ] = None,
    margin: Annotated[
        float, Option(metavar="SECONDS", min=0, max=7200, help="The delay of an estimated time. Default: 240.")
    ] = 240.0,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="The time zone to assume where a time states none, such as UTC.")
    ] = None,
    date_order: options.DateOrder = None,
    replace: Annotated[bool, Option("--replace", help="Overwrite other prepared calls of the same names.")] = False,
    as_json: options.Json = False,
) -> None:
    """Align a transcript with one-second bars: when each sentence is visible, and when an order on it fills."""
    from memtrader.api.calls import prepare_calls
    from memtrader.earnings_rl.views import prepared_view, sentence_lines

    times: dict[str, Any] = {"minutes": minutes, "margin": margin, "timezone": timezone, "date_order": date_order}
    with counting_bar("the start") as progress:
        calls = prepare_calls(
            transcript,
            bars=bars,
            starts_at=starts_at,
            out=out,
            ticker=ticker,
            replace=replace,
            progress=progress,
            **times,
        )
    if as_json:
        for line in sentence_lines(calls):
            print_json(line)
    else:
        print_view(prepared_view(calls))
    say(f"Wrote {len(calls)} call(s) to {out}." if out else "Nothing was saved. To keep it, add --out DIR.")


def train(
    calls: Annotated[list[Path], Argument(metavar="CALLS...", help="Prepared calls, or folders of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="The policy's new folder, or one whose training was stopped.")],
    policy: Annotated[
        str | None, Option(metavar="NAME", help="mlp (the default), gru, transformer or recurrent.")
    ] = None,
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
    cost_bps: Annotated[float | None, Option(metavar="X", help="A trade's cost in basis points. Default: 5.")] = None,
    allow_short: Annotated[bool, Option("--allow-short", help="A sell goes short instead of flat.")] = False,
    account: Annotated[
        str | None, Option(metavar="NAME", help="whole (the default), or paper: one share a step, and no costs.")
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="Training steps, in whole rollouts. Default: until the reward levels off.")
    ] = None,
    validation: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of calls held out to choose the checkpoint. Default: 0.2."),
    ] = None,
    envs: Annotated[int | None, Option(metavar="N", help="Calls that are played side by side. Default: 8.")] = None,
    rollout: Annotated[int | None, Option(metavar="N", help="Steps between updates. Default: 2048.")] = None,
    learning_rate: Annotated[float | None, Option(metavar="X", help="Default: 3e-4.")] = None,
    gamma: Annotated[float | None, Option(metavar="X", help="The discount. Default: 0.99, or 0.5 for profit.")] = None,
    weight_decay: Annotated[
        float | None, Option(metavar="X", help="The input layers' weight decay. Default: 0, or 10 for profit.")
    ] = None,
    gae_lambda: Annotated[float | None, Option(metavar="X", help="Default: 0.95.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Default: 64.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over each rollout. Default: 10.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The same seed trains the same policy. Default: 0.")] = None,
    as_json: options.Json = False,
) -> None:
    """Train a policy with PPO on the earlier calls."""
    from memtrader.api.calls import train_policy

    seeing = {"policy": policy, "encoder": encoder, "context": context, "window": window}
    trading = {"reward": reward, "cost_bps": cost_bps, "allow_short": allow_short, "account": account}
    sizes = {"steps": steps, "envs": envs, "rollout": rollout, "batch_size": batch_size, "epochs": epochs}
    rates = {"learning_rate": learning_rate, "gamma": gamma, "gae_lambda": gae_lambda, "validation": validation}
    rates["weight_decay"] = weight_decay
    with counting_bar("the last checkpoint") as progress:
        recipe = {**seeing, **trading, **sizes, **rates, "seed": seed}
        trained = train_policy(calls, out=out, until=until, progress=progress, **recipe)
    print_findings(trained if as_json else trained.view(), [])


def evaluate(
    policies: Annotated[list[Path], Argument(metavar="POLICY...", help="Folders from calls train. Seeds are pooled.")],
    calls: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Prepared calls. Repeatable. Default: where the first policy's came from."),
    ] = None,
    sentiment_model: Annotated[
        str | None, Option(metavar="NAME", help="provider:name, a model's folder, or none. Default: FinBERT.")
    ] = None,
    cost_bps: Annotated[float | None, Option(metavar="X", help="A trade's cost. Default: as in training.")] = None,
    replay: Annotated[
        str | None, Option(metavar="CALL", help="The call that the first policy replays. Default: the last.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder for the results. Default: the policy's folder, or runs/calls."),
    ] = None,
    config: options.ConfigFile = None,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Score policies on later calls, beside never trading, static sentiment, buy-and-hold and random."""
    from memtrader.api.calls import evaluate_policies

    chosen: dict[str, Any] = {
        "sentiment_model": sentiment_model,
        "config": config,
        "settings": parse_settings(settings),
    }
    with counting_bar("the embeddings and labels that the cache has") as progress:
        results = evaluate_policies(
            policies, calls=calls or (), cost_bps=cost_bps, replay=replay, out=out, progress=progress, **chosen
        )
    print_findings(results if as_json else results.view(), results["warnings"])
