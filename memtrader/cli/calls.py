"""The `calls` commands that turn recordings and transcripts into prepared calls."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from memtrader.cli import options
from memtrader.cli.output import print_json, print_view, say
from memtrader.cli.progress import counting_bar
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
